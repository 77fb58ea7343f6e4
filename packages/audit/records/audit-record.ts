import { randomInt } from "node:crypto";
import { retryOnConflict } from "#storage/conflicts.ts";
import { StoreError } from "#storage/errors.ts";
import { defineItemKind } from "#storage/items.ts";
import type { Item, Table } from "#storage/table.ts";
import { type Keyring, openVault, type Vault, type VaultOwner } from "#storage/vault.ts";
import type { FieldChange } from "#util/field-changes.ts";
import { createTimeId } from "#util/ids.ts";
import type { JsonObject } from "#util/json.ts";
import type { ToolCallErrorCode } from "./error-codes.ts";

export const RECORD_KINDS = ["search", "describe", "call", "prompt", "resource", "code", "admin"] as const;
export type RecordKind = (typeof RECORD_KINDS)[number];

export type AuditOutcome = "ok" | "tool_error" | "cancelled" | "running" | "unknown" | ToolCallErrorCode;

/** Who did what and why. It never contains a tool's result. */
export interface AuditRecord {
  id: string;
  time: string;
  principal: string;
  keyId?: string;
  subject?: string;
  client?: string;
  sessionId?: string;
  /** The W3C trace id of the request. */
  traceId?: string;
  objective?: string;
  /** `unknown` only in a record that is `altered`. */
  kind: RecordKind | "unknown";
  server?: string;
  tool?: string;
  query?: string;
  found?: string[];
  rationale?: string;
  /** Only those that the tool's `recordArguments` names. */
  arguments?: JsonObject;
  outcome: AuditOutcome;
  policy?: string;
  approver?: string;
  /** The number of guardrail matches, by detector. */
  findings?: Record<string, number>;
  durationMs?: number;
  /** For `rate_limited` refusals that share this record: their number. */
  count?: number;
  action?: string;
  target?: string;
  changes?: FieldChange[];
  /** For a redaction: the admin's justification. */
  reason?: string;
  /** The id of the redaction that removed text from this record. */
  redacted?: string;
  /** Set by readers: why the stored record cannot be trusted. */
  altered?: string;
  /** The tool exists but is hidden from the caller, who received `unknown_tool`. */
  hidden?: true;
  /** For a hidden tool: the name that the caller requested, if it differs from the full name. */
  asked?: string;
  /** For a search or describe: the size of the definitions that it returned. */
  bytes?: number;
  /** For a search: it opened its session. Full mode would have listed every definition at that point. */
  opened?: true;
  /**
   * For a running call: the time, in milliseconds since the epoch, after which no outcome will be written.
   */
  deadline?: number;
  /** A MAC that proves that a gateway wrote the record. See `computeOriginMac`. */
  origin?: string;
}

/** The fields of a record that are known before its outcome. */
export type AuditFields = Omit<AuditRecord, "id" | "time" | "outcome" | "durationMs" | "deadline" | "origin">;

/** The dependencies for writing, sealing and verifying audit records. */
export interface AuditStore {
  table: Table;
  keyring: Keyring;
}

/** A stored record that has no outcome yet. */
export interface RunningRecord {
  record: AuditRecord;
  item: Item;
  startedAt: number;
}

/** Spreads a workspace's writes over DynamoDB partitions. */
export const SHARD_COUNT = 16;

const ORIGIN_LENGTH = 20;

/** The fields that hold what an agent wrote, which a redaction removes. */
const FREE_TEXT_FIELDS = ["objective", "query", "rationale", "arguments"];

export const recordItems = defineItemKind<AuditRecord>("audit", "record");

export interface AuditWriter extends AuditStore {
  /** Returns the shard of the next record. */
  pickAuditShard(): string;
  /** Resolves once maintenance is certain to run after a record that is written now. */
  markActive(workspace: string): Promise<unknown>;
}

export function pickRandomShard(): string {
  return String(randomInt(SHARD_COUNT));
}

