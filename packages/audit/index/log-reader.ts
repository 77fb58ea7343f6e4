import { readSeals, type Seal } from "#audit/integrity/seals.ts";
import type { AuditRecord } from "#audit/records/audit-record.ts";
import {
  compareIds,
  containsId,
  getRangeAfterCursor,
  type IdBounds,
  type IdRange,
  overlapsBounds,
} from "#audit/records/id-ranges.ts";
import { type MergeSource, mergeSorted } from "#audit/records/merge-sorted.ts";
import { getRecordItems, parseRecordItem, type RecordLocator, scanShards } from "#audit/records/shards.ts";
import {
  getRetentionKey,
  parseRetentionItem,
  type RetentionCheckpoint,
} from "#audit/retention/checkpoint.ts";
import { getNextSortKey } from "#storage/items.ts";
import type { Item, Table } from "#storage/table.ts";
import { yieldToEventLoop } from "#util/time-slicing.ts";
import { mayMatch } from "./bloom-filter.ts";
import {
  type ColumnBatch,
  type ColumnFilter,
  createCellReader,
  createIdReader,
  decodeColumn,
  getFilterColumns,
  type IndexColumn,
  selectRows,
} from "./column-batch.ts";
import {
  getChildAddresses,
  getRootAddresses,
  type NodeAddress,
  parseIndexProgress,
  progressDocuments,
  readBlock,
  readSummaries,
} from "./tree.ts";

/** A workspace's audit log as of one seal. Each record appears once, even while maintenance runs. */
export interface AuditLogSnapshot {
  table: Table;
  workspace: string;
  progress: Awaited<ReturnType<typeof parseIndexProgress>>;
  unindexedSeals: Seal[];
  latestSeal?: Seal;
  retention?: RetentionCheckpoint;
  /** How many unsealed records have been scanned through this snapshot. */
  unsealedReadCount: number;
}

interface SealedEntry extends RecordLocator {
  type: "sealed";
  seal: number;
}

export interface UnsealedEntry extends RecordLocator {
  type: "unsealed";
  record: AuditRecord;
}

/** Reports only the scan position, so that a reader can stop in a long range with no match. */
interface ScanProgress {
  type: "progress";
  id: string;
}

export type RecordEntry = SealedEntry | UnsealedEntry;
export type AuditLogEntry = RecordEntry | ScanProgress;

export interface ScanOptions {
  idRange: IdRange;
  columnFilter: ColumnFilter;
  descending: boolean;
}

export async function openAuditLog(table: Table, workspace: string): Promise<AuditLogSnapshot> {
  const [progressItem, retentionItem] = await table.get([
    progressDocuments.getKey(workspace, 0),
    getRetentionKey(workspace),
  ]);
  const progress = await parseIndexProgress(table, workspace, progressItem);
  const retention = (await parseRetentionItem(retentionItem))?.checkpoint;
  const newestSeals: Seal[] = [];
  for await (const seal of readSeals(table, workspace, progress.seal)) newestSeals.push(seal);

  const unindexedSeals = newestSeals.filter(({ header }) => header.number > progress.seal);
  return {
    table,
    workspace,
    progress,
    retention,
    unindexedSeals,
    latestSeal: newestSeals.at(-1),
    unsealedReadCount: 0,
  };
}

/** Returns the sealed rows that are not in an index block yet. */
export function getPendingBatches({ progress, unindexedSeals }: AuditLogSnapshot): ColumnBatch[] {
  return [progress.rest ?? [], unindexedSeals.map(({ body }) => body.rows)].flat();
}

/**
 * Yields matching sealed records, all unsealed records in the range, and `ScanProgress`, in id order. Omits
 * expired records, whose rows remain in the index for usage totals.
 */
export async function* scanEntries(
  auditLog: AuditLogSnapshot,
  options: ScanOptions,
): AsyncGenerator<AuditLogEntry> {
  const { seal: expiredSeal = 0, from: retainedFrom = "" } = auditLog.retention ?? {};
  const { idRange: requestedRange, descending } = options;
  const idRange =
    retainedFrom > (requestedRange.from ?? "") ? { ...requestedRange, from: retainedFrom } : requestedRange;
  const sources = [
    { values: scanSealedEntries(auditLog, { ...options, idRange }) },
    { values: scanUnsealedEntries(auditLog, idRange, descending) },
  ];

  for await (const entry of mergeSorted<AuditLogEntry>(sources, descending))
    if (entry.type !== "sealed" || entry.seal > expiredSeal) yield entry;
}

/** Returns the record with this `id`, and its item and the number of its seal if it is sealed. */
export async function findRecordEntry(
  auditLog: AuditLogSnapshot,
  id: string,
): Promise<{ record: AuditRecord; seal?: number; item?: Item } | undefined> {
  const idRange = { from: id, to: getNextSortKey(id) };

  for await (const entry of scanEntries(auditLog, { idRange, columnFilter: {}, descending: false })) {
    if (entry.type === "unsealed") return { record: entry.record };
    if (entry.type === "progress") continue;

    const [item] = await getRecordItems(auditLog.table, auditLog.workspace, [entry]);
    const record = parseRecordItem(item);
    return record && { record, seal: entry.seal, item };
  }
  return undefined;
}

