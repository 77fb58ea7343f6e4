import * as z from "zod";
import { getBrowserSessionKeyIds } from "#admin/authentication.ts";
import { createPageSchema, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { defineWorkspaceRoute, type RouteContext } from "#admin/route.ts";
import { resolveReviewer } from "#auth/reviewer.ts";
import { formatApprovers, getApprovalUrl } from "#core/approvals/approvals.ts";
import {
  type ApprovalReviewer,
  canViewApproval,
  canViewArguments,
  decideApproval,
  findRequesterErrors,
  getDecidablePolicies,
  listPendingApprovers,
  loadApproval,
} from "#core/approvals/decisions.ts";
import {
  APPROVAL_STATUSES,
  type Approval,
  approvals,
  loadApprovalArguments,
  withPreviousApprovals,
} from "#core/approvals/store.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { listAllItems } from "#storage/list-all.ts";
import { RequestError } from "#util/errors.ts";

/** Limits the total size of the encrypted arguments in one page, which must fit in Lambda's 6 MB response. */
const MAX_PAGE_ARGUMENT_CHARACTERS = 1_000_000;

const paramsSchema = z.object({ id: z.string().max(64) });

const approvalViewSchema = z.object({
  id: z.string(),
  status: z.enum(APPROVAL_STATUSES),
  principal: z.string(),
  server: z.string(),
  tool: z.string(),
  arguments: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("Present only while the approval is pending, for the requester, admins and approvers."),
  argumentsOmitted: z
    .literal(true)
    .optional()
    .describe("The arguments did not fit in the page. Get the approval by its id."),
  objective: z.string().optional(),
  rationale: z.string().optional(),
  policies: z.array(z.string()),
  approver: z.string().optional().describe("The principals who have decided so far."),
  pendingApprovers: z
    .array(z.object({ policy: z.string(), approvers: z.array(z.string()) }))
    .describe("The policies that still need a decision, each by one of its approvers."),
  previousRuns: z
    .array(z.object({ id: z.string(), approver: z.string(), ranAt: z.string() }))
    .describe("Up to 10 identical calls that were approved and have run, newest first."),
  mayDecide: z.boolean(),
  mayReject: z
    .boolean()
    .describe("Unlike mayDecide, also true if the requester has been removed or disabled."),
  cannotDecideReason: z.string().optional().describe("For a pending approval: why mayDecide is false."),
  createdAt: z.string(),
  expiresAt: z.string(),
  url: z.string(),
});
export type ApprovalView = z.infer<typeof approvalViewSchema>;

export const approvalRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/approvals",
    summary:
      "List approval requests, oldest first: your own and those that you may decide, or all for an admin or an auditor",
    access: "member",
    query: pageQuerySchema.extend({ status: z.enum([...APPROVAL_STATUSES, "all"]).default("pending") }),
    response: createPageSchema(approvalViewSchema),
    async handle(context) {
      const { gateway, workspace, query } = context;
      const reviewer = await getRequestReviewer(context);
      const latestApprovals = await listAllItems(
        gateway.table,
        approvals,
        approvals.getPartition(workspace.id),
      );
      const visibleApprovals = latestApprovals
        .flatMap(withPreviousApprovals)
        .filter(
          (approval) =>
            [approval.status, "all"].includes(query.status) && canViewApproval(workspace, approval, reviewer),
        );
      const page = paginate(visibleApprovals, ({ createdAt, id }) => `${createdAt} ${id}`, query);

      const toView = await createViewMapper(gateway, workspace, reviewer, page.items);
      let remainingCharacters = MAX_PAGE_ARGUMENT_CHARACTERS;
      const views = page.items.map((approval) => {
        const fitsInPage = approval.status !== "pending" || approval.size <= remainingCharacters;
        if (fitsInPage && approval.status === "pending") remainingCharacters -= approval.size;
        return toView(approval, fitsInPage);
      });
      return { ...page, items: await Promise.all(views) };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/approvals/{id}",
    summary: "Read an approval",
    access: "member",
    params: paramsSchema,
    response: approvalViewSchema,
    async handle(context) {
      const { gateway, workspace, params } = context;
      const reviewer = await getRequestReviewer(context);
      const approval = await loadApproval(gateway.table, workspace, params.id, reviewer);
      return (await createViewMapper(gateway, workspace, reviewer, [approval]))(approval);
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/approvals/{id}",
    summary: "Approve or reject a call",
    access: "member",
    action: "approval.decide",
    params: paramsSchema,
    body: z.strictObject({ decision: z.enum(["approve", "reject"]) }),
    response: approvalViewSchema,
    async handle(context) {
      const { gateway, workspace, params, body, audit } = context;
      audit.target = `${params.id} ${body.decision}`;

      const reviewer = await getRequestReviewer(context);
      const approval = await decideApproval(gateway, workspace, params.id, reviewer, body.decision);
      return (await createViewMapper(gateway, workspace, reviewer, [approval]))(approval);
    },
  }),
];

async function getRequestReviewer({ gateway, actor, request }: RouteContext): Promise<ApprovalReviewer> {
  return resolveReviewer(gateway.table, actor, await getBrowserSessionKeyIds(gateway, request));
}

async function createViewMapper(
  gateway: Gateway,
  workspace: Workspace,
  reviewer: ApprovalReviewer,
  calls: readonly Approval[],
): Promise<(approval: Approval, fitsInPage?: boolean) => Promise<ApprovalView>> {
  const requesterErrors = await findRequesterErrors(gateway.table, workspace, calls);

  return async (approval, fitsInPage = true) => {
    const {
      id,
      status,
      principal,
      server,
      tool,
      objective,
      rationale,
      policies,
      previousRuns = [],
    } = approval;
    const decidablePolicies = getDecidablePolicies(workspace, approval, reviewer);
    const reviewerError = decidablePolicies instanceof RequestError ? decidablePolicies : undefined;
    const error = requesterErrors.get(id) ?? reviewerError;

    return {
      id,
      status,
      principal,
      server,
      tool,
      ...(canViewArguments(workspace, approval, reviewer) &&
        (fitsInPage
          ? { arguments: await loadApprovalArguments(gateway, workspace, approval) }
          : { argumentsOmitted: true })),
      objective,
      rationale,
      policies,
      approver: formatApprovers(approval) || undefined,
      pendingApprovers: listPendingApprovers(workspace, approval),
      previousRuns: previousRuns.map((run) => ({
        id: run.id,
        approver: formatApprovers(run),
        ranAt: new Date(run.usedAt).toISOString(),
      })),
      mayDecide: error === undefined,
      mayReject: reviewerError === undefined,
      cannotDecideReason: status === "pending" ? error?.message : undefined,
      createdAt: new Date(approval.createdAt).toISOString(),
      expiresAt: new Date(approval.expiresAt).toISOString(),
      url: getApprovalUrl(gateway, workspace.id, id),
    };
  };
}
