import type { Command } from "commander";
import type { ImportedServer } from "#admin/import/report.ts";
import type { Identity } from "#cli/connection.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { CliError, runWithFileNameInErrors } from "#cli/errors.ts";
import { readText } from "#cli/input.ts";
import { collectRepeatedOption, parseKeyValuePairs, parseList } from "#cli/options.ts";
import { formatTable } from "#cli/table.ts";
import { stringifyJson } from "#util/json.ts";
import { formatCount } from "#util/plural.ts";

const MAX_CONCURRENT_IMPORTS = 5;

const CREDENTIAL_LABELS = {
  none: "",
  account: "yours; others connect their own",
  private: "yours; hidden from others",
  shared: "shared",
};

interface ImportOptions {
  shared?: boolean;
  replace?: boolean;
  ephemeral?: boolean;
  dryRun?: boolean;
  for?: string;
  only?: string[];
  set?: string[];
}

export function addImportCommand(program: Command, cli: CliContext): void {
  program
    .command("import")
    .description("add the servers of an MCP client's configuration file")
    .argument(
      "<file>",
      "from Claude Code, Claude Desktop, Cursor, VS Code, Gemini CLI or Codex; - for standard input",
    )
    .option("--shared", "share the file's credentials and commands with the whole workspace")
    .option("--set <name=value>", "a value for one of the file's variables", collectRepeatedOption)
    .option("--only <names>", "import only these servers", parseList)
    .option("--replace", "replace a different server of the same name")
    .option("--for <principal>", "for the operator: the principal who owns the file; admin by default")
    .option("--ephemeral", "accept that a command can lose its data between calls; required on AWS")
    .option("--dry-run", "only report what would happen")
    .addHelpText(
      "after",
      formatExamples(
        "import ~/.claude.json",
        "import .vscode/mcp.json --set api-key=… --shared",
        "import ~/.codex/config.toml --dry-run",
      ),
    )
    .action(async (file: string, options: ImportOptions) => {
      const items = await importFile(cli, file, options);
      cli.print(items, () => formatImportReport(items, options));

      const failedServers = items.filter(
        ({ outcome, status }) =>
          outcome === "refused" || status === "unreachable" || status === "unauthorized",
      );
      if (failedServers.length > 0)
        throw new CliError(
          "failed",
          `${failedServers.length} of ${formatCount(items.length, "server")} failed.`,
        );
    });
}

/** Sends each server entry separately, so nothing else in `file` leaves this machine. */
async function importFile(
  cli: CliContext,
  file: string,
  { set, only, ...options }: ImportOptions,
): Promise<ImportedServer[]> {
  const { default: pLimit } = await import("p-limit");
  const { parseClientFile } = await import("#admin/import/client-file.ts");
  const { slugifyServerName } = await import("#admin/import/names.ts");
  const { resolveEntryLocally } = await import("#cli/client-files.ts");

  const { servers, inputs } = await runWithFileNameInErrors(file, async () =>
    parseClientFile(await readText(cli.terminal, file)),
  );
  const unknownServer = only?.find((label) => servers.every(({ name }) => name !== slugifyServerName(label)));
  if (unknownServer !== undefined) throw new CliError("invalid", `${file} has no server ${unknownServer}.`);
  const entries = servers.filter(({ name }) => only?.map(slugifyServerName).includes(name) ?? true);

  const api = await cli.getWorkspaceApi("owner");
  const { principal, role } = await (await cli.getRootApi()).get<Identity>("/me");
  const owner = options.for ?? (role === "operator" ? undefined : principal);

  // Prompts run one at a time, before any entry is sent.
  const importContext = { terminal: cli.terminal, file, inputs, values: parseKeyValuePairs(set, "--set") };
  const runSerially = pLimit(1);
  const preparedEntries = entries.map((entry) => ({
    ...entry,
    resolvedEntry: runSerially(() => resolveEntryLocally(importContext, entry)),
  }));
  await Promise.all(preparedEntries.map(({ resolvedEntry }) => resolvedEntry.catch(rethrowUnlessInvalid)));

  async function importEntry({
    label,
    name,
    resolvedEntry,
  }: (typeof preparedEntries)[number]): Promise<ImportedServer> {
    try {
      const { fields = null, values, project } = await resolvedEntry;
      const section = { mcpServers: { [slugifyServerName(label) === name ? label : name]: fields } };
      const text = stringifyJson(project === undefined ? section : { projects: { [project]: section } });
      const body = { ...options, for: owner, text, values };
      const { items } = await api.send<{ items: [ImportedServer] }>("POST", "/import", body);
      return { ...items[0], label };
    } catch (error) {
      return {
        label,
        name,
        outcome: "refused",
        reason: rethrowUnlessInvalid(error).message,
        remedy: "Fix the entry, and import the file again.",
      };
    }
  }

  let importedCount = 0;
  return cli.runWithProgress(`Importing ${formatCount(entries.length, "server")}`, (setLabel) =>
    pLimit(MAX_CONCURRENT_IMPORTS).map(preparedEntries, (entry) =>
      importEntry(entry).finally(() =>
        setLabel(`Imported ${++importedCount} of ${formatCount(entries.length, "server")}`),
      ),
    ),
  );
}

/** An `invalid` error affects only its own entry. Any other error aborts the import. */
function rethrowUnlessInvalid(error: unknown): CliError {
  if (error instanceof CliError && error.kind === "invalid") return error;
  throw error;
}

function formatImportReport(items: ImportedServer[], { dryRun }: ImportOptions): string {
  const table = formatTable(items, {
    server: ({ label, name }) => (label === name ? name : `${name} (${label})`),
    result: ({ outcome }) => (dryRun && outcome !== "unchanged" ? `would be ${outcome}` : outcome),
    status: ({ status }) => status,
    tools: ({ toolCount }) => toolCount,
    credential: ({ credential = "none" }) => CREDENTIAL_LABELS[credential],
  });
  const sources = items.flatMap(({ name, url, command, args = [] }) =>
    dryRun && (url ?? command) ? `${name}: ${url ?? [command, ...args].join(" ")}` : [],
  );
  const notes = items.flatMap(({ name, outcome, reason, remedy, changes, ignored }) => [
    ...(reason ? [`${name}: ${reason}${remedy ? `\n  ${remedy}` : ""}`] : []),
    ...(changes && outcome === "replaced"
      ? [`${name}: ${dryRun ? "would change" : "changed"} ${changes.join(", ")}.`]
      : []),
    ...(ignored ? [`${name}: the gateway does not apply ${ignored.join(", ")}.`] : []),
  ]);
  if (items.some(({ credential }) => credential === "private")) {
    notes.push("To let others use a hidden server: toolgate servers set NAME --shared");
  }
  return [table, sources.join("\n"), ...notes].filter(Boolean).join("\n\n");
}
