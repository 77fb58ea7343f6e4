import type { VNode } from "preact";
import type { UpstreamToolView } from "#admin/routes/servers.ts";
import type { ServerView } from "#admin/server-view.ts";
import { getToolViewSettings, isToolViewReadOnly, withToolSettings } from "#admin/tool-settings.ts";
import type { ToolSettings } from "#core/model/schemas.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { JsonBlock } from "#studio/web/components/code-block.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { ListField } from "#studio/web/components/list-field.tsx";
import { Card, EmptyState, NoResults } from "#studio/web/components/page.tsx";
import { FetchOnce, QueryView } from "#studio/web/components/query-view.tsx";
import { SearchBox } from "#studio/web/components/search-box.tsx";
import { ItemTitle, RowButton, Table } from "#studio/web/components/table.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { matchesFilter, toStringOrEmpty } from "#studio/web/format.ts";
import { getQueryParams } from "#studio/web/navigation.ts";
import { toCanonicalJson } from "#util/json.ts";
import { MissingTools } from "./missing-tools.tsx";
import { ResultFields, readResultSettings } from "./result-fields.tsx";

const ACCESS_OPTIONS = [
  ["", "As declared by the server"],
  ["true", "Read-only"],
  ["false", "May change data"],
] as const;

export function ServerTools({ server }: { server: ServerView }): VNode {
  const tools = useQuery(() => api.listAll<UpstreamToolView>(encodePath`/servers/${server.name}/tools`));

  return (
    <>
      {tools.value && <MissingTools server={server} tools={tools.value} />}
      <Card>
        <QueryView query={tools}>
          {(serverTools) =>
            serverTools.length === 0 ? (
              <EmptyState icon="search" title="No tools">
                {server.status === "ready"
                  ? "The server lists no tools. New ones appear at its next sync."
                  : "Tools appear once the gateway can connect to the server."}
              </EmptyState>
            ) : (
              <ToolTable server={server} tools={serverTools} />
            )
          }
        </QueryView>
      </Card>
    </>
  );
}

function ToolTable({ server, tools }: { server: ServerView; tools: UpstreamToolView[] }): VNode {
  const { q = "" } = getQueryParams();
  const getDescription = (tool: UpstreamToolView): string =>
    getToolViewSettings(server, tool).description ?? toStringOrEmpty(tool.definition.description);
  const rows = tools.filter((tool) => matchesFilter(q, tool.name, getDescription(tool)));

  return (
    <div class="clickable-rows">
      <div class="toolbar">
        <SearchBox label="Filter tools" />
      </div>
      {rows.length === 0 ? (
        <NoResults />
      ) : (
        <Table
          rows={rows}
          getKey={({ name }) => name}
          columns={[
            {
              title: "Tool",
              kind: "main",
              cell: (tool) => (
                <ItemTitle note={getDescription(tool).slice(0, 400)}>
                  <RowButton onClick={() => openToolSettingsDialog(server.name, tool)}>{tool.name}</RowButton>
                </ItemTitle>
              ),
            },
            {
              title: "Settings",
              kind: "actions",
              cell: (tool) => <ToolBadges tool={tool} settings={getToolViewSettings(server, tool)} />,
            },
          ]}
        />
      )}
    </div>
  );
}

function ToolBadges({ tool, settings }: { tool: UpstreamToolView; settings: ToolSettings }): VNode {
  return (
    <div class="row">
      {settings.disabled && <Badge tone="warning">Disabled</Badge>}
      {settings.pinned && <Badge tone="info">Pinned</Badge>}
      {settings.description !== undefined && <Badge>Custom description</Badge>}
      {isToolViewReadOnly(tool, settings) && <Badge tone="success">Read-only</Badge>}
    </div>
  );
}

function openToolSettingsDialog(name: string, tool: UpstreamToolView): void {
  const serverPath = encodePath`/servers/${name}`;

  function renderForm({ value: server, version }: Versioned<ServerView>, close: () => void): VNode {
    const settings = getToolViewSettings(server, tool);

    async function saveSettings(formValues: FormValues): Promise<void> {
      const newSettings = readToolSettings(formValues);
      // The API syncs a server whose definition is unchanged, and so would wait for one that hangs.
      const isChanged = toCanonicalJson(newSettings) !== toCanonicalJson(settings);
      if (isChanged) await api.save(serverPath, withToolSettings(server, tool, newSettings), version);
      close();
      showToast(isChanged ? `Saved ${tool.name}` : `Nothing was changed in ${tool.name}`);
    }

    return (
      <Form submitLabel="Save" readOnly={!canEdit} onSubmit={saveSettings} onCancel={close}>
        <CheckboxField
          name="disabled"
          label="Disabled"
          hint="Hidden from everyone."
          checked={settings.disabled}
        />
        <CheckboxField
          name="pinned"
          label="Pinned"
          hint="Listed directly in every mode, with no search."
          checked={settings.pinned}
        />
        <TextField
          name="description"
          label="Description"
          hint="Overrides the server's description for agents."
          value={settings.description}
          rows={3}
        />
        <ListField
          name="keywords"
          label="Keywords"
          hint="Additional search terms for this tool."
          values={settings.keywords}
        />
        <ListField
          name="recordArguments"
          label="Recorded arguments"
          hint="The audit log keeps these arguments of each call. Credentials are masked."
          values={settings.recordArguments}
        />
        <div class="fields">
          <TextField
            name="category"
            label="Category"
            value={settings.category}
            placeholder={server.category ?? name}
          />
          <SelectField
            name="readOnly"
            label="Access"
            options={ACCESS_OPTIONS}
            value={String(settings.readOnly ?? "")}
          />
        </div>
        <ResultFields settings={settings} inherited={server} />
      </Form>
    );
  }

  openDialog(
    tool.name,
    (close) => (
      <>
        <p class="prose">
          {toStringOrEmpty(tool.definition.description) || "The server provides no description."}
        </p>
        <Disclosure title="Approved definition">
          <JsonBlock label="Approved definition" value={tool.definition} />
        </Disclosure>
        <div class="top-divider">
          <FetchOnce fetchData={() => api.getVersioned<ServerView>(serverPath)}>
            {(stored) => renderForm(stored, close)}
          </FetchOnce>
        </div>
      </>
    ),
    "drawer",
  );
}

function readToolSettings(formValues: FormValues): ToolSettings {
  const access = formValues.getText("readOnly");
  return {
    description: formValues.getText("description"),
    keywords: formValues.getList("keywords"),
    recordArguments: formValues.getList("recordArguments"),
    category: formValues.getText("category"),
    pinned: formValues.isChecked("pinned") || undefined,
    disabled: formValues.isChecked("disabled") || undefined,
    readOnly: access === undefined ? undefined : access === "true",
    ...readResultSettings(formValues),
  };
}
