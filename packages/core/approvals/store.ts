import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { defineItemKind } from "#storage/items.ts";
import type { ItemKey, Table } from "#storage/table.ts";
import { openVault } from "#storage/vault.ts";
import type { JsonObject } from "#util/json.ts";
import { DAY } from "#util/size-limits.ts";

const CHUNK_CHARACTERS = 350_000;
const MAX_PREVIOUS_RUNS = 10;

/** How long a used approval is kept, so that an approver can recognize a duplicate call. */
const USED_RETENTION_MS = DAY;

/**
 * The length of the call fingerprint that starts an approval id. The rest is random, so a decision never
 * applies to a later request.
 */
export const CALL_FINGERPRINT_LENGTH = 32;

export const APPROVAL_STATUSES = ["pending", "approved", "rejected", "used"] as const;

export interface Approval {
  id: string;
  status: (typeof APPROVAL_STATUSES)[number];
  principal: string;
  incarnation?: string;
  /** The credential that made the call. */
  keyId?: string;
  server: string;
  tool: string;
  rationale?: string;
  objective?: string;
  /** The ids of the `approve` policies that apply. Each needs one of its own approvers. */
  policies: string[];
  decisions: ApprovalDecision[];
  /** Milliseconds since the epoch, like `expiresAt`. */
  createdAt: number;
  expiresAt: number;
  /**
   * The length of the encrypted arguments, which are stored in separate items while the approval is pending.
   */
  size: number;
  /** When a `used` approval was consumed. Absent in those that release 0.2.0 stored. */
  usedAt?: number;
  /** The approvals of identical calls that have run, newest first. They shared this approval's key. */
  previousRuns?: PreviousRun[];
}

export type PreviousRun = Pick<Approval, "id" | "policies" | "decisions" | "createdAt" | "expiresAt"> & {
  usedAt: number;
};

interface ApprovalDecision {
  by: string;
  /** The policies that the reviewer named in `by` was authorized to decide. */
  policies: string[];
  time: number;
}

export const approvals = defineItemKind<Approval>("state", "approval");

/** Stored in chunks, because arguments can be ten times the maximum item size. */
const argumentChunks = defineItemKind<string>("state", "approval-arguments");

export function getApprovalKey(workspace: string, id: string): ItemKey {
  return approvals.getKey(workspace, id.slice(0, CALL_FINGERPRINT_LENGTH));
}

/** Returns when the item of `approval` expires. */
export function getApprovalExpiry({ status, usedAt = 0, expiresAt }: Approval): number {
  return status === "used" ? Math.max(expiresAt, usedAt + USED_RETENTION_MS) : expiresAt;
}

/** Returns the `previousRuns` of the approval that replaces `approval`. */
export function listRuns(approval: Approval): PreviousRun[] {
  const { status, id, policies, decisions, createdAt, expiresAt, previousRuns = [] } = approval;
  if (status !== "used") return previousRuns;

  const usedAt = approval.usedAt ?? decisions.at(-1)?.time ?? createdAt;
  return [{ id, policies, decisions, createdAt, expiresAt, usedAt }, ...previousRuns].slice(
    0,
    MAX_PREVIOUS_RUNS,
  );
}

/** Returns `approval`, followed by the used approvals that it replaced. Their rationales are not kept. */
export function withPreviousApprovals(approval: Approval): Approval[] {
  const { principal, incarnation, server, tool, previousRuns = [] } = approval;
  const call = { principal, incarnation, server, tool, status: "used", size: 0 } as const;
  return [
    approval,
    ...previousRuns.map((run, index) => ({ ...call, ...run, previousRuns: previousRuns.slice(index + 1) })),
  ];
}

/** Encrypts and stores `args`. Returns the value for `Approval.size`. */
export async function saveApprovalArguments(
  { table, keyring }: Gateway,
  workspace: Workspace,
  { id, expiresAt }: Pick<Approval, "id" | "expiresAt">,
  args: JsonObject,
): Promise<number> {
  const ciphertext = (await openVault(keyring, workspace)).encrypt(`approval ${id}`, args);
  const size = ciphertext.length;

  await table.putAll(
    getChunkKeys(workspace.id, { id, size }).map((key, chunkIndex) =>
      argumentChunks.createItem(
        key,
        ciphertext.slice(chunkIndex * CHUNK_CHARACTERS, (chunkIndex + 1) * CHUNK_CHARACTERS),
        expiresAt,
      ),
    ),
  );
  return size;
}

export async function loadApprovalArguments(
  { table, keyring }: Gateway,
  workspace: Workspace,
  approval: Approval,
): Promise<JsonObject | undefined> {
  if (approval.status !== "pending") return undefined;

  const chunks = (await table.get(getChunkKeys(workspace.id, approval))).map(argumentChunks.parse);
  if (chunks.includes(undefined)) return undefined;
  return (await openVault(keyring, workspace)).decrypt<JsonObject>(
    `approval ${approval.id}`,
    chunks.join(""),
  );
}

export async function deleteApprovalArguments(
  table: Table,
  workspace: string,
  approval: Pick<Approval, "id" | "size">,
): Promise<void> {
  await Promise.all(getChunkKeys(workspace, approval).map((key) => table.delete(key)));
}

/**
 * A store may retain an expired item for days, and arguments must not outlive their approval. Returns when the
 * next ones expire, or `Infinity`.
 */
export async function deleteExpiredArguments(table: Table, workspace: string): Promise<number> {
  const range = { ...argumentChunks.getPartition(workspace), keysOnly: true, limit: 100 };
  const now = Date.now();
  let nextExpiresAt = Number.POSITIVE_INFINITY;

  for (let from: string | undefined, hasMore = true; hasMore;) {
    const chunks = await table.query({ ...range, from });
    const expiredChunks = chunks.filter(({ expiresAt = 0 }) => expiresAt <= now);
    await Promise.all(expiredChunks.map((chunk) => table.delete(chunk)));
    for (const { expiresAt = 0 } of chunks)
      if (expiresAt > now) nextExpiresAt = Math.min(nextExpiresAt, expiresAt);

    from = chunks.at(-1)?.sort;
    hasMore = chunks.length === range.limit;
  }
  return nextExpiresAt;
}

function getChunkKeys(workspace: string, { id, size }: Pick<Approval, "id" | "size">): ItemKey[] {
  return Array.from({ length: Math.ceil(size / CHUNK_CHARACTERS) }, (_, chunkIndex) =>
    argumentChunks.getKey(workspace, `${id}#${chunkIndex}`),
  );
}