function scanSealedEntries(
  auditLog: AuditLogSnapshot,
  options: ScanOptions,
): AsyncGenerator<SealedEntry | ScanProgress> {
  const { table, workspace } = auditLog;
  const { idRange, columnFilter, descending } = options;

  const createMergeSources = <Part extends IdBounds>(
    parts: readonly Part[],
    scanPart: (part: Part) => AsyncGenerator<SealedEntry | ScanProgress>,
  ): MergeSource<SealedEntry | ScanProgress>[] =>
    parts
      .filter((part) => overlapsBounds(idRange, part))
      .map((part) => ({ start: descending ? part.last : part.first, values: scanPart(part) }));

  function* yieldProgress({ first, last }: IdBounds): Generator<ScanProgress> {
    const id = descending ? first : last;
    if (containsId(idRange, id)) yield { type: "progress", id };
  }

  async function* scanBatch(
    loadColumns: (columns: (IndexColumn | "id")[]) => ColumnBatch | Promise<ColumnBatch>,
  ): AsyncGenerator<SealedEntry | ScanProgress> {
    await yieldToEventLoop();
    const filterColumns = await loadColumns(getFilterColumns(columnFilter));
    const rowIndexes = selectRows(filterColumns, columnFilter);
    if (rowIndexes.length === 0) return yield* yieldProgress(filterColumns);

    const batch = await loadColumns(["id", "shard", "seal"]);
    const [getId, getShard, getSealNumber] = [
      createIdReader(batch),
      createCellReader(decodeColumn(batch, "shard")),
      createCellReader(decodeColumn(batch, "seal")),
    ];
    for (const rowIndex of descending ? rowIndexes.reverse() : rowIndexes) {
      const id = getId(rowIndex);
      if (containsId(idRange, id))
        yield { type: "sealed", id, shard: getShard(rowIndex), seal: Number(getSealNumber(rowIndex)) };
    }
  }

  async function* scanNodes(
    nodes: NodeAddress[],
    extraBatches: ColumnBatch[] = [],
  ): AsyncGenerator<SealedEntry | ScanProgress> {
    const treeSources = createMergeSources(
      await readSummaries(table, workspace, nodes),
      async function* (node) {
        if (!mayMatch(node.sieve, columnFilter)) yield* yieldProgress(node);
        else if (node.level > 0) yield* scanNodes(getChildAddresses(node));
        else yield* scanBatch((columns) => readBlock(table, workspace, node, columns));
      },
    );
    yield* mergeSorted(
      [...treeSources, ...createMergeSources(extraBatches, (batch) => scanBatch(() => batch))],
      descending,
    );
  }

  return scanNodes(getRootAddresses(auditLog.progress.blocks), getPendingBatches(auditLog));
}

/** Yields the records after the latest seal, those running at its creation, and recent late arrivals. */
export async function* scanUnsealedEntries(
  auditLog: AuditLogSnapshot,
  idRange: IdRange,
  descending = false,
): AsyncGenerator<UnsealedEntry> {
  const { table, workspace, latestSeal } = auditLog;
  const rescanAfterId = latestSeal?.body.recent ?? "";
  const tailRange = getRangeAfterCursor(idRange, rescanAfterId, false);

  async function* readRunningRecords(): AsyncGenerator<UnsealedEntry> {
    const locators = (latestSeal?.body.running ?? []).filter(
      ({ id }) => id <= rescanAfterId && containsId(idRange, id),
    );
    locators.sort((left, right) => (descending ? -1 : 1) * compareIds(left, right));
    const items = await getRecordItems(table, workspace, locators);

    for (const [index, locator] of locators.entries()) {
      const record = parseRecordItem(items[index]);
      if (record !== undefined) yield { type: "unsealed", ...locator, record };
    }
  }

  async function* scanTail(): AsyncGenerator<UnsealedEntry> {
    const findSealNumber = createSealNumberLookup(() => auditLog, tailRange, descending);
    for await (const { id, shard, item } of scanShards(table, workspace, tailRange, descending)) {
      if (id <= (latestSeal?.header.through ?? "") && (await findSealNumber(id))) continue;
      auditLog.unsealedReadCount += 1;
      const record = parseRecordItem(item);
      if (record !== undefined) yield { type: "unsealed", id, shard, record };
    }
  }

  yield* mergeSorted([{ values: readRunningRecords() }, { values: scanTail() }], descending);
}

/** Returns a lazy lookup of seal numbers. Call it with ids of `idRange` in scan order. */
export function createSealNumberLookup(
  getAuditLog: () => AuditLogSnapshot | Promise<AuditLogSnapshot>,
  idRange: IdRange,
  descending = false,
): (id: string) => Promise<number | undefined> {
  let entries: AsyncGenerator<SealedEntry | ScanProgress> | undefined;
  let current: IteratorResult<SealedEntry | ScanProgress> | undefined;

  return async (id) => {
    entries ??= scanSealedEntries(await getAuditLog(), { idRange, columnFilter: {}, descending });
    current ??= await entries.next();
    while (!current.done && current.value.id !== id && current.value.id < id !== descending) {
      current = await entries.next();
    }
    return !current.done && current.value.id === id && current.value.type === "sealed"
      ? current.value.seal
      : undefined;
  };
}
