import { StoreError } from "#storage/errors.ts";
import { assertStorable, isValidKey } from "#storage/item-limits.ts";
import {
  type Item,
  type ItemKey,
  type KeyRange,
  type Partition,
  TABLE_NAMES,
  type Table,
  type WriteCondition,
  type WriteOptions,
} from "#storage/table.ts";
import { createGroupCommit } from "./group-commit.ts";
import { createReadCache } from "./read-cache.ts";
import { openSqliteFile, type StatementsByTable } from "./sqlite-file.ts";
import type { ItemRow } from "./sqlite-statements.ts";

const DELETE_BATCH_SIZE = 500;

/** SQLite sorts blobs after all text values. */
const AFTER_ALL_TEXT = Buffer.alloc(0);

export interface EmbeddedTable extends Table {
  /** Deletes expired items, like DynamoDB's TTL. */
  removeExpired(): Promise<void>;
  close(): Promise<void>;
}

/** Opens the embedded store: one SQLite file, which any number of processes may share. */
export function openSqliteTable(path: string): EmbeddedTable {
  const file = openSqliteFile(path);
  const commit = createGroupCommit(file.tryWriteTransaction);

  function getItem(key: ItemKey): Item | undefined {
    const row = isValidKey(key) ? file.tables[key.table].get.get(key.partition, key.sort) : undefined;
    // The connection has `returnArrays` set, which the types of node:sqlite do not reflect.
    return row && toItem(key, key.sort, row as unknown as ItemRow);
  }

  async function queryItems(range: KeyRange): Promise<Item[]> {
    const { partition, from = "", to = AFTER_ALL_TEXT, limit, keysOnly } = range;
    const statement = file.tables[range.table][range.descending ? "descending" : "ascending"];
    const rows = statement.all(partition, from, to, limit, keysOnly ? 1 : 0) as unknown as [
      string,
      ...ItemRow,
    ][];
    return rows.map(([sort, ...row]) => toItem(range, sort, row));
  }

  const cache = createReadCache(file.getDataVersion, (keys) =>
    file.runReadTransaction(() => keys.map(getItem)),
  );

  function commitWrite<Result>(
    keys: readonly ItemKey[] | "any",
    write: () => Result,
    options?: WriteOptions,
  ): Promise<Result> {
    return commit(() => {
      cache.invalidate(keys);
      return write();
    }, options);
  }

  return {
    get: (keys) => cache.get(keys).catch(throwReadError),

    async put(item, condition, options) {
      assertStorable(item);
      return commitWrite([item], () => putItem(file.tables, item, condition), options);
    },

    async putAll(items) {
      items.forEach(assertStorable);
      await commitWrite(items, () => items.map((item) => putItem(file.tables, item)));
    },

    delete: (key, condition) =>
      commitWrite([key], () => {
        const statement = file.tables[key.table].delete;
        const wasDeleted =
          isValidKey(key) && statement.run(key.partition, key.sort, condition?.revision ?? null).changes > 0;
        return wasDeleted || condition === undefined;
      }),

    add: (key, { amount, ceiling = Number.POSITIVE_INFINITY, expiresAt }) =>
      commitWrite(
        [key],
        () => file.tables[key.table].add.run(key.partition, key.sort, amount, ceiling, expiresAt).changes > 0,
      ),

    query: (range) => queryItems(range).catch(throwReadError),

    erase: (table, prefix) =>
      commitWrite("any", () =>
        file.tables[table].erase.run(prefix, DELETE_BATCH_SIZE).changes > 0 ? "more" : undefined,
      ),

    async removeExpired() {
      for (const table of TABLE_NAMES) {
        const deleteExpiredBatch = (): boolean =>
          file.tables[table].expire.run(Date.now(), DELETE_BATCH_SIZE).changes > 0;
        while (await commitWrite("any", deleteExpiredBatch));
      }
    },

    async close() {
      // Waits for pending writes. A failed write has already rejected its own promise.
      await commit(() => undefined).catch(() => {});
      await file.close();
    },
  };
}

function throwReadError(cause: unknown): never {
  throw new StoreError(`The embedded store could not be read: ${cause}`, { cause });
}

function putItem(tables: StatementsByTable, item: Item, condition?: WriteCondition): boolean {
  const statements = tables[item.table];
  const parameters = [
    item.partition,
    item.sort,
    item.format,
    item.revision,
    item.value,
    item.expiresAt ?? null,
  ];

  if (condition === undefined) return statements.put.run(...parameters).changes > 0;
  if (condition === "absent") return statements.create.run(...parameters).changes > 0;
  return statements.replace.run(...parameters, condition.revision).changes > 0;
}

function toItem(
  { table, partition }: Partition,
  sort: string,
  [format, revision, value, expiresAt]: ItemRow,
): Item {
  return { table, partition, sort, format, revision, value, expiresAt: expiresAt ?? undefined };
}
