import { ToolCallError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Policy } from "#core/model/schemas.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { joinPolicyMessages } from "#core/policy/policies.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { sendWebhookEvent } from "#core/workspaces/webhook.ts";
import { retryOnConflict } from "#storage/conflicts.ts";
import type { ItemKey, WriteCondition } from "#storage/table.ts";
import { openVault } from "#storage/vault.ts";
import { createRandomId } from "#util/ids.ts";
import { type JsonObject, toCanonicalJson } from "#util/json.ts";
import { DAY } from "#util/size-limits.ts";
import {
  type Approval,
  approvals,
  CALL_FINGERPRINT_LENGTH,
  deleteApprovalArguments,
  deleteExpiredArguments,
  getApprovalExpiry,
  getApprovalKey,
  listRuns,
  type PreviousRun,
  saveApprovalArguments,
} from "./store.ts";

/** How long a call waits for a decision, and how long the decision then stays valid. */
export const APPROVAL_LIFETIME_MS = DAY;

export interface CallRequiringApproval {
  workspace: Workspace;
  principal: { name: string; incarnation: string };
  /** The credential that makes the call. */
  keyId?: string;
  server: Server;
  tool: string;
  arguments: JsonObject;
  /** Credentials in `rationale` and `objective` are already masked. */
  rationale?: string;
  objective?: string;
  /** Every `approve` policy that applies. */
  policies: readonly (Policy & { id: string })[];
}

export interface ClaimedApproval {
  id: string;
  approver: string;
  /** Makes the approval usable again if the call did not run, such as when the server first needs input. */
  release(): Promise<void>;
}

export class ApprovalRejectedError extends ToolCallError {
  readonly approver: string;

  constructor(approver: string) {
    super("denied", "An approver rejected this call. Do not send it again; tell the user.");
    this.approver = approver;
  }
}

/**
 * Consumes the approval of exactly this call. If there is none, requests one and throws `approval_required`.
 */
export async function claimApproval(gateway: Gateway, call: CallRequiringApproval): Promise<ClaimedApproval> {
  const { table } = gateway;
  const fingerprint = await getCallFingerprint(gateway, call);
  const key = getApprovalKey(call.workspace.id, fingerprint);

  const approval = await retryOnConflict(async () => {
    const [storedItem] = await table.get([key]);
    const current = approvals.parse(storedItem);

    if (current?.status === "rejected") return current;
    if (current?.status === "pending" && coversCallPolicies(current, call)) return current;
    if (current?.status === "approved" && authorizesCall(current, call)) {
      const usedApproval: Approval = { ...current, status: "used", usedAt: Date.now() };
      return (await table.put(
        approvals.createItem(key, usedApproval, getApprovalExpiry(usedApproval)),
        storedItem,
      ))
        ? usedApproval
        : undefined;
    }

    const previousRuns = current ? listRuns(current) : [];
    const newApproval = await requestApproval(
      gateway,
      call,
      fingerprint,
      previousRuns,
      storedItem ?? "absent",
    );
    if (newApproval && current?.status === "pending")
      await deleteApprovalArguments(table, call.workspace.id, current);
    return newApproval;
  });

  if (approval.status === "used") {
    return restoreClaimedApproval(gateway, call.workspace.id, {
      id: approval.id,
      approver: formatApprovers(approval),
    });
  }
  if (approval.status === "rejected") {
    throw new ApprovalRejectedError(formatApprovers(approval));
  }

  const url = getApprovalUrl(gateway, call.workspace.id, approval.id);
  const [lastRun] = approval.previousRuns ?? [];
  const sentences = [
    lastRun &&
      `An identical call already ran at ${new Date(lastRun.usedAt).toISOString()}, so make sure that it must run again.`,
    "A person must approve this call. Show the user the url, and once it is approved send the same call again, with the same arguments.",
    joinPolicyMessages(call.policies),
  ];
  throw new ToolCallError("approval_required", sentences.filter(Boolean).join(" "), {
    approval_id: approval.id,
    url,
  });
}