/** Records an operation that has already finished. */
export async function writeRecord(
  store: AuditWriter,
  workspace: VaultOwner,
  auditFields: AuditFields,
  outcome: AuditOutcome,
  startedAt: number,
): Promise<void> {
  await insertRecord(store, workspace, auditFields, { outcome, durationMs: Date.now() - startedAt });
}

/** Records an operation as `running`. The operation must not start until the returned promise resolves. */
export function openRecord(
  store: AuditWriter,
  workspace: VaultOwner,
  auditFields: AuditFields,
  deadline: number,
): Promise<RunningRecord> {
  return insertRecord(store, workspace, auditFields, { outcome: "running", deadline });
}

/** Postpones the time at which maintenance closes a running record as `unknown`. */
export async function extendRecord(
  table: Table,
  { record, item, startedAt }: RunningRecord,
  deadline: number,
): Promise<RunningRecord> {
  return retryOnConflict(async () => {
    // Read again, because a redaction may have rewritten the record.
    const [currentItem] = await table.get([item]);
    const currentRecord = recordItems.parse(currentItem);
    if (currentRecord?.outcome !== "running")
      throw new StoreError(`Audit record "${record.id}" is already closed.`);

    const extendedRecord = { ...currentRecord, deadline };
    const extendedItem = recordItems.createItem(item, extendedRecord);
    return (await table.put(extendedItem, currentItem))
      ? { record: extendedRecord, item: extendedItem, startedAt }
      : undefined;
  });
}

/**
 * Sets the outcome of a running record. Does nothing if maintenance has already closed the record. If a power failure
 * undoes the write, the record remains and is closed as `unknown`.
 */
export async function closeRecord(
  table: Table,
  { record, item, startedAt }: RunningRecord,
  finalFields: Partial<AuditFields> & { outcome: AuditOutcome },
): Promise<void> {
  const finishedRecord = {
    ...record,
    ...(record.redacted ? omitFreeText(finalFields) : finalFields),
    durationMs: Date.now() - startedAt,
    deadline: undefined,
  };
  if (await table.put(recordItems.createItem(item, finishedRecord), item, { deferFlush: true })) return;

  // A redaction may have rewritten the running record. The text that it removed must not return.
  const { durationMs } = finishedRecord;
  await recordItems.update(table, item, (current) =>
    current?.outcome === "running" && current.redacted !== undefined
      ? { ...current, ...omitFreeText(finalFields), durationMs, deadline: undefined }
      : current,
  );
}

export function omitFreeText<Fields extends Partial<AuditRecord>>(fields: Fields): Fields {
  const keptFields = { ...fields };
  for (const name of FREE_TEXT_FIELDS) Reflect.deleteProperty(keptFields, name);
  return keptFields;
}

/** Only a gateway can compute this MAC, so it distinguishes a late record from a forged one. */
export function computeOriginMac(vault: Vault, { id, shard }: { id: string; shard: string }): string {
  return vault.computeFastMac(`${shard} ${id}`).slice(0, ORIGIN_LENGTH);
}

async function insertRecord(
  { table, keyring, pickAuditShard, markActive }: AuditWriter,
  workspace: VaultOwner,
  auditFields: AuditFields,
  state: Pick<AuditRecord, "outcome" | "durationMs" | "deadline">,
): Promise<RunningRecord> {
  const vault = await openVault(keyring, workspace);
  // Before the record, so that a kill between the two writes cannot leave a record that nothing seals.
  await markActive(workspace.id);
  const shard = pickAuditShard();
  const startedAt = Date.now();
  const id = createTimeId(startedAt);
  const origin = computeOriginMac(vault, { id, shard });
  const record = { id, time: new Date(startedAt).toISOString(), origin, ...auditFields, ...state };
  const item = recordItems.createItem(recordItems.getKey(workspace.id, id, shard), record);

  if (!(await table.put(item, "absent"))) throw new StoreError(`Audit record "${id}" already exists.`);
  return { record, item, startedAt };
}
