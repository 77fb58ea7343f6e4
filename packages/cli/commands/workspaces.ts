import type { Command } from "commander";
import { encodePath } from "#cli/api-client.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { CliError } from "#cli/errors.ts";
import { isInteractive, promptUser } from "#cli/input.ts";
import { readLogins, saveLogin } from "#cli/logins.ts";
import { parseDurationSeconds, parseList, parseWholeNumber } from "#cli/options.ts";
import { type Columns, formatTable } from "#cli/table.ts";
import type { WorkspaceManifest } from "#core/model/workspace.ts";
import type { JsonObject } from "#util/json.ts";

type WorkspaceSummary = Pick<
  WorkspaceManifest,
  "id" | "status" | "quota" | "privateHosts" | "serverCount" | "toolCount"
>;

const COLUMNS: Columns<WorkspaceSummary> = {
  id: ({ id }) => id,
  status: ({ status }) => status,
  servers: ({ serverCount }) => serverCount,
  tools: ({ toolCount }) => toolCount,
  quota: ({ quota }) => quota && `${quota.calls} per ${quota.windowSeconds} s`,
  "private hosts": ({ privateHosts }) => privateHosts,
};

export function addWorkspacesCommand(program: Command, cli: CliContext): void {
  const group = program
    .command("workspaces")
    .description("create, suspend and erase workspaces (for the operator)")
    .addHelpText(
      "after",
      formatExamples(
        "workspaces create acme",
        "workspaces set acme --quota 100000 --window 1d --private-hosts mcp.corp.internal",
        "workspaces suspend acme",
      ),
    );

  async function patchWorkspace(id: string, patch: JsonObject): Promise<void> {
    const workspace = await (await cli.getRootApi("operator")).send<WorkspaceSummary>(
      "PATCH",
      encodePath`/workspaces/${id}`,
      patch,
    );
    cli.print(workspace, formatTable([workspace], COLUMNS));
  }

  /** If the stored login has only the operator key, adds the admin's `key`, which can call tools. */
  async function switchLoginToWorkspace(url: string, workspace: string, key: string): Promise<boolean> {
    const login = (await readLogins(cli.terminal.env)).find((candidate) => candidate.url === url);
    if (login?.operatorKey === undefined || login.key !== undefined) return false;

    await saveLogin(cli.terminal.env, { ...login, key, workspace });
    return true;
  }

  group
    .command("list", { isDefault: true })
    .alias("ls")
    .description("list the workspaces")
    .action(async () => {
      const workspaces = await (await cli.getRootApi("operator")).list<WorkspaceSummary>("/workspaces");
      cli.printTable(workspaces, COLUMNS, "No workspaces. Create one with `toolgate workspaces create ID`.");
    });

  group
    .command("create")
    .description("create a workspace, and show its admin's API key once")
    .argument("<id>")
    .action(async (id: string) => {
      const api = await cli.getRootApi("operator");
      const createdWorkspace = await api.send<{ id: string; adminKey: string }>("POST", "/workspaces", {
        id,
      });
      cli.print(
        createdWorkspace,
        `Created ${id}. Its admin's key is shown only now:\n${createdWorkspace.adminKey}`,
      );

      const hasSwitched = await switchLoginToWorkspace(api.url, id, createdWorkspace.adminKey);
      cli.printNote(
        hasSwitched ? `Commands now work in ${id}.` : `Its admin logs in with: toolgate login ${api.url}`,
      );
    });

  group
    .command("set")
    .description("change a workspace's quota, private hosts or permission to add commands")
    .argument("<id>")
    .option(
      "--quota <calls>",
      "the maximum requests per window; workspace admins cannot change it",
      parseWholeNumber,
    )
    .option("--window <time>", "the quota's window", parseDurationSeconds, 86_400)
    .option("--allow-commands", "let its admins add hosted commands; AWS only")
    .option("--no-allow-commands", "let only the operator add commands")
    .option("--no-quota", "remove the quota")
    .option(
      "--private-hosts <hosts>",
      "the complete allowlist of private hosts that its admins may add",
      parseList,
    )
    .action(
      (
        id: string,
        options: { quota?: number | false; window: number; privateHosts?: string[]; allowCommands?: boolean },
        command: Command,
      ) => {
        const { quota: calls, window: windowSeconds, privateHosts, allowCommands } = options;
        const quota = typeof calls === "number" ? { calls, windowSeconds } : null;
        if (quota === null && command.getOptionValueSource("window") === "cli")
          throw new CliError("invalid", "--window needs --quota.");

        return patchWorkspace(id, { privateHosts, allowCommands, ...(calls !== undefined && { quota }) });
      },
    );

  group
    .command("suspend")
    .description("stop a workspace's calls, syncs and members' sign-ins")
    .argument("<id>")
    .action((id: string) => patchWorkspace(id, { status: "suspended" }));

  group
    .command("resume")
    .description("reactivate a suspended workspace")
    .argument("<id>")
    .action((id: string) => patchWorkspace(id, { status: "active" }));

  group
    .command("erase")
    .description("permanently erase a suspended workspace and its audit log")
    .argument("<id>")
    .option("--confirm <id>", "the workspace id, as confirmation")
    .action(async (id: string, options: { confirm?: string }) => {
      const question = `This cannot be undone. Type ${id} to erase it:`;
      const confirm =
        options.confirm ??
        (isInteractive(cli.terminal) ? await promptUser(cli.terminal, question) : undefined);
      if (confirm !== id)
        throw new CliError("invalid", `Nothing was erased. To erase it, pass --confirm ${id}.`);

      await (await cli.getRootApi("operator")).fetch("DELETE", encodePath`/workspaces/${id}`, {
        query: { confirm },
      });
      cli.print({ erased: id }, `Erased ${id}.`);
    });
}