/** Rebuilds a claim from its data, which lets another instance release it. */
export function restoreClaimedApproval(
  gateway: Gateway,
  workspace: string,
  { id, approver }: Omit<ClaimedApproval, "release">,
): ClaimedApproval {
  return { id, approver, release: () => releaseApproval(gateway, getApprovalKey(workspace, id), id) };
}

export function cleanUpApprovals(gateway: Gateway, workspace: Workspace): Promise<number> {
  return deleteExpiredArguments(gateway.table, workspace.id);
}

export function getApprovalUrl(gateway: Gateway, workspace: string, id: string): string {
  return `${gateway.platform.publicUrl}/w/${workspace}/approvals/${id}`;
}

export function formatApprovers({ decisions }: Pick<Approval, "decisions">): string {
  return decisions.map((decision) => decision.by).join(", ");
}

/** A failure is logged, not thrown: the call needs a new approval, but the caller still gets its response. */
async function releaseApproval({ table, telemetry }: Gateway, key: ItemKey, id: string): Promise<void> {
  function release(current: Approval | undefined): Approval | undefined {
    if (current?.id === id) return { ...current, status: "approved", usedAt: undefined };

    // An identical call has replaced the approval meanwhile, and must not report this one as having run.
    return current && { ...current, previousRuns: current.previousRuns?.filter((run) => run.id !== id) };
  }

  await approvals
    .update(table, key, release, getApprovalExpiry)
    .catch((error: unknown) => reportUnexpectedError(telemetry, "An approval could not be released.", error));
}

async function getCallFingerprint(gateway: Gateway, call: CallRequiringApproval): Promise<string> {
  const vault = await openVault(gateway.keyring, call.workspace);
  const text = toCanonicalJson([
    call.principal.incarnation,
    call.server.generation,
    call.tool,
    call.arguments,
  ]);
  return vault.computeHmac("approval", text).slice(0, CALL_FINGERPRINT_LENGTH);
}

function coversCallPolicies(approval: Approval, call: CallRequiringApproval): boolean {
  return call.policies.every((policy) => approval.policies.includes(policy.id));
}

/**
 * A self-approval is valid only for the requesting credential: no other is known to be unrelated to the
 * approving browser session.
 */
function authorizesCall(approval: Approval, call: CallRequiringApproval): boolean {
  const validDecisions = approval.decisions.filter(
    ({ by }) => by !== approval.principal || call.keyId === approval.keyId,
  );
  return call.policies.every((policy) =>
    validDecisions.some((decision) => decision.policies.includes(policy.id)),
  );
}

/** Returns `undefined` if another instance requested the approval first. */
async function requestApproval(
  gateway: Gateway,
  call: CallRequiringApproval,
  fingerprint: string,
  previousRuns: PreviousRun[],
  condition: WriteCondition,
): Promise<Approval | undefined> {
  const { workspace, keyId, tool, rationale, objective } = call;
  const createdAt = Date.now();
  const expiresAt = createdAt + APPROVAL_LIFETIME_MS;
  const id = fingerprint + createRandomId().slice(0, 8);
  const summary = { id, principal: call.principal.name, server: call.server.name, tool, rationale };

  const approval: Approval = {
    ...summary,
    status: "pending",
    incarnation: call.principal.incarnation,
    keyId,
    objective,
    policies: call.policies.map((policy) => policy.id),
    decisions: [],
    previousRuns,
    createdAt,
    expiresAt,
    size: await saveApprovalArguments(gateway, workspace, { id, expiresAt }, call.arguments),
  };
  const item = approvals.createItem(getApprovalKey(workspace.id, id), approval, expiresAt);
  if (!(await gateway.table.put(item, condition))) {
    await deleteApprovalArguments(gateway.table, workspace.id, approval);
    return undefined;
  }

  await sendWebhookEvent(gateway, workspace, {
    type: "approval.requested",
    ...summary,
    url: getApprovalUrl(gateway, workspace.id, id),
    expiresAt: new Date(expiresAt).toISOString(),
    lastRunAt: previousRuns[0] && new Date(previousRuns[0].usedAt).toISOString(),
  });
  return approval;
}
