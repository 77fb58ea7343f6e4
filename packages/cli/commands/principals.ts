import { type Command, Option } from "commander";
import type { DecisionView, EffectiveAccessView, PrincipalView } from "#admin/routes/principals.ts";
import { encodePath } from "#cli/api-client.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { parseList } from "#cli/options.ts";
import { addListCommand, addRemoveCommand } from "#cli/resources.ts";
import { type Columns, formatTable } from "#cli/table.ts";

const columns: Columns<PrincipalView> = {
  name: ({ name }) => name,
  role: ({ role }) => role,
  disabled: ({ disabled }) => disabled,
  groups: ({ groups }) => groups,
};

export function createRoleOption(description: string): Option {
  return new Option("--role <role>", description).choices(["admin", "auditor", "member"]);
}

export function addPrincipalsCommand(program: Command, cli: CliContext): void {
  const collection = {
    path: "/principals",
    singularName: "principal",
    columns,
    emptyMessage: "No principals.",
  };
  const group = program
    .command("principals")
    .description("manage users and agents, with their roles and groups")
    .addHelpText(
      "after",
      formatExamples("principals set ada --groups sales,support", "principals reach ada"),
    );

  addListCommand(group, cli, collection);

  group
    .command("set")
    .description("add or update a principal")
    .argument("<name>")
    .addOption(createRoleOption("member by default for a new principal"))
    .option("--groups <names>", "the complete list of groups", parseList)
    .option("--disabled", "disable its API keys and sign-ins")
    .option("--no-disabled", "enable them again")
    .action(async (name: string, options: Partial<PrincipalView>) => {
      const savedPrincipal = await (await cli.getWorkspaceApi()).send<PrincipalView>(
        "PUT",
        encodePath`/principals/${name}`,
        options,
      );
      cli.print(savedPrincipal, formatTable([savedPrincipal], columns));
    });

  group
    .command("reach")
    .description("show a principal's effective access, or the policy decision for one tool")
    .argument("<name>")
    .argument("[tool]", "the full tool name")
    .action(async (name: string, tool: string | undefined) => {
      const api = await cli.getWorkspaceApi();
      if (tool !== undefined) {
        const decision = await api.send<DecisionView>("POST", encodePath`/principals/${name}/check`, {
          tool,
        });
        return cli.print(decision, `${decision.decision}: ${decision.reason}`);
      }

      const { servers } = await api.get<EffectiveAccessView>(encodePath`/principals/${name}/reach`);
      cli.printTable(
        servers,
        { server: (server) => server.name, count: ({ tools }) => tools.length, tools: ({ tools }) => tools },
        `${name} has no access to any tool.`,
      );
    });

  addRemoveCommand(group, cli, collection, async (api, name) => {
    const { provider } = await api.get<PrincipalView>(encodePath`/principals/${name}`);
    if (provider === undefined) return [];
    return [
      `Removal does not keep an SSO user out: signing in again makes ${name} a new member. \`toolgate principals set NAME --disabled\` does, but only before the removal.`,
    ];
  });
}
