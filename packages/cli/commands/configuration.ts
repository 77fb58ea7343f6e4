import { writeFile } from "node:fs/promises";
import type { Command } from "commander";
import type { ApplyReport } from "#admin/configuration/apply.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { CliError, runWithFileNameInErrors } from "#cli/errors.ts";
import { requireConfirmation } from "#cli/input.ts";
import { createYesOption } from "#cli/options.ts";
import { stringifyJson } from "#util/json.ts";
import { formatCount } from "#util/plural.ts";

export function addConfigurationCommands(program: Command, cli: CliContext): void {
  program
    .command("export")
    .description("export the workspace configuration as YAML, without secrets")
    .argument("[file]", "standard output by default")
    .addHelpText("after", formatExamples("export > toolgate.yaml"))
    .action(async (file: string | undefined) => {
      const yaml = await (await (await cli.getWorkspaceApi()).fetch("GET", "/configuration")).text();
      const text = cli.getOptions().json
        ? `${stringifyJson((await import("#util/yaml.ts")).parseYaml(yaml).value, 2)}\n`
        : yaml;
      if (file === undefined || file === "-") return cli.write(text);

      await writeFile(file, text).catch((error: NodeJS.ErrnoException) => {
        throw new CliError("invalid", `Cannot write ${file} (${error.code}). Choose another file.`);
      });
    });

  program
    .command("apply")
    .description("show the diff between a configuration file and the workspace, and apply it atomically")
    .argument("<file>", "a file in the format of `export`; - for standard input")
    .option("--dry-run", "only show the diff")
    .option("--prune", "also remove the servers, policies and limits that are not in the file")
    .addOption(createYesOption())
    .addHelpText(
      "after",
      formatExamples("apply toolgate.yaml --dry-run", "apply toolgate.yaml --prune --yes"),
    )
    .action((file: string, options: ApplyOptions) =>
      runWithFileNameInErrors(file, () => runApply(cli, file, options)),
    );
}

interface ApplyOptions {
  dryRun?: boolean;
  prune?: boolean;
  yes?: boolean;
}

async function runApply(cli: CliContext, file: string, { dryRun, prune, yes }: ApplyOptions): Promise<void> {
  const { formatDifferences, formatApplyOutcome, loadConfiguration, getApplyWarnings } = await import(
    "#cli/configuration-file.ts"
  );
  const request = { ...(await loadConfiguration(cli.terminal, file)), prune };
  const api = await cli.getWorkspaceApi("owner");

  let report = await api.send<ApplyReport>("POST", "/configuration/plan", request);
  const { differences } = report;
  if (differences.length > 0 && !cli.getOptions().json) cli.print(report, `${formatDifferences(report)}\n`);

  if (differences.length > 0 && !dryRun) {
    const removalCount = differences.filter(({ action }) => action === "remove").length;
    if (removalCount > 0)
      await requireConfirmation(
        cli.terminal,
        `This removes ${formatCount(removalCount, "item")} from ${api.workspace}. Continue?`,
        yes,
      );
    else if (differences.some(({ section }) => section === "signIn") && report.consequences?.length)
      await requireConfirmation(cli.terminal, "Apply the file, with these consequences?", yes);

    // With `digest`, the gateway rejects the request if the plan differs from the one shown.
    const digest = removalCount > 0 ? report.digest : undefined;
    report = await cli.runWithProgress(`Applying ${formatCount(differences.length, "change")}`, () =>
      api.send<ApplyReport>("POST", "/configuration", { ...request, digest }),
    );
  }

  cli.print(report, formatApplyOutcome(report));
  for (const warning of getApplyWarnings(report)) cli.printNote(warning);
}
