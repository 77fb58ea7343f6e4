import { type Command, Option } from "commander";
import type { ApprovalView } from "#admin/routes/approvals.ts";
import { encodePath } from "#cli/api-client.ts";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { formatFields } from "#cli/table.ts";
import { stringifyJson } from "#util/json.ts";

export function addApprovalsCommand(program: Command, cli: CliContext): void {
  const group = program
    .command("approvals")
    .description("approve or reject pending tool calls")
    .addHelpText(
      "after",
      formatExamples("approvals", "approvals show APPROVAL_ID", "approvals approve APPROVAL_ID"),
    );

  group
    .command("list", { isDefault: true })
    .alias("ls")
    .description("list pending approvals")
    .addOption(
      new Option("--status <status>", "filter by status; pending by default").choices([
        "pending",
        "approved",
        "rejected",
        "used",
        "all",
      ]),
    )
    .action(async ({ status = "pending" }: { status?: string }) => {
      cli.printTable(
        await (await cli.getWorkspaceApi()).list<ApprovalView>("/approvals", { status }),
        {
          id: ({ id }) => id,
          status: (approval) => approval.status,
          principal: ({ principal }) => principal,
          tool: ({ tool }) => tool,
          "already ran": ({ previousRuns }) => previousRuns[0]?.ranAt,
          why: ({ rationale }) => rationale,
        },
        status === "pending" || status === "all" ? "No pending approvals." : `No ${status} approvals.`,
      );
    });

  group
    .command("show")
    .description("show a call with its arguments")
    .argument("<id>")
    .action(async (id: string) => {
      const approval = await (await cli.getWorkspaceApi()).get<ApprovalView>(encodePath`/approvals/${id}`);
      const fields = formatFields({
        Status: approval.status,
        Principal: approval.principal,
        Tool: approval.tool,
        Objective: approval.objective,
        Rationale: approval.rationale,
        Policies: approval.policies,
        "Decided by": approval.approver,
        "Waiting for": approval.pendingApprovers.map(
          ({ policy, approvers }) => `${approvers.join(" or ")} (policy ${policy})`,
        ),
        "Already ran": approval.previousRuns.map(
          ({ ranAt, approver }) => `${ranAt} (approved by ${approver})`,
        ),
        Note: approval.cannotDecideReason,
        Expires: approval.expiresAt,
      });
      cli.print(
        approval,
        approval.arguments ? `${fields}\n\n${stringifyJson(approval.arguments, 2)}` : fields,
      );
    });

  for (const decision of ["approve", "reject"]) {
    group
      .command(decision)
      .description(`${decision} one call with its exact arguments`)
      .argument("<id>")
      .action(async (id: string) => {
        const approval = await (await cli.getWorkspaceApi()).send<ApprovalView>(
          "POST",
          encodePath`/approvals/${id}`,
          {
            decision,
          },
        );
        const statusText =
          approval.status === "pending" ? "waits for another approver" : `is ${approval.status}`;
        cli.print(approval, `${approval.principal}'s call to ${approval.tool} ${statusText}.`);
      });
  }
}
