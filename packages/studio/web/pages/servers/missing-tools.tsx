import type { VNode } from "preact";
import type { UpstreamToolView } from "#admin/routes/servers.ts";
import type { ServerView } from "#admin/server-view.ts";
import { getToolViewSettings, listMissingTools, withToolSettings } from "#admin/tool-settings.ts";
import { Button } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { stringifyJson } from "#util/json.ts";

/** Lists the settings of `server` for names that are not among its approved `tools`. */
export function MissingTools({
  server,
  tools,
}: {
  server: ServerView;
  tools: UpstreamToolView[];
}): VNode | null {
  const missingTools = listMissingTools(server, tools);
  if (missingTools.length === 0) return null;

  return (
    <Card
      title="Settings without a tool"
      description="They take effect if the server offers a tool with that name."
    >
      <Table
        rows={missingTools}
        getKey={({ name }) => name}
        columns={[
          {
            title: "Tool",
            kind: "main",
            cell: (tool) => (
              <ItemTitle note={stringifyJson(getToolViewSettings(server, tool))}>{tool.name}</ItemTitle>
            ),
          },
          canEdit && {
            title: "Actions",
            kind: "actions",
            cell: (tool) => (
              <Button
                small
                label={`Remove the settings of ${tool.name}`}
                onClick={() => confirmRemoveSettings(server.name, tool)}
              >
                Remove
              </Button>
            ),
          },
        ]}
      />
    </Card>
  );
}

function confirmRemoveSettings(serverName: string, tool: UpstreamToolView): void {
  const serverPath = encodePath`/servers/${serverName}`;
  openConfirmDialog({
    title: `Remove the settings of ${tool.name}?`,
    consequence: "If the server offers this tool again, it has the default settings and is not disabled.",
    submitLabel: "Remove",
    async onConfirm() {
      const { value: server, version } = await api.getVersioned<ServerView>(serverPath);
      await api.save(serverPath, withToolSettings(server, tool, {}), version);
    },
    successMessage: `Removed the settings of ${tool.name}`,
  });
}
