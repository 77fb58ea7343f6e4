import { LRUCache } from "lru-cache";
import type { Item, Table } from "#storage/table.ts";
import { MINUTE } from "#util/size-limits.ts";
import { activityMarks, createMarkItem } from "./due-index.ts";

/** An instance writes records for this long after its mark without marking the workspace again. */
const MARK_PERIOD_MS = 5 * MINUTE;

/** The period, five minutes of skew between the clocks that run maintenance, and a minute for a slow write. */
const MARK_LIFETIME_MS = MARK_PERIOD_MS + 6 * MINUTE;

const MAX_MARKED_WORKSPACES = 50_000;

/**
 * Returns one instance's `Gateway.markActive`, which writes at most one mark per workspace and period.
 * Concurrent callers share the write, and after a failure the next caller repeats it.
 */
export function createActivityMarker(table: Table): (workspace: string) => Promise<unknown> {
  const marks = new LRUCache<string, { startedAt: number; write: Promise<unknown> }>({
    maxSize: MAX_MARKED_WORKSPACES,
    sizeCalculation: () => 1,
  });

  return (workspace) => {
    const now = Date.now();
    const mark = marks.get(workspace);
    // A clock that was set back must not extend the period.
    if (mark !== undefined && now >= mark.startedAt && now < mark.startedAt + MARK_PERIOD_MS)
      return mark.write;

    const write = table.put(createMarkItem(workspace)).catch((error: unknown) => {
      marks.delete(workspace);
      throw error;
    });
    marks.set(workspace, { startedAt: now, write });
    return write;
  };
}

/** Whether every record that `markItem` covers had been written by `time`. */
export function isMarkExpired(markItem: Item, time: number): boolean {
  const observedAt = activityMarks.parse(markItem)?.observedAt;
  return observedAt !== undefined && time >= observedAt + MARK_LIFETIME_MS;
}

/** Starts the lifetime of a mark that maintenance has read for the first time, unless it was written again. */
export async function observeMark(table: Table, markItem: Item, observedAt: number): Promise<void> {
  const mark = activityMarks.parse(markItem);
  if (mark !== undefined && mark.observedAt === undefined)
    await table.put(createMarkItem(mark.workspace, observedAt), markItem);
}
