import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { KeyView } from "#admin/routes/keys.ts";
import {
  CLIENT_NAMES,
  type ClientName,
  createClientSetup,
  TOOL_MODES,
  toKeyScope,
} from "#core/client-setup.ts";
import { Button } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { CheckboxField, SelectField } from "#studio/web/components/fields.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { SegmentedControl } from "#studio/web/components/tabs.tsx";
import { api } from "#studio/web/data/api.ts";
import { currentUser, workspace } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { ToolsetField } from "#studio/web/pages/rules/toolsets.tsx";

type ToolModeName = (typeof TOOL_MODES)[number];

const MODES: Record<ToolModeName, [label: string, hint: string]> = {
  search: ["Search (recommended)", "Three small tools, however large the catalog is."],
  full: ["Every tool", "For a small catalog, or a client that searches tools itself."],
  categories: ["Categories", "A menu of categories, for models that search badly."],
  code: ["Code", "Scripts that chain calls. For up to about a hundred tools."],
  "code-search": ["Code with search", "Scripts that chain calls, with any number of tools."],
};

const AUTH_METHODS = [
  ["browser", "OAuth, in the browser"],
  ["key", "API key"],
] as const;

interface IssuedKey {
  id: string;
  key: string;
}

/** Returns the secret of `issuedKey` until it is revoked, which the card below this one can do. */
function useUnrevokedKey(issuedKey: IssuedKey | undefined): string | undefined {
  const { value: keys } = useQuery(
    async () => issuedKey && api.listAll<KeyView>("/keys", { principal: currentUser.principal }),
    [issuedKey?.id],
  );
  return (keys?.some(({ id }) => id === issuedKey?.id) ?? true) ? issuedKey?.key : undefined;
}

export function ClientSetupCard(): VNode {
  const [client, setClient] = useState<ClientName>("claude-code");
  const enabledModes = TOOL_MODES.filter((name) => currentUser.modes?.includes(name) ?? true);
  const [mode, setMode] = useState<ToolModeName>(enabledModes[0] ?? "search");
  const [authMethod, setAuthMethod] = useState<"browser" | "key">("browser");
  const [readOnly, setReadOnly] = useState(false);
  const [toolset, setToolset] = useState("");

  // A key keeps the scope that it was issued with, so it is shown only while that scope is selected.
  const [keysByScope, setKeysByScope] = useState<Partial<Record<string, IssuedKey>>>({});
  const scopeId = `${readOnly} ${toolset}`;
  const key = useUnrevokedKey(keysByScope[scopeId]);

  const endpoint = {
    publicUrl: currentUser.publicUrl,
    workspace: workspace ?? "",
    key: authMethod === "key" ? (key ?? "YOUR_KEY") : undefined,
    mode,
    readOnly,
    toolset,
  };
  const setup = createClientSetup(client, endpoint);

  async function createKey(): Promise<void> {
    const issuedKey = await api.post<IssuedKey>("/keys", {
      label: setup.title,
      agent: true,
      ...toKeyScope(endpoint),
    });
    setKeysByScope({ ...keysByScope, [scopeId]: issuedKey });
  }

  const createKeyButton = (
    <Button small kind="primary" icon="key" onClick={createKey}>
      Create an API key for {setup.title}
    </Button>
  );

  return (
    <Card title="Setup" padded>
      <div class="fields">
        <SelectField
          name="mode"
          label="Mode"
          hint={MODES[mode][1]}
          options={enabledModes.map((name) => [name, MODES[name][0]])}
          onChange={setMode}
        />
        <SelectField
          name="authMethod"
          label="Authentication"
          hint={
            authMethod === "key"
              ? "For agents that run unattended."
              : "You sign in once, and no API key is stored in a file."
          }
          options={AUTH_METHODS}
          onChange={setAuthMethod}
        />
        <ToolsetField onChange={setToolset} />
      </div>
      <CheckboxField name="readOnly" label="Read-only tools only" onChange={setReadOnly} />

      <div class="stack compact">
        <h3>Endpoint URL</h3>
        <CodeBlock label="Endpoint URL" text={setup.url} />
      </div>

      <div class="stack compact">
        <h3>Your client</h3>
        <SegmentedControl
          label="Client"
          value={client}
          options={CLIENT_NAMES.map((name) => [name, createClientSetup(name, endpoint).title])}
          onChange={setClient}
        />
        {authMethod === "key" && key === undefined && (
          <Notice tone="info" action={createKeyButton}>
            A new API key replaces YOUR_KEY. It can only use tools, with at most the member role.
          </Notice>
        )}
        {authMethod === "key" && key !== undefined && (
          <Notice tone="warning">
            Your new API key is filled in below. Copy it now: it cannot be shown again.
          </Notice>
        )}
        <p class="muted">{setup.instruction}</p>
        <CodeBlock label={`Setup for ${setup.title}`} text={setup.text} />
      </div>
    </Card>
  );
}
