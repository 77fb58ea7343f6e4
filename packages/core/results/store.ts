import type { RunningRecord } from "#audit/records/audit-record.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { InputResponse } from "#core/ports/upstream.ts";
import { defineItemKind } from "#storage/items.ts";
import type { ItemKey, Table } from "#storage/table.ts";
import { type Encrypted, openVault } from "#storage/vault.ts";
import type { JsonObject } from "#util/json.ts";
import { type ChunkEnds, deleteChunks, type ResultHandle } from "./chunks.ts";
import { getExpiryTime, getResultIdPrefix, RESULT_LIFETIME_MS } from "./result-ids.ts";

const CLEANUP_PAGE_SIZE = 100;

/** What a call returned, or the error that it threw. The value itself is in the `outcome` chunks. */
export interface StoredOutcome {
  type: "result" | "tool-error" | "rpc-error" | "refusal";
  chunkEnds: ChunkEnds;
}

/** The state of a background call or of a truncated result. */
export interface StoredResult {
  /** The `incarnation` of the principal that made the call. */
  owner: string;
  /** The tool's full name. */
  tool: string;
  /** The `generation` of the tool's server. */
  generation: string;
  /** The session under which the call is audited. */
  sessionId: string;
  /** `unstarted` and `lost` mean that the lease expired while the call was `queued` or `running`. */
  status: "queued" | "running" | "finished" | "unstarted" | "lost";
  updatedAt: number;
  /** Present while the call is `queued` or `running`. */
  execution?: {
    /** Milliseconds since the epoch. The executor renews it while it runs the call. */
    leaseUntil: number;
    callChunkEnds: ChunkEnds;
    record: Encrypted<RunningRecord>;
    /** The params of the server's latest progress notification. */
    progress?: Encrypted<JsonObject>;
    /** The server's latest elicitation or sampling request. */
    input?: Encrypted<StoredInput>;
    /** The tool has already started as a task on its server, and the executor only polls it. */
    hasUpstreamTask?: boolean;
  };
  isCancelRequested?: true;
  /** Present once the call is `finished`. */
  outcome?: StoredOutcome;
}

export interface StoredInput {
  key: string;
  request: { method: string; params: JsonObject };
  response?: InputResponse;
}

type EncryptedField = "record" | "progress" | "input";

const resultItems = defineItemKind<StoredResult>("state", "result");

export async function openResult(
  { table, keyring }: Gateway,
  workspace: Workspace,
  id: string,
): Promise<ResultHandle> {
  return { table, vault: await openVault(keyring, workspace), workspace: workspace.id, id };
}

export function findResult(handle: ResultHandle): Promise<StoredResult | undefined> {
  return resultItems.get(handle.table, getResultKey(handle));
}

export async function saveResult(handle: ResultHandle, result: StoredResult): Promise<void> {
  await handle.table.put(resultItems.createItem(getResultKey(handle), result, getExpiryTime(handle.id)));
}

/**
 * Applies the changes that `getChanges` returns with one conditional write, or writes nothing if it returns
 * `undefined`. `isChanged` tells concurrent callers which of them made a transition.
 */
export async function updateResult(
  handle: ResultHandle,
  getChanges: (current: StoredResult) => Partial<StoredResult> | undefined,
): Promise<{ result: StoredResult | undefined; isChanged: boolean }> {
  let isChanged = false;
  const result = await resultItems.update(
    handle.table,
    getResultKey(handle),
    (current) => {
      const changes = current && getChanges(current);
      isChanged = changes !== undefined;
      return current && changes ? { ...current, ...changes, updatedAt: Date.now() } : current;
    },
    () => getExpiryTime(handle.id),
  );
  return { result, isChanged };
}

export function encryptField<Value>(
  { vault, id }: ResultHandle,
  field: EncryptedField,
  value: Value,
): Encrypted<Value> {
  return vault.encrypt(`${id} ${field}`, value);
}

export function decryptField<Value>(
  { vault, id }: ResultHandle,
  field: EncryptedField,
  text: Encrypted<Value>,
): Value {
  return vault.decrypt(`${id} ${field}`, text);
}

/** The `result` item is deleted last, so that maintenance finds the chunks of an interrupted deletion. */
export async function deleteResult(handle: Omit<ResultHandle, "vault">): Promise<void> {
  await deleteChunks(handle);
  await handle.table.delete(getResultKey(handle));
}

/** DynamoDB deletes expired items days late, and a result must not remain that long. */
export async function deleteExpiredResults(table: Table, workspace: string, deadline: number): Promise<void> {
  const to = getResultIdPrefix(Date.now() - RESULT_LIFETIME_MS);
  const range = { ...resultItems.getPartition(workspace), to, limit: CLEANUP_PAGE_SIZE, keysOnly: true };

  while (Date.now() < deadline) {
    const items = await table.query(range);
    await Promise.all(items.map(({ sort: id }) => deleteResult({ table, workspace, id })));
    if (items.length < CLEANUP_PAGE_SIZE) return;
  }
}

export async function findNextResultExpiry(table: Table, workspace: string): Promise<number | undefined> {
  const [oldestItem] = await table.query({
    ...resultItems.getPartition(workspace),
    limit: 1,
    keysOnly: true,
  });
  return oldestItem && getExpiryTime(oldestItem.sort);
}

function getResultKey({ workspace, id }: Omit<ResultHandle, "vault">): ItemKey {
  return resultItems.getKey(workspace, id);
}
