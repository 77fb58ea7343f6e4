import { setTimeout as sleep } from "node:timers/promises";
import { createColumnBatch, toIndexRow } from "#audit/index/column-batch.ts";
import { indexSeals } from "#audit/index/indexing.ts";
import { createSealNumberLookup, openAuditLog } from "#audit/index/log-reader.ts";
import { type AuditRecord, type AuditStore, recordItems } from "#audit/records/audit-record.ts";
import { compareIds } from "#audit/records/id-ranges.ts";
import {
  getRecordItems,
  hasValidOriginMac,
  parseRecordItem,
  type RecordLocator,
  type StoredRecord,
  scanShards,
} from "#audit/records/shards.ts";
import { getNextSortKey } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import type { VaultOwner } from "#storage/vault.ts";
import { getIdTimestamp, sha256, toTimeIdPrefix } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";
import { MINUTE, SECOND } from "#util/size-limits.ts";
import { mapInTimeSlices } from "#util/time-slicing.ts";
import { computeStatementDigest, createRecordsHash, hashRecord, signStatement } from "./proofs.ts";
import { computeRecordFingerprint, getLatestSeal, type Seal, sealDocuments } from "./seals.ts";

const MAX_RECORDS_PER_SEAL = 2000;

/**
 * How far behind the newest sealed record a record may still arrive, because of a slow write or clock skew.
 */
const LATE_ARRIVAL_WINDOW_MS = 5 * MINUTE;

/** Lets writes that were in flight at the start complete, so that late arrivals stay rare. */
const SETTLE_DELAY_MS = 100;

/** The time that a gateway has after a call's deadline to record its outcome. */
const OUTCOME_GRACE_MS = 5 * SECOND;

/** How many of the newest sealed records every reader rescans for late arrivals. */
const RESCANNED_RECORD_COUNT = 200;

interface FinishedRecord extends StoredRecord {
  record: AuditRecord;
}

/** The contents of the next seal. */
interface SealDraft {
  startedAt: number;
  finished: FinishedRecord[];
  running: RecordLocator[];
  /** The most recently scanned ids, including those already sealed. */
  scannedIds: string[];
  /** Whether the scan reached its end, and so saw every record of its last millisecond. */
  isScanComplete?: boolean;
}

/**
 * Seals finished records until none is left or `deadline` passes, and returns whether all were sealed. Safe
 * to run concurrently on any processes and to kill at any point, because each seal is one conditional put.
 */
export async function sealRecords(store: AuditStore, owner: VaultOwner, deadline: number): Promise<boolean> {
  return (await runSealing(store, owner, deadline)) !== "timeout";
}

/**
 * Like `sealRecords`. Returns `idle` if the audit log was already sealed and closed, so that it needs no further
 * run until a record is written.
 */
export async function runSealing(
  store: AuditStore,
  owner: VaultOwner,
  deadline: number,
): Promise<"idle" | "done" | "timeout"> {
  const workspace = owner.id;
  const startedAt = Date.now();
  let latestSeal = await getLatestSeal(store.table, workspace);
  if (await isIdle(store.table, workspace, latestSeal, startedAt)) return "idle";
  await sleep(SETTLE_DELAY_MS);

  for (;;) {
    const result = await appendSeals(store, owner, latestSeal, startedAt, deadline);
    if (result !== "conflict") return result;
    if (Date.now() >= deadline) return "timeout";
    latestSeal = await getLatestSeal(store.table, workspace);
  }
}

async function isIdle(
  table: Table,
  workspace: string,
  latestSeal: Seal | undefined,
  now: number,
): Promise<boolean> {
  if (latestSeal !== undefined && latestSeal.body.running.length > 0) return false;
  const { done = false } = await scanShards(table, workspace, { from: getScanStart(latestSeal, now) }).next();
  return done;
}

/**
 * Returns the lowest id that may be unsealed. A clock that was set back writes into closed periods, so the
 * scan then includes them.
 */
function getScanStart(latestSeal: Seal | undefined, now: number): string | undefined {
  const closedThrough = latestSeal?.header.closed ?? "";
  const wasClockSetBack = closedThrough > toTimeIdPrefix(now - LATE_ARRIVAL_WINDOW_MS + MINUTE);
  return wasClockSetBack ? toTimeIdPrefix(now - 2 * LATE_ARRIVAL_WINDOW_MS) : getNextSortKey(closedThrough);
}

