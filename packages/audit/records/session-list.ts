import { defineItemKind, type Page } from "#storage/items.ts";
import type { Item, Partition, Table } from "#storage/table.ts";
import { toTimeIdPrefix } from "#util/ids.ts";
import { SHARD_COUNT } from "./audit-record.ts";
import type { IdRange } from "./id-ranges.ts";
import { mergeSorted } from "./merge-sorted.ts";
import { type Session, sessionIndex } from "./session-items.ts";
import { scanPartition } from "./shards.ts";

/** The ids of all of a workspace's sessions, by shard, with the sort keys of `sessionIndex`. */
const sessionShards = defineItemKind<string>("audit", "session-shard");

interface SessionListQuery extends IdRange {
  /** Without it, the sessions of all principals. */
  principal?: string;
  descending?: boolean;
  limit: number;
}

/** Returns the entries that list `session`: one among its workspace's sessions, and one among its principal's. */
export function createSessionListItems(workspace: string, { id, principal, createdAt }: Session): Item[] {
  const sortKey = toTimeIdPrefix(Date.parse(createdAt)) + id;
  // The id ends in a hash or in random bytes, and every writer of a derived id must choose the same shard.
  const shard = String(Number.parseInt(id.slice(-4), 16) % SHARD_COUNT);
  return [
    sessionShards.createItem(sessionShards.getKey(workspace, sortKey, shard), id),
    sessionIndex.createItem(sessionIndex.getKey(workspace, sortKey, principal), id),
  ];
}

/** Returns a page of session ids in order of creation, each with its stored entry. */
export async function listSessionEntries(
  table: Table,
  workspace: string,
  { principal, descending = false, limit, ...idRange }: SessionListQuery,
): Promise<Page<{ sessionId: string; item: Item }>> {
  const partitions = listPartitions(workspace, principal);
  const pageSize = Math.ceil((limit + 1) / Math.sqrt(partitions.length));
  const sources = partitions.map((partition) => ({
    values: scanPartition(table, { ...partition, ...idRange, descending, limit: pageSize }),
  }));

  const items: { sessionId: string; item: Item }[] = [];
  for await (const { id: sortKey, item } of mergeSorted(sources, descending)) {
    const previousSortKey = items.at(-1)?.item.sort;
    // During an upgrade, both releases can list the same derived id.
    if (sortKey === previousSortKey) continue;
    if (items.length === limit) return { items, nextCursor: previousSortKey };
    items.push({ sessionId: sessionIndex.parse(item) ?? "", item });
  }
  return { items };
}

function listPartitions(workspace: string, principal: string | undefined): Partition[] {
  if (principal !== undefined) return [sessionIndex.getPartition(workspace, principal)];

  const shards = Array.from({ length: SHARD_COUNT }, (_, shard) =>
    sessionShards.getPartition(workspace, String(shard)),
  );
  return [sessionIndex.getPartition(workspace), ...shards];
}
