import type { Command } from "commander";
import type { UpstreamToolView } from "#admin/routes/servers.ts";
import type { ServerView } from "#admin/server-view.ts";
import {
  getToolViewSettings,
  isToolViewReadOnly,
  listMissingTools,
  withToolSettings,
} from "#admin/tool-settings.ts";
import { encodePath } from "#cli/api-client.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { CliError } from "#cli/errors.ts";
import { parseList } from "#cli/options.ts";
import { updateResource } from "#cli/resources.ts";
import { addResultOptions, type ResultOptions, toResultSettings } from "#cli/result-options.ts";
import type { ToolSettings } from "#core/model/schemas.ts";
import { stringifyJson } from "#util/json.ts";

export function addToolCommands(group: Command, cli: CliContext): void {
  group
    .command("tools")
    .description("list a server's tools with their settings, including disabled tools")
    .argument("<name>")
    .action(async (server: string) => {
      const api = await cli.getWorkspaceApi();
      const serverView = await api.get<ServerView>(encodePath`/servers/${server}`);
      const upstreamTools = await api.list<UpstreamToolView>(encodePath`/servers/${server}/tools`);

      cli.printTable(
        upstreamTools.map((tool) => ({ ...tool, settings: getToolViewSettings(serverView, tool) })),
        {
          tool: ({ name }) => name,
          "read-only": (tool) => isToolViewReadOnly(tool, tool.settings),
          pinned: ({ settings }) => settings.pinned,
          disabled: ({ settings }) => settings.disabled,
          description: ({ settings, definition }) =>
            settings.description ?? String(definition.description ?? ""),
        },
        `${server} has no tools.`,
      );
      for (const { definition } of listMissingTools(serverView, upstreamTools)) {
        cli.printNote(
          `${server} has settings for ${definition.name}, but no such tool. Remove them with \`servers set-tool\` and --reset.`,
        );
      }
    });

  const setToolCommand = group
    .command("set-tool")
    .description("change one tool's settings")
    .argument("<name>", "the server")
    .argument("<tool>", "the full tool name, or its upstream name")
    .option("--description <text>", "override the upstream description")
    .option("--keywords <words>", "additional search keywords", parseList)
    .option("--category <name>", "override the server's category")
    .option("--pinned", "list it directly in every mode")
    .option("--no-pinned", "unpin the tool")
    .option("--disabled", "hide it from everyone")
    .option("--no-disabled", "enable the tool")
    .option("--read-only", "treat it as read-only, overriding the server's annotation")
    .option("--no-read-only", "treat it as able to change data")
    .option(
      "--record-arguments <names>",
      "the arguments that audit records keep; none by default",
      parseList,
    );

  addResultOptions(setToolCommand)
    .option("--reset", "clear the existing settings first, also of a tool that is gone")
    .addHelpText(
      "after",
      formatExamples("servers set-tool github create_issue --pinned --keywords bug,ticket"),
    )
    .action(
      async (
        server: string,
        toolName: string,
        {
          reset,
          asyncAfter,
          maxResultBytes,
          ...overrides
        }: Omit<ToolSettings, "maxResultBytes"> & ResultOptions & { reset?: boolean },
      ) => {
        const api = await cli.getWorkspaceApi();
        const upstreamTools = await api.list<UpstreamToolView>(encodePath`/servers/${server}/tools`);
        const missingTools = listMissingTools(
          await api.get<ServerView>(encodePath`/servers/${server}`),
          upstreamTools,
        );
        const tool = [...upstreamTools, ...missingTools].find(
          ({ name, definition }) => toolName === name || toolName === definition.name,
        );
        if (tool === undefined)
          throw new CliError(
            "notFound",
            `${server} has no tool ${toolName}. See \`toolgate servers tools ${server}\`.`,
          );

        const savedServer = await updateResource<ServerView, ServerView>(
          api,
          encodePath`/servers/${server}`,
          (current) =>
            withToolSettings(current, tool, {
              ...(!reset && getToolViewSettings(current, tool)),
              ...overrides,
              ...toResultSettings({ asyncAfter, maxResultBytes }),
            }),
        );

        const settings = getToolViewSettings(savedServer, tool);
        cli.print(settings, `${tool.name}: ${stringifyJson(settings)}`);
      },
    );
}
