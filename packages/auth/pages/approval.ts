import { type Context, Hono } from "hono";
import { html } from "hono/html";
import { limitBodySize } from "#auth/body-limit.ts";
import { resolveReviewer } from "#auth/reviewer.ts";
import { formatApprovers } from "#core/approvals/approvals.ts";
import {
  type ApprovalReviewer,
  canViewArguments,
  decideApproval,
  findRequesterErrors,
  getDecidablePolicies,
  listPendingApprovers,
  loadApproval,
} from "#core/approvals/decisions.ts";
import { type Approval, loadApprovalArguments } from "#core/approvals/store.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { recordAdminAction } from "#core/pipeline/admin-actions.ts";
import { RequestError } from "#util/errors.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import {
  getCurrentPath,
  type Markup,
  renderCsrfInput,
  renderDescriptionList,
  renderNotice,
  renderPage,
} from "./layout.ts";
import { authenticatePageRequest, type PageRequest } from "./page-request.ts";

/** Indenting multiplies the size of deeply nested arguments. */
const MAX_INDENTED_CHARACTERS = 20_000;

export function createApprovalRoutes(gateway: Gateway): Hono {
  return new Hono().on(["GET", "POST"], "/w/:workspace/approvals/:id", limitBodySize, async (context) => {
    const pageRequest = await authenticatePageRequest(gateway, context, context.req.param("workspace"));
    if (pageRequest instanceof Response) return pageRequest;

    const { caller, session, form } = pageRequest;
    const reviewer = await resolveReviewer(gateway.table, caller, session.keyLineage);
    const id = context.req.param("id");
    if (context.req.method !== "POST") return renderApprovalPage(gateway, context, pageRequest, reviewer, id);

    const decision = form.get("decision") === "approve" ? "approve" : "reject";
    await recordAdminAction(
      gateway,
      caller.workspace,
      caller,
      { action: "approval.decide", target: `${id} ${decision}` },
      () => decideApproval(gateway, caller.workspace, id, reviewer, decision),
    );
    return context.redirect(getCurrentPath(context), 303);
  });
}

async function renderApprovalPage(
  gateway: Gateway,
  context: Context,
  { caller: { workspace }, session }: PageRequest,
  reviewer: ApprovalReviewer,
  id: string,
): Promise<Response> {
  const approval = await loadApproval(gateway.table, workspace, id, reviewer);
  const args =
    canViewArguments(workspace, approval, reviewer) &&
    (await loadApprovalArguments(gateway, workspace, approval));
  const requesterError = (await findRequesterErrors(gateway.table, workspace, [approval])).get(id);
  const decidablePolicies = getDecidablePolicies(workspace, approval, reviewer);
  const isPending = approval.status === "pending";
  const canApprove = requesterError === undefined && !(decidablePolicies instanceof RequestError);

  const decisionForm =
    decidablePolicies instanceof RequestError
      ? renderNotice("warning", decidablePolicies.message)
      : html`${renderNotice("warning", requesterError?.message)}<form method="post" action="${getCurrentPath(context)}">${renderCsrfInput(session)}<div class="actions">
${canApprove && html`<button class="primary" name="decision" value="approve">Approve once</button>`}
<button name="decision" value="reject">Reject</button>
</div></form>`;

  const body = html`${isPending ? html`<p>An approval lets this one call run, with exactly these arguments.</p>` : renderOutcome(approval)}
${isPending && renderNotice("warning", describePreviousRuns(approval))}
${renderDescriptionList({
  Tool: html`<code>${approval.tool}</code>`,
  "Requested by": approval.principal,
  "Requested at": formatTime(approval.createdAt),
  Objective: approval.objective && escapeInvisibleCharacters(approval.objective),
  Rationale: escapeInvisibleCharacters(approval.rationale ?? "None was given."),
  "Pending approvers": isPending ? formatPendingApprovers(workspace, approval) : undefined,
})}
${args && html`<h2>Arguments</h2><pre>${escapeInvisibleCharacters(formatArguments(args))}</pre>`}
${isPending && decisionForm}
<p><a href="/studio/approvals">All approvals in Studio</a></p>`;

  const title = {
    pending: canApprove ? "Approve this call?" : "Pending approval",
    approved: "Approved",
    used: "Approved",
    rejected: "Rejected",
  }[approval.status];
  return renderPage(context, { title, body, session, workspace: workspace.id, wide: true });
}

function renderOutcome(approval: Approval): Markup {
  const approver = formatApprovers(approval);
  if (approval.status === "rejected")
    return renderNotice("error", `${approver} rejected this call. It will not run.`);

  const nextStep = approval.status === "used" ? "The agent has made it." : "Tell the agent to send it again.";
  return renderNotice("success", `${approver} approved this call. ${nextStep}`);
}

function describePreviousRuns({ previousRuns = [] }: Approval): string | undefined {
  const runs = previousRuns.map((run) => `at ${formatTime(run.usedAt)}, approved by ${formatApprovers(run)}`);
  return runs.length === 0
    ? undefined
    : `An identical call already ran ${runs.join("; and ")}. Approving this one runs it again.`;
}

function formatTime(time: number): string {
  return `${new Date(time).toISOString().slice(0, 16).replace("T", " ")} UTC`;
}

function formatPendingApprovers(workspace: Workspace, approval: Approval): string {
  return listPendingApprovers(workspace, approval)
    .map(({ policy, approvers }) => `${approvers.join(" or ")} (policy ${policy})`)
    .join("\n");
}

function formatArguments(args: JsonObject): string {
  const compactJson = stringifyJson(args);
  return compactJson.length > MAX_INDENTED_CHARACTERS ? compactJson : stringifyJson(args, 2);
}

/** Invisible and bidirectional control characters could disguise one call as another. */
function escapeInvisibleCharacters(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu,
    (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`,
  );
}
