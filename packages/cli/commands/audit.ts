import { type Command, Option } from "commander";
import type { RecordView } from "#audit/records/views.ts";
import { encodePath, type QueryParameters } from "#cli/api-client.ts";
import { addPeriodOptions } from "#cli/audit/period.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { CliError } from "#cli/errors.ts";
import { parseWholeNumber } from "#cli/options.ts";
import { formatFields } from "#cli/table.ts";
import { addAuditRedactCommand } from "./audit-redact.ts";
import { addAuditSinksCommand } from "./audit-sinks.ts";

export function addAuditCommand(program: Command, cli: CliContext): void {
  const audit = program.command("audit").description("search, export and verify the audit log");

  addFilterOptions(audit.command("list", { isDefault: true }))
    .description("list records, newest first")
    .option("--limit <count>", "the maximum number of records", parseWholeNumber, 50)
    .option("-f, --follow", "print all sealed records as JSON Lines, oldest first, then wait for new ones")
    .option("--after-seal <number>", "with --follow: start after this seal", parseWholeNumber)
    .addHelpText(
      "after",
      formatExamples("audit --principal alice --from 7d", "audit --outcome denied --text refund"),
    )
    .action(
      async ({
        limit,
        follow,
        afterSeal,
        ...filters
      }: QueryParameters & { limit: number; afterSeal?: number }) => {
        if (follow) {
          const { followRecords } = await import("#cli/audit/follow.ts");
          return followRecords(cli, toAuditQuery(filters), afterSeal ?? 0);
        }
        if (afterSeal !== undefined)
          throw new CliError("invalid", "--after-seal needs --follow, or `toolgate audit export`.");

        const api = await cli.getWorkspaceApi();
        const records = await cli.runWithProgress("Searching", () =>
          api.list<RecordView>("/audit", toAuditQuery(filters), limit),
        );
        cli.printTable(
          records,
          {
            time: ({ time }) => time,
            principal: ({ principal }) => principal,
            kind: ({ kind }) => kind,
            what: ({ tool, action }) => tool ?? action,
            outcome: ({ outcome, altered }) => (altered ? `${outcome} (altered)` : outcome),
            why: ({ rationale, query, target, objective }) => rationale ?? query ?? target ?? objective,
          },
          "No record matches.",
        );
      },
    );

  audit
    .command("show")
    .description("show one record")
    .argument("<id>", "the record's id, from `audit --json`")
    .addHelpText("after", formatExamples("audit show RECORD_ID"))
    .action(async (id: string) => {
      const record = await (await cli.getWorkspaceApi()).get<RecordView>(encodePath`/audit/${id}`);
      const fields = Object.entries(record).map(([name, value]) => [
        name,
        typeof value === "object" ? JSON.stringify(value) : value,
      ]);
      cli.print(record, formatFields(Object.fromEntries(fields)));
    });

  addFilterOptions(audit.command("export"))
    .description("export records, oldest first; JSON Lines includes integrity proofs")
    .addOption(
      new Option("--format <format>", "jsonl, unless the file ends in .csv").choices(["jsonl", "csv"]),
    )
    .option("-o, --output <file>", "the output file; standard output by default")
    .option("--after-seal <number>", "only the records of later seals, in seal order", parseWholeNumber)
    .option("--resume", "resume an interrupted export to the output file")
    .addHelpText(
      "after",
      formatExamples(
        "audit export -o audit.jsonl",
        "audit export --from 2027-01-01 --to 2027-02-01 -o january.csv",
      ),
    )
    .action(
      async ({ output, resume, ...options }: QueryParameters & { output?: string; resume?: boolean }) => {
        const { exportRecords } = await import("#cli/audit/export.ts");
        const format = options.format ?? (output?.toLowerCase().endsWith(".csv") ? "csv" : "jsonl");
        await exportRecords(cli, { ...toAuditQuery(options), format }, { output, resume });
      },
    );

  audit
    .command("verify")
    .description(
      "verify that no sealed record was changed, deleted or inserted, in an export or in the store",
    )
    .argument(
      "[file]",
      "a JSON Lines export, or a directory with one workspace's objects from the S3 archive",
    )
    .option("--public-key <file>", "the key from `audit public-key`, to verify offline")
    .addHelpText("after", formatExamples("audit verify", "audit verify audit.jsonl --public-key audit.pem"))
    .action(async (file: string | undefined, { publicKey }: { publicKey?: string }) => {
      const { verifyFile, verifyStore } = await import("#cli/audit/verify.ts");
      await (file === undefined ? verifyStore(cli, publicKey) : verifyFile(cli, file, publicKey));
    });

  audit
    .command("public-key")
    .description("print the public key that verifies exports; store a copy outside the gateway")
    .addHelpText("after", formatExamples("audit public-key > audit.pem"))
    .action(async () => {
      const response = await (await cli.getWorkspaceApi()).get<{ publicKey: string }>("/audit/public-key");
      cli.print(response, response.publicKey.trim());
    });

  audit
    .command("seal")
    .description("run the workspace's maintenance now, which seals, redacts, delivers and expires records")
    .addHelpText("after", formatExamples("audit seal"))
    .action(async () => {
      const api = await cli.getWorkspaceApi();
      await cli.runWithProgress("Sealing", async () => {
        for (let complete = false; !complete;)
          ({ complete } = await api.send<{ complete: boolean }>("POST", "/maintenance"));
      });
      cli.print({ complete: true }, "Every finished record is sealed.");
    });

  addAuditSinksCommand(audit, cli);
  addAuditRedactCommand(audit, cli);
}

function addFilterOptions(command: Command): Command {
  return addPeriodOptions(command)
    .option("--principal <name>", "filter by principal")
    .option("--server <name>", "filter by server")
    .option("--tool <name>", "a full name, such as github__create_issue, with * as wildcard")
    .option("--session <id>", "filter by session")
    .option("--kind <kind>", "search, describe, call, prompt, resource, code or admin")
    .option("--outcome <outcome>", "such as ok, tool_error, denied or rate_limited")
    .option("-q, --text <words>", "words in the objective, query or rationale");
}

function toAuditQuery({ text, ...filters }: QueryParameters): QueryParameters {
  return { ...filters, q: text };
}