async function appendSeals(
  store: AuditStore,
  owner: VaultOwner,
  startSeal: Seal | undefined,
  startedAt: number,
  deadline: number,
): Promise<"done" | "timeout" | "conflict"> {
  const { table } = store;
  const workspace = owner.id;
  const draft: SealDraft = { startedAt, finished: [], running: [], scannedIds: [] };
  let latestSeal = startSeal;

  async function commitDraft(): Promise<boolean> {
    const seal = await signDraft(store, workspace, latestSeal, draft);
    if (
      !(await sealDocuments.put(
        table,
        workspace,
        sealDocuments.getKey(workspace, seal.header.number),
        seal,
        "absent",
      ))
    )
      return false;

    await indexSeals(table, workspace);
    latestSeal = seal;
    draft.finished = [];
    draft.scannedIds = draft.scannedIds.slice(-RESCANNED_RECORD_COUNT);
    return true;
  }

  const runningLocators = startSeal?.body.running ?? [];
  const runningItems = await getRecordItems(table, workspace, runningLocators);
  for (const [index, locator] of runningLocators.entries()) {
    const item = runningItems[index];
    // A record that is missing from the store stays in `running`, so that verification reports it.
    if (!(item && (await addToDraft(table, draft, { ...locator, item })))) draft.running.push(locator);
  }

  const idRange = { from: getScanStart(startSeal, startedAt), to: toTimeIdPrefix(startedAt + 1) };
  const runningIds = new Set(runningLocators.map(({ id }) => id));
  const findSealNumber = createSealNumberLookup(() => openAuditLog(table, workspace), idRange);
  let hasTimedOut = false;

  for await (const storedRecord of scanShards(table, workspace, idRange)) {
    const { id } = storedRecord;
    const isLate = id <= (startSeal?.header.through ?? "");
    const isKnown = isLate && (runningIds.has(id) || (await findSealNumber(id)));
    // A forged record in a sealed period stays unsealed, so that verification reports it.
    if (isLate && !isKnown && !(await hasValidOriginMac(store.keyring, owner, storedRecord))) continue;
    if (id === draft.scannedIds.at(-1) || !(isKnown || (await addToDraft(table, draft, storedRecord))))
      continue;

    if (draft.scannedIds.push(id) > 2 * MAX_RECORDS_PER_SEAL)
      draft.scannedIds = draft.scannedIds.slice(-RESCANNED_RECORD_COUNT);
    if (draft.finished.length >= MAX_RECORDS_PER_SEAL && !(await commitDraft())) return "conflict";
    hasTimedOut = Date.now() >= deadline;
    if (hasTimedOut) break;
  }

  draft.isScanComplete = !hasTimedOut;
  if (shouldSealDraft(draft, latestSeal) && !(await commitDraft())) return "conflict";
  return hasTimedOut ? "timeout" : "done";
}

/** Adds a record to `draft`, closing it as `unknown` if overdue. Returns false for an invalid item. */
async function addToDraft(table: Table, draft: SealDraft, storedRecord: StoredRecord): Promise<boolean> {
  const { id, shard } = storedRecord;
  let { item } = storedRecord;
  let record = parseRecordItem(item);

  if (record?.outcome === "running" && (record.deadline ?? 0) + OUTCOME_GRACE_MS < draft.startedAt) {
    await table.put(
      recordItems.createItem(item, { ...record, outcome: "unknown", deadline: undefined }),
      item,
    );
    // The conditional put fails if the real outcome was written first.
    item = (await table.get([item]))[0] ?? item;
    record = parseRecordItem(item);
  }

  if (record === undefined) return false;
  if (record.outcome === "running") draft.running.push({ id, shard });
  else draft.finished.push({ id, shard, item, record });
  return true;
}

/** An empty seal is written only to close the audit log, after which maintenance treats the log as idle. */
function shouldSealDraft(draft: SealDraft, latestSeal: Seal | undefined): boolean {
  const closedThrough = getClosedPosition(draft, latestSeal);
  return (
    draft.finished.length > 0 ||
    (closedThrough === draft.scannedIds.at(-1) && closedThrough !== latestSeal?.header.closed)
  );
}

function getClosedPosition({ startedAt, scannedIds }: SealDraft, latestSeal: Seal | undefined): string {
  const [closedThrough = ""] = [
    toTimeIdPrefix(startedAt - LATE_ARRIVAL_WINDOW_MS),
    scannedIds.at(-1) ?? "",
  ].sort();
  return getGreaterId(closedThrough, latestSeal?.header.closed);
}

async function signDraft(
  { keyring }: AuditStore,
  workspace: string,
  latestSeal: Seal | undefined,
  draft: SealDraft,
): Promise<Seal> {
  const number = (latestSeal?.header.number ?? 0) + 1;
  const closedThrough = getClosedPosition(draft, latestSeal);
  const newestId = draft.scannedIds.at(-1) ?? "";
  const finishedRecords = draft.finished.sort(compareIds);
  const hash = createRecordsHash();
  const fingerprints = await mapInTimeSlices(finishedRecords, ({ record, item }) => {
    hashRecord(hash, record);
    return computeRecordFingerprint(item);
  });

  const body = {
    rows: await createColumnBatch(
      await mapInTimeSlices(finishedRecords, ({ record, shard }) => toIndexRow(record, shard, number)),
    ),
    fingerprints: Buffer.concat(fingerprints).toString("base64"),
    running: [...draft.running],
    recent: getGreaterId(closedThrough, draft.scannedIds.at(-RESCANNED_RECORD_COUNT)),
  };
  const header = await signStatement(keyring, {
    type: "toolgate-seal-1" as const,
    workspace,
    number,
    previous: latestSeal === undefined ? "" : computeStatementDigest(latestSeal.header),
    sealedAt: new Date(draft.startedAt).toISOString(),
    through: getGreaterId(
      draft.isScanComplete && newestId ? toTimeIdPrefix(getIdTimestamp(newestId) + 1) : newestId,
      latestSeal?.header.through,
    ),
    closed: closedThrough,
    count: body.rows.count,
    first: body.rows.first,
    last: body.rows.last,
    records: hash.digest("hex"),
    body: sha256(toCanonicalJson(body)),
  });
  return { header, body };
}

function getGreaterId(id: string, otherId = ""): string {
  return id > otherId ? id : otherId;
}
