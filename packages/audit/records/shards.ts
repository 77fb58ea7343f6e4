import { getNextSortKey } from "#storage/items.ts";
import type { Item, KeyRange, Table } from "#storage/table.ts";
import { type Keyring, openVault, type VaultOwner } from "#storage/vault.ts";
import { isObject } from "#util/json.ts";
import { yieldToEventLoop } from "#util/time-slicing.ts";
import { type AuditRecord, computeOriginMac, recordItems, SHARD_COUNT } from "./audit-record.ts";
import { type IdRange, RECORD_ID_PATTERN } from "./id-ranges.ts";
import { omitMalformedFields } from "./malformed-records.ts";
import { mergeSorted } from "./merge-sorted.ts";

const INITIAL_PAGE_SIZE = 16;
const MAX_PAGE_SIZE = 256;

/** For maintenance that rewrites or deletes many items. */
export const MAX_CONCURRENT_WRITES = 64;

export interface RecordLocator {
  id: string;
  shard: string;
}

export interface StoredRecord extends RecordLocator {
  item: Item;
}

/** Yields the items in `range` with their sort keys. `range.limit` is the first page size, which then doubles. */
export async function* scanPartition(
  table: Table,
  range: KeyRange,
): AsyncGenerator<{ id: string; item: Item }> {
  let { from, to } = range;

  for (let { limit } = range; ; limit = Math.min(2 * limit, MAX_PAGE_SIZE)) {
    if (from !== undefined && to !== undefined && from >= to) return;
    const items = await table.query({ ...range, from, to, limit });
    for (const item of items) yield { id: item.sort, item };
    if (items.length < limit) return;

    if (range.descending) to = items.at(-1)?.sort;
    else from = getNextSortKey(items.at(-1)?.sort);
    await yieldToEventLoop();
  }
}

/** Yields every stored record in `idRange`, sealed or not, in id order. */
export function scanShards(
  table: Table,
  workspace: string,
  { from, to }: IdRange,
  descending = false,
): AsyncGenerator<StoredRecord> {
  async function* scanShard(shard: string): AsyncGenerator<StoredRecord> {
    const range = {
      ...recordItems.getPartition(workspace, shard),
      from,
      to,
      descending,
      limit: INITIAL_PAGE_SIZE,
    };
    for await (const { id, item } of scanPartition(table, range)) yield { id, shard, item };
  }

  const shards = Array.from({ length: SHARD_COUNT }, (_, shard) => ({ values: scanShard(String(shard)) }));
  return mergeSorted(shards, descending);
}

export function toLocatorKey({ id, shard }: RecordLocator): string {
  return `${shard}#${id}`;
}

export async function getRecordItems(
  table: Table,
  workspace: string,
  locators: readonly RecordLocator[],
): Promise<(Item | undefined)[]> {
  if (locators.length === 0) return [];
  return table.get(locators.map(({ id, shard }) => recordItems.getKey(workspace, id, shard)));
}

/** Returns `undefined` for an item that is not a record, so that it cannot break readers. Verification reports it. */
export function parseRecordItem(item: Item | undefined): AuditRecord | undefined {
  if (item === undefined || !RECORD_ID_PATTERN.test(item.sort)) return undefined;
  try {
    const record = recordItems.parse(item);
    return isObject(record) && record.id === item.sort ? omitMalformedFields(record) : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Whether a gateway wrote a record with this id and shard. */
export async function hasValidOriginMac(
  keyring: Keyring,
  owner: VaultOwner,
  storedRecord: StoredRecord,
): Promise<boolean> {
  return (
    parseRecordItem(storedRecord.item)?.origin ===
    computeOriginMac(await openVault(keyring, owner), storedRecord)
  );
}
