import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { Actor } from "#core/policy/caller.ts";
import { OPERATOR_NAME } from "#core/policy/caller.ts";
import {
  getPrincipalKey,
  matchesSubjects,
  type PrincipalIdentity,
  principals,
} from "#core/policy/principals.ts";
import { sendWebhookEvent } from "#core/workspaces/webhook.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { APPROVAL_LIFETIME_MS, formatApprovers } from "./approvals.ts";
import {
  type Approval,
  approvals,
  deleteApprovalArguments,
  getApprovalKey,
  withPreviousApprovals,
} from "./store.ts";

const DEFAULT_APPROVERS = ["role:admin"];

export interface ApprovalReviewer {
  actor: Actor;
  /** Only for a browser session: the ids of all credentials derived from its API key, including its own. */
  browserCredentials?: string[];
}

/** An auditor sees every approval, as in the audit log without its arguments. */
export function canViewApproval(
  workspace: Workspace,
  approval: Approval,
  reviewer: ApprovalReviewer,
): boolean {
  return (
    getActorIdentity(reviewer.actor).role === "auditor" || canViewArguments(workspace, approval, reviewer)
  );
}

/** The arguments are visible to the requester, admins and the approvers. */
export function canViewArguments(
  workspace: Workspace,
  approval: Approval,
  { actor }: ApprovalReviewer,
): boolean {
  const identity = getActorIdentity(actor);
  if (identity.role === "admin") return true;
  if (actor !== "operator" && actor.principal.incarnation === approval.incarnation) return true;
  return approval.policies.some((policy) => matchesSubjects(identity, getPolicyApprovers(workspace, policy)));
}

export async function loadApproval(
  table: Table,
  workspace: Workspace,
  id: string,
  reviewer: ApprovalReviewer,
): Promise<Approval> {
  const latestApproval = await approvals.get(table, getApprovalKey(workspace.id, id));
  const approval = latestApproval && withPreviousApprovals(latestApproval).find((other) => other.id === id);
  if (approval === undefined) throw createApprovalNotFoundError();
  if (!canViewApproval(workspace, approval, reviewer)) throw createNotApproverError();
  return approval;
}

/** Returns the undecided policies that the reviewer may decide, or an error that says why none qualify. */
export function getDecidablePolicies(
  workspace: Workspace,
  approval: Approval,
  { actor, browserCredentials }: ApprovalReviewer,
): string[] | RequestError {
  if (approval.status !== "pending") {
    return new RequestError(
      "conflict",
      `This call has already been ${approval.status === "rejected" ? "rejected" : "approved"}.`,
    );
  }

  const identity = getActorIdentity(actor);
  const isOwnCall = identity.name === approval.principal;
  const policies = getUndecidedPolicies(approval).filter((policy) => {
    const approvers = getPolicyApprovers(workspace, policy);
    return isOwnCall ? approvers.includes("self") : matchesSubjects(identity, approvers);
  });

  if (!isOwnCall) return policies.length > 0 ? policies : createNotApproverError();
  if (policies.length === 0) {
    return new RequestError("forbidden", "This is your own call, so someone else must decide.");
  }
  if (browserCredentials === undefined || browserCredentials.includes(approval.keyId ?? "")) {
    return new RequestError(
      "forbidden",
      "You can decide on your own call only in a browser, and not signed in with the key that made the call or one related to it. Sign in with your company account, or with a key that an admin issued separately.",
    );
  }
  return policies;
}

/** Returns an error for each pending call whose principal has been removed or disabled, keyed by approval id. */
export async function findRequesterErrors(
  table: Table,
  workspace: Workspace,
  calls: readonly Approval[],
): Promise<Map<string, RequestError>> {
  const pendingCalls = calls.filter(({ status }) => status === "pending");
  const names = [...new Set(pendingCalls.map(({ principal }) => principal))];
  const items = await table.get(names.map((name) => getPrincipalKey(workspace.id, name)));
  const requesters = new Map(names.map((name, index) => [name, principals.parse(items[index])]));

  return new Map(
    pendingCalls.flatMap(({ id, principal: name, incarnation }): [string, RequestError][] => {
      const requester = requesters.get(name);
      const isRemoved =
        requester === undefined || (incarnation ?? requester.incarnation) !== requester.incarnation;
      if (!isRemoved && !requester.disabled) return [];

      const message = `The requester, ${name}, has been ${isRemoved ? "removed" : "disabled"}, so this call cannot be approved.`;
      return [[id, new RequestError("conflict", message)]];
    }),
  );
}

/** Lists the policies that still need a decision, each with the subjects who can make it. */
export function listPendingApprovers(
  workspace: Workspace,
  approval: Approval,
): { policy: string; approvers: string[] }[] {
  if (approval.status !== "pending") return [];
  return getUndecidedPolicies(approval).map((policy) => ({
    policy,
    approvers: getPolicyApprovers(workspace, policy),
  }));
}

function getUndecidedPolicies({ policies, decisions }: Approval): string[] {
  return policies.filter((policy) => !decisions.some((decision) => decision.policies.includes(policy)));
}

/** Reads the current policy, so that a change of `approvers` also applies to pending calls. */
function getPolicyApprovers(workspace: Workspace, policy: string): string[] {
  return workspace.rules.policies.find(({ id }) => id === policy)?.approvers ?? DEFAULT_APPROVERS;
}

/** One rejection is final. An approval is final once each policy has one from its own approvers. */
export async function decideApproval(
  gateway: Gateway,
  workspace: Workspace,
  id: string,
  reviewer: ApprovalReviewer,
  action: "approve" | "reject",
): Promise<Approval> {
  const reviewerName = getActorIdentity(reviewer.actor).name;

  async function applyDecision(current: Approval | undefined): Promise<Approval> {
    if (current?.id !== id) throw createApprovalNotFoundError();
    if (!canViewApproval(workspace, current, reviewer)) throw createNotApproverError();

    const policies = getDecidablePolicies(workspace, current, reviewer);
    if (policies instanceof RequestError) throw policies;

    const time = Date.now();
    const decision = { by: reviewerName, policies, time };
    const expiresAt = time + APPROVAL_LIFETIME_MS;
    if (action === "reject") return { ...current, status: "rejected", decisions: [decision], expiresAt };

    const requesterError = (await findRequesterErrors(gateway.table, workspace, [current])).get(id);
    if (requesterError !== undefined) throw requesterError;

    const next = { ...current, decisions: [...current.decisions, decision] };
    return getUndecidedPolicies(next).length > 0 ? next : { ...next, status: "approved", expiresAt };
  }

  const approval = await approvals.update(
    gateway.table,
    getApprovalKey(workspace.id, id),
    applyDecision,
    ({ expiresAt }) => expiresAt,
  );
  if (approval.status === "pending") return approval;

  const { principal, server, tool, status } = approval;
  await Promise.all([
    deleteApprovalArguments(gateway.table, workspace.id, approval),
    sendWebhookEvent(gateway, workspace, {
      type: "approval.decided",
      id,
      principal,
      server,
      tool,
      status,
      approver: formatApprovers(approval),
    }),
  ]);
  return approval;
}

function getActorIdentity(actor: Actor): PrincipalIdentity {
  return actor === "operator" ? { name: OPERATOR_NAME, role: "admin", groups: [] } : actor.principal;
}

function createApprovalNotFoundError(): RequestError {
  return new RequestError(
    "not_found",
    "Approval not found. It may have expired, or have been used and requested again.",
  );
}

function createNotApproverError(): RequestError {
  return new RequestError("forbidden", "You are not an approver of this call.");
}
