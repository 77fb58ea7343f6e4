import { createPublicKey } from "node:crypto";
import pLimit from "p-limit";
import { computeStatementDigest, signStatement } from "#audit/integrity/proofs.ts";
import { getRecordLocators, readSeals, type Seal } from "#audit/integrity/seals.ts";
import { type AuditStore, recordItems } from "#audit/records/audit-record.ts";
import { MAX_CONCURRENT_WRITES } from "#audit/records/shards.ts";
import { getAmendmentKey } from "#audit/redaction/amendments.ts";
import { StoreError } from "#storage/errors.ts";
import type { Item, Table } from "#storage/table.ts";
import { getIdTimestamp } from "#util/ids.ts";
import { DAY } from "#util/size-limits.ts";
import {
  getRetentionKey,
  isAuthenticCheckpoint,
  parseRetentionItem,
  type RetentionCheckpoint,
  type RetentionState,
  readRetentionCheckpoint,
  retentionItems,
} from "./checkpoint.ts";
import { deleteExpiredSessions } from "./expire-sessions.ts";

/** Bounds the seals that are read before a checkpoint is saved, so that every run makes progress. */
const MAX_SEALS_PER_CHECKPOINT = 100;

export interface RetentionPolicy {
  /** Infinite if records are kept indefinitely. */
  days: number;
  /** The highest seal number that every sink has acknowledged. */
  deliveredSeal: number;
}

/**
 * Deletes the records of the seals that are older than `policy.days`, and returns false if `deadline` passed
 * first. The checkpoint is written before any deletion, so the audit log verifies wherever this is interrupted.
 * The seals and the index, which contain no free text, remain as the source of usage totals.
 */
export async function expireRecords(
  store: AuditStore,
  workspace: string,
  policy: RetentionPolicy,
  deadline: number,
): Promise<boolean> {
  const { table } = store;
  const key = getRetentionKey(workspace);
  const cutoff = Date.now() - policy.days * DAY;
  let [item] = await table.get([key]);
  let state = await parseAuthenticState(store, workspace, item);

  for (;;) {
    state =
      state !== undefined && state.deletedSeal < state.checkpoint.seal
        ? await deleteExpiredRecords(table, workspace, state, deadline)
        : await advanceCheckpoint(store, workspace, state?.checkpoint, policy, cutoff);
    if (state === undefined) break;

    const nextItem = retentionItems.createItem(key, state);
    // A conflict means that a concurrent run is doing the same work.
    if (!(await table.put(nextItem, item ?? "absent"))) return true;
    if (Date.now() >= deadline) return false;
    item = nextItem;
  }
  return cutoff < 0 || deleteExpiredSessions(table, workspace, cutoff, deadline);
}

/** Returns when the oldest retained seal becomes older than `days`, or `Infinity` if there is none. */
export async function findNextSealExpiry(table: Table, workspace: string, days: number): Promise<number> {
  const checkpoint = await readRetentionCheckpoint(table, workspace);
  const { value: seal } = await readSeals(table, workspace, (checkpoint?.seal ?? 0) + 1).next();
  return seal ? getIdTimestamp(seal.header.through) + days * DAY : Number.POSITIVE_INFINITY;
}

async function parseAuthenticState(
  { keyring }: AuditStore,
  workspace: string,
  item: Item | undefined,
): Promise<RetentionState | undefined> {
  if (item === undefined) return undefined;

  const state = await parseRetentionItem(item);
  const publicKey = createPublicKey(await keyring.getPublicKey());
  if (state !== undefined && isAuthenticCheckpoint(state.checkpoint, workspace, publicKey)) return state;
  throw new StoreError(
    `The retention checkpoint of workspace "${workspace}" was changed. Run "toolgate audit verify".`,
  );
}

/** Returns `undefined` if no further seal has expired. */
async function advanceCheckpoint(
  { table, keyring }: AuditStore,
  workspace: string,
  previous: RetentionCheckpoint | undefined,
  { days, deliveredSeal }: RetentionPolicy,
  cutoff: number,
): Promise<RetentionState | undefined> {
  const deletedSeal = previous?.seal ?? 0;
  const maxSealNumber = Math.min(deliveredSeal, deletedSeal + MAX_SEALS_PER_CHECKPOINT);
  if (maxSealNumber <= deletedSeal) return undefined;

  let recordCount = previous?.records ?? 0;
  let lastExpiredSeal: Seal | undefined;

  for await (const seal of readSeals(table, workspace, deletedSeal + 1)) {
    const isExpired = getIdTimestamp(seal.header.through) <= cutoff;
    if (!isExpired || seal.header.number > maxSealNumber) break;
    recordCount += seal.header.count;
    lastExpiredSeal = seal;
  }
  if (lastExpiredSeal === undefined) return undefined;

  const { header, body } = lastExpiredSeal;
  const [from = ""] = [header.closed, ...body.running.map(({ id }) => id)].sort();
  const checkpoint = await signStatement(keyring, {
    type: "toolgate-retention-1" as const,
    workspace,
    createdAt: new Date().toISOString(),
    retentionDays: days,
    seal: header.number,
    digest: computeStatementDigest(header),
    records: recordCount,
    from,
  });
  return { checkpoint, deletedSeal };
}

async function deleteExpiredRecords(
  table: Table,
  workspace: string,
  { checkpoint, deletedSeal }: RetentionState,
  deadline: number,
): Promise<RetentionState> {
  for await (const { header, body } of readSeals(table, workspace, deletedSeal + 1)) {
    if (header.number > checkpoint.seal) break;

    const keys = getRecordLocators(body.rows).map(({ id, shard }) =>
      recordItems.getKey(workspace, id, shard),
    );
    keys.push(getAmendmentKey(workspace, header.number));
    await pLimit(MAX_CONCURRENT_WRITES).map(keys, (key) => table.delete(key));
    if (Date.now() >= deadline) return { checkpoint, deletedSeal: header.number };
  }
  return { checkpoint, deletedSeal: checkpoint.seal };
}
