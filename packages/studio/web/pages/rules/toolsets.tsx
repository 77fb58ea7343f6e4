import type { VNode } from "preact";
import { buildEndpointUrl } from "#core/client-setup.ts";
import type { Toolset } from "#core/model/toolset.ts";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";
import { ListField } from "#studio/web/components/list-field.tsx";
import { api } from "#studio/web/data/api.ts";
import { canAudit, currentUser, workspace } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useToolPatternSuggestions } from "#studio/web/data/suggestions.ts";
import { type RuleKind, TOOLS_HINT } from "./rule-dialog.tsx";
import { MatchCount, PatternList, RuleListPage } from "./rule-list.tsx";

const TOOLSET_KIND: RuleKind<Toolset & { id: string }> = {
  displayName: "toolset",
  collection: "toolsets",
  exampleId: "support",
  renderFields: (toolset) => <ToolsetFields toolset={toolset} />,
  createRequestBody: (formValues) => ({
    tools: formValues.getList("tools"),
    pinned: formValues.getList("pinned"),
    description: formValues.getText("description"),
  }),
  getRemovalWarning: () => "Its URL stops working, as do the API keys that are restricted to it.",
};

export function ToolsetsPage(): VNode {
  return (
    <RuleListPage
      kind={TOOLSET_KIND}
      title="Toolsets"
      description="A toolset is a subset of the tools, with its own URL. Policies still apply."
      emptyState={{
        icon: "layers",
        title: "No toolsets",
        text: "Create one to give a team or an agent only the tools for its job.",
      }}
      getNote={({ description }) => description}
      columns={[
        { title: "Tools", cell: ({ tools }) => <PatternList names={tools} wildcardLabel="Every tool" /> },
        { title: "Matches", kind: "number", cell: (toolset) => <MatchCount rule={toolset} /> },
      ]}
    />
  );
}

/** Renders nothing if there is no toolset to choose. Members cannot list them. */
export function ToolsetField({ onChange }: { onChange?(toolset: string): void }): VNode | null {
  const toolsets =
    useQuery(async () => (canAudit ? api.listAll<{ id: string }>("/toolsets") : [])).value ?? [];
  if (toolsets.length === 0) return null;

  const options = [["", "All tools"] as const, ...toolsets.map(({ id }) => [id, id] as const)];
  return <SelectField name="toolset" label="Toolset" options={options} onChange={onChange} />;
}

function ToolsetFields({ toolset }: { toolset?: Toolset & { id: string } }): VNode {
  const suggestions = useToolPatternSuggestions();
  const endpoint = { publicUrl: currentUser.publicUrl, workspace: workspace ?? "", toolset: toolset?.id };

  return (
    <>
      {toolset && <CodeBlock label="Endpoint URL" text={buildEndpointUrl(endpoint)} />}
      <ListField
        name="tools"
        label="Tools"
        hint={TOOLS_HINT}
        values={toolset?.tools}
        suggestions={suggestions}
        required
      />
      <ListField
        name="pinned"
        label="Pinned tools"
        placeholder="None"
        hint="Listed directly, so that agents need not search for them. Pinning does not add a tool to the toolset."
        values={toolset?.pinned === true ? ["*"] : toolset?.pinned || []}
        suggestions={suggestions}
      />
      <TextField
        name="description"
        label="Description"
        hint="Agents receive it as instructions."
        rows={2}
        value={toolset?.description}
      />
    </>
  );
}
