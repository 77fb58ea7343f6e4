import { promisify } from "node:util";
import { deflate, inflateSync } from "node:zlib";
import { LRUCache } from "lru-cache";
import { setWithinBudget } from "#util/cache-size.ts";
import { createRandomId, createRevision } from "#util/ids.ts";
import { parseJson, stringifyJson } from "#util/json.ts";
import { mapInTimeSlices } from "#util/time-slicing.ts";
import { StoreError } from "./errors.ts";
import { type FormatUpgrade, getCurrentFormat, parseAndUpgrade } from "./formats.ts";
import { type ItemKey, MAX_VALUE_BYTES, type Partition, type Table } from "./table.ts";

const compress = promisify(deflate);

/** The heap that a parsed snapshot and the data memoized from it use, per character of its JSON. */
const HEAP_BYTES_PER_CHARACTER = 2;

/** `<random>.<chunk count>`. Never reused, so a cached snapshot is never stale. */
export type SnapshotId = string;

export type SnapshotCache<Value extends object> = LRUCache<SnapshotId, Value>;

/** One kind of immutable document of any size. Callers must not mutate the values that they read. */
export interface SnapshotKind<Value, Source extends Table> {
  write(table: Source, workspace: string, value: Value): Promise<SnapshotId>;
  read(table: Source, workspace: string, id: SnapshotId): Promise<Value>;
  /** Fetches all uncached snapshots in one batch. */
  readAll(
    table: Source,
    workspace: string,
    ids: readonly SnapshotId[],
    options?: ReadOptions,
  ): Promise<Value[]>;
}

export interface ReadOptions {
  /** `false` for a one-time scan, which would evict the snapshots that are in use. */
  populateCache?: boolean;
}

interface CompressedSnapshot {
  partition: string;
  format: number;
  chunks: Uint8Array[];
}

export function getSnapshotPartition(workspace: string): Partition {
  return { table: "config", partition: `${workspace}#snapshot` };
}

export function getSnapshotKeys(workspace: string, id: SnapshotId): ItemKey[] {
  const partition = getSnapshotPartition(workspace);
  return Array.from({ length: Number(id.split(".")[1]) }, (_, chunk) => ({
    ...partition,
    sort: `${id}#${chunk}`,
  }));
}

/** `maxBytes` limits the parsed snapshots that the cache holds, in estimated bytes of heap. */
export function createSnapshotCache<Value extends object>(maxBytes: number): SnapshotCache<Value> {
  return new LRUCache({ maxSize: maxBytes });
}

/** `getCache` selects this kind's cache from the table that is passed in. `upgrades` is as in `defineItemKind`. */
export function defineSnapshotKind<Value extends object, Source extends Table>(
  getCache: (table: Source) => SnapshotCache<Value>,
  upgrades: readonly FormatUpgrade[] = [],
): SnapshotKind<Value, Source> {
  function parseSnapshot(
    table: Source,
    id: SnapshotId,
    snapshot: CompressedSnapshot | undefined,
    { populateCache = true }: ReadOptions = {},
  ): Value {
    // Concurrent fetches of one snapshot share one object, and therefore all data that is memoized from it.
    const cachedValue = getCache(table).get(id);
    if (cachedValue !== undefined) return cachedValue;
    if (snapshot === undefined) throw new StoreError(`Snapshot "${id}" was not fetched.`);

    let text = "";
    const value: Value = parseAndUpgrade(snapshot, upgrades, () => {
      text = inflateSync(Buffer.concat(snapshot.chunks)).toString();
      return parseJson(text, Number.POSITIVE_INFINITY);
    });
    if (populateCache) setWithinBudget(getCache(table), id, value, HEAP_BYTES_PER_CHARACTER * text.length);
    return value;
  }

  async function readAll(
    table: Source,
    workspace: string,
    ids: readonly SnapshotId[],
    options?: ReadOptions,
  ): Promise<Value[]> {
    const cachedValues = ids.map((id) => getCache(table).get(id));
    if (cachedValues.every((value) => value !== undefined)) return cachedValues;

    const compressedSnapshots = await fetchSnapshots(
      table,
      workspace,
      ids.filter((_, index) => cachedValues[index] === undefined),
    );
    return mapInTimeSlices(
      ids,
      (id, index) => cachedValues[index] ?? parseSnapshot(table, id, compressedSnapshots.get(id), options),
    );
  }

  return {
    readAll,

    read: async (table, workspace, id) =>
      getCache(table).get(id) ??
      parseSnapshot(table, id, (await fetchSnapshots(table, workspace, [id])).get(id)),

    async write(table, workspace, value) {
      const text = stringifyJson(value);
      const bytes = await compress(text, { level: 3 });
      const id = `${createRandomId().slice(0, 20)}.${Math.ceil(bytes.length / MAX_VALUE_BYTES)}`;

      await table.putAll(
        getSnapshotKeys(workspace, id).map((key, chunk) => ({
          ...key,
          format: getCurrentFormat(upgrades),
          revision: createRevision(),
          value: bytes.subarray(chunk * MAX_VALUE_BYTES, (chunk + 1) * MAX_VALUE_BYTES),
        })),
      );
      return id;
    },
  };
}

/** Reads a snapshot of any kind as stored, bypassing the caches. Returns `undefined` if a chunk is missing. */
export async function readUntypedSnapshot(table: Table, workspace: string, id: SnapshotId): Promise<unknown> {
  const items = await table.get(getSnapshotKeys(workspace, id));
  if (!items.every((item) => item !== undefined)) return undefined;
  return JSON.parse(inflateSync(Buffer.concat(items.map(({ value }) => Buffer.from(value)))).toString());
}

async function fetchSnapshots(
  table: Table,
  workspace: string,
  ids: readonly SnapshotId[],
): Promise<Map<SnapshotId, CompressedSnapshot>> {
  const snapshots = [...new Set(ids)].map((id) => ({ id, keys: getSnapshotKeys(workspace, id) }));
  const items = await table.get(snapshots.flatMap(({ keys }) => keys));

  return new Map(
    snapshots.map(({ id, keys }) => {
      const chunkItems = items.splice(0, keys.length).filter((item) => item !== undefined);
      const [firstItem] = chunkItems;
      if (firstItem === undefined || chunkItems.length < keys.length) {
        throw new StoreError(`Snapshot "${id}" of workspace "${workspace}" is missing a chunk.`);
      }
      const chunks = chunkItems.map((item) => Buffer.from(item.value));
      return [id, { partition: firstItem.partition, format: firstItem.format, chunks }];
    }),
  );
}
