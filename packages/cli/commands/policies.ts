import { type Command, Option } from "commander";
import type { RuleView } from "#admin/routes/rules.ts";
import { encodePath } from "#cli/api-client.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { parseJsonOption, parseList } from "#cli/options.ts";
import { addListCommand, addRemoveCommand } from "#cli/resources.ts";
import { formatSubjectWarnings } from "#cli/subjects.ts";
import type { Columns } from "#cli/table.ts";
import { formatPolicyPreview, type PolicyPreview } from "#core/model/policy-preview.ts";
import type { Policy } from "#core/model/schemas.ts";
import { joinToolFilter } from "#core/model/tool-filter.ts";
import { stringifyJson } from "#util/json.ts";
import { formatCount } from "#util/plural.ts";

type PolicyView = RuleView<Policy>;
type SetOptions = Partial<Policy> & { readOnly?: boolean; dryRun?: boolean };

const columns: Columns<PolicyView> = {
  id: ({ id }) => id,
  effect: ({ effect }) => effect,
  who: ({ who }) => who,
  except: ({ except }) => except,
  tools: ({ tools }) => tools,
  approvers: ({ approvers }) => approvers,
  when: ({ when }) => when,
  arguments: (policy) => policy.arguments && stringifyJson(policy.arguments),
};

export function addPoliciesCommand(program: Command, cli: CliContext): void {
  const emptyMessage = "No policies, so every call is denied.";
  const collection = { path: "/policies", singularName: "policy", columns, emptyMessage };
  const group = program
    .command("policies")
    .description("manage the access policies for tools")
    .addHelpText(
      "after",
      formatExamples(
        'policies set no-deletes --effect deny --tools "github__delete_*" --except role:admin',
        'policies set big-refunds --effect approve --tools stripe__refund --when "args.amount > 500"',
        `policies set support-only --effect set --tools "jira__*" --arguments '{"project": "SUP"}'`,
        'policies set readers --effect allow --tools "files__*" --read-only --dry-run',
        "policies remove everyone",
      ),
    );

  addListCommand(group, cli, collection);

  group
    .command("set")
    .description("add or replace a policy")
    .argument("<id>")
    .addOption(
      new Option("--effect <effect>", "the effect on matching calls")
        .choices(["allow", "deny", "approve", "set"])
        .makeOptionMandatory(),
    )
    .requiredOption("--tools <names>", "full names, with * as wildcard", parseList)
    .option("--who <subjects>", "principal:NAME, group:NAME or role:NAME; everyone by default", parseList)
    .option("--except <subjects>", "the subjects to exclude", parseList)
    .option("--when <condition>", "a CEL condition over args, tool and principal")
    .option("--approvers <subjects>", "the approvers, for the approve effect; admins by default", parseList)
    .option("--arguments <json>", "the fixed arguments, for the set effect", parseJsonOption)
    .option("--message <text>", "tells an agent whose call is refused what to do instead")
    .option("--read-only", "apply only to the read-only tools among them")
    .option("--dry-run", "only show whose access would change")
    .action(async (id: string, { readOnly, dryRun, ...options }: SetOptions) => {
      const api = await cli.getWorkspaceApi();
      const when = joinToolFilter(readOnly ? "read" : undefined, options.when);
      const policy = { who: ["*"], ...options, when };

      const preview = await api.send<PolicyPreview>("POST", encodePath`/policies/${id}/preview`, policy);
      if (dryRun) return cli.print(preview, formatPolicyPreview(preview).join("\n"));

      const savedPolicy = await api.send<PolicyView>("PUT", encodePath`/policies/${id}`, policy);
      cli.print(
        savedPolicy,
        `Saved the policy ${id}. It matches ${formatCount(savedPolicy.matches, "tool")}.`,
      );
      for (const line of formatPolicyPreview(preview)) cli.printNote(line);
      if (savedPolicy.matches === 0) cli.printNote("Check the names with `toolgate search`.");
      if (savedPolicy.effect === "approve" && savedPolicy.approvers === undefined)
        cli.printNote(
          "An admin decides, but not on their own calls. If you work alone, add --approvers self.",
        );
      for (const warning of formatSubjectWarnings(savedPolicy.unknownSubjects)) cli.printNote(warning);
    });

  addRemoveCommand(group, cli, collection, async (api, id) =>
    formatPolicyPreview(await api.send<PolicyPreview>("POST", encodePath`/policies/${id}/preview-removal`)),
  );
}
