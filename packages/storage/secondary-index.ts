import { sha256 } from "#util/ids.ts";
import { HOUR } from "#util/size-limits.ts";
import { StoreError } from "./errors.ts";
import { getNextSortKey, type ItemKind } from "./items.ts";
import type { Item, ItemKey, Table } from "./table.ts";

const PAGE_SIZE = 500;
/** Most lookups for one match need only the first entry. */
const FIRST_PAGE_SIZE = 4;

/** Longer than a deployment, during which instances of a release without the index still write items. */
const BACKFILL_REPEAT_DELAY_MS = HOUR;

/**
 * An entry's sort key is that of its item, and its group is a term's SHA-256. The one item without a group is the
 * backfill's checkpoint.
 */
export interface IndexItem {
  /** Set while a backfill is incomplete: the last sort key that it indexed. */
  cursor?: string;
  /** Set from the end of the first backfill to the end of the second, in milliseconds since the epoch. */
  repeatAt?: number;
}

interface IndexDefinition<Value> {
  kind: ItemKind<Value>;
  entries: ItemKind<IndexItem>;
  getSortKey(value: Value): string;
  getTerms(value: Value): readonly string[];
}

interface IndexReader<Value> {
  findAll(term: string): Promise<Value[]>;
  /** Stops reading at the first match. */
  hasMatch(term: string, predicate?: (value: Value) => boolean): Promise<boolean>;
}

/**
 * Finds the items of one kind by term. Without transactions, an entry is written before its item and deleted after it,
 * and a reader checks each entry against its item. A failure can therefore leave a stale entry, but never hide an item.
 */
export interface SecondaryIndex<Value> {
  /** `ItemKind.update`, with the index kept up to date. Every write of the kind must use it. */
  update<Next extends Value | undefined>(
    table: Table,
    workspace: string,
    sort: string,
    applyUpdate: (current: Value | undefined) => Next | Promise<Next>,
  ): Promise<Next>;
  /** Backfills the index first if the workspace is older than it. An interrupted backfill is resumed. */
  openReader(table: Table, workspace: string): Promise<IndexReader<Value>>;
  /** Marks the index of a workspace that is being created as complete. */
  initialize(table: Table, workspace: string): Promise<void>;
}

export function defineSecondaryIndex<Value>({
  kind,
  entries,
  getSortKey,
  getTerms,
}: IndexDefinition<Value>): SecondaryIndex<Value> {
  const getCheckpointKey = (workspace: string): ItemKey => entries.getKey(workspace, "backfill");
  const getEntryKeys = (workspace: string, sort: string, terms: Iterable<string>): ItemKey[] =>
    Array.from(terms, (term) => entries.getKey(workspace, sort, sha256(term)));
  const getTermSet = (value: Value | undefined): Set<string> =>
    new Set(value === undefined ? [] : getTerms(value));

  async function putEntries(table: Table, keys: readonly ItemKey[]): Promise<void> {
    if (keys.length > 0) await table.putAll(keys.map((key) => entries.createItem(key, {})));
  }

  async function saveCheckpoint(table: Table, workspace: string, checkpoint: IndexItem): Promise<void> {
    await table.put(entries.createItem(getCheckpointKey(workspace), checkpoint));
  }

  async function runBackfill(
    table: Table,
    workspace: string,
    { cursor, repeatAt }: IndexItem,
  ): Promise<void> {
    do {
      const range = { ...kind.getPartition(workspace), from: getNextSortKey(cursor), limit: PAGE_SIZE };
      const page = await kind.list(table, range);
      await putEntries(
        table,
        page.items.flatMap((value) => getEntryKeys(workspace, getSortKey(value), getTermSet(value))),
      );
      cursor = page.nextCursor;
      if (cursor !== undefined) await saveCheckpoint(table, workspace, { cursor, repeatAt });
    } while (cursor !== undefined);

    const isFirstBackfill = repeatAt === undefined;
    await saveCheckpoint(
      table,
      workspace,
      isFirstBackfill ? { repeatAt: Date.now() + BACKFILL_REPEAT_DELAY_MS } : {},
    );
  }

  async function* readPages(
    table: Table,
    workspace: string,
    term: string,
    firstLimit: number,
  ): AsyncGenerator<Value[]> {
    const partition = entries.getPartition(workspace, sha256(term));

    for (let limit = firstLimit, from: string | undefined; ; limit = PAGE_SIZE) {
      const page = await table.query({ ...partition, from, limit, keysOnly: true });
      const items = await table.get(page.map(({ sort }) => kind.getKey(workspace, sort)));
      yield items.map(kind.parse).filter((value): value is Value => getTermSet(value).has(term));

      if (page.length < limit) return;
      from = getNextSortKey(page.at(-1)?.sort);
    }
  }

  return {
    async update(table, workspace, sort, applyUpdate) {
      let removedEntries: (Item | undefined)[] = [];

      const result = await kind.update(table, kind.getKey(workspace, sort), async (current) => {
        const next = await applyUpdate(current);
        const [currentTerms, nextTerms] = [getTermSet(current), getTermSet(next)];
        const removedKeys = getEntryKeys(workspace, sort, currentTerms.difference(nextTerms));

        await putEntries(table, getEntryKeys(workspace, sort, nextTerms.difference(currentTerms)));
        // Read before the write, so that an entry that a later update adds again has another revision.
        removedEntries = removedKeys.length > 0 ? await table.get(removedKeys) : [];
        return next;
      });

      await deleteStaleEntries(
        table,
        removedEntries.filter((entry) => entry !== undefined),
      );
      return result;
    },

    async openReader(table, workspace) {
      const checkpoint = await entries.get(table, getCheckpointKey(workspace));
      const isRepeatDue = checkpoint?.repeatAt !== undefined && checkpoint.repeatAt <= Date.now();
      if (checkpoint === undefined || checkpoint.cursor !== undefined || isRepeatDue)
        await runBackfill(table, workspace, checkpoint ?? {});

      return {
        findAll: async (term) => (await Array.fromAsync(readPages(table, workspace, term, PAGE_SIZE))).flat(),

        async hasMatch(term, predicate = () => true) {
          for await (const values of readPages(table, workspace, term, FIRST_PAGE_SIZE))
            if (values.some(predicate)) return true;
          return false;
        },
      };
    },

    initialize: (table, workspace) => saveCheckpoint(table, workspace, {}),
  };
}

/** The item is already written, so a store failure here must not fail the update. */
async function deleteStaleEntries(table: Table, staleEntries: readonly Item[]): Promise<void> {
  try {
    await Promise.all(staleEntries.map((entry) => table.delete(entry, entry)));
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
  }
}
