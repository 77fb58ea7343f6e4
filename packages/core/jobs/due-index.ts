import { DEPLOYMENT_SCOPE, defineItemKind, type ItemKind } from "#storage/items.ts";
import { listAllItems } from "#storage/list-all.ts";
import type { Item, ItemKey, Table } from "#storage/table.ts";
import { sha256, toTimeIdPrefix } from "#util/ids.ts";
import { DAY } from "#util/size-limits.ts";

/** A due time that has passed on every clock, so the next `schedule` job enqueues the workspace. */
export const DUE_NOW = 0;

/** Every instance writes marks, but only maintenance writes entries. */
const MARK_SHARD_COUNT = 16;
const ENTRY_SHARD_COUNT = 4;

/** Makes a workspace due at every `schedule` job, because an instance may be writing records to it. */
export interface ActivityMark {
  workspace: string;
  /** When maintenance first read this mark. Its writer's clock is not used, so that skew cannot expire it early. */
  observedAt?: number;
}

/** Makes a workspace due at every `schedule` job from `dueAt` on, until maintenance deletes the entry. */
interface DueEntry {
  workspace: string;
  dueAt: number;
}

export const activityMarks = defineItemKind<ActivityMark>("state", "activity");

/** In `config`, so that the function that serves agents cannot cancel scheduled maintenance. */
const dueEntries = defineItemKind<DueEntry>("config", "due");

export function getMarkKey(workspace: string): ItemKey {
  return activityMarks.getKey(DEPLOYMENT_SCOPE, workspace, getShard(workspace, MARK_SHARD_COUNT));
}

export function createMarkItem(workspace: string, observedAt?: number): Item {
  return activityMarks.createItem(getMarkKey(workspace), { workspace, observedAt });
}

export function getEntryKey(workspace: string, dueAt: number): ItemKey {
  const sortKey = `${toTimeIdPrefix(dueAt)}#${workspace}`;
  return dueEntries.getKey(DEPLOYMENT_SCOPE, sortKey, getShard(workspace, ENTRY_SHARD_COUNT));
}

export function createEntryItem(workspace: string, dueAt: number): Item {
  return dueEntries.createItem(getEntryKey(workspace, dueAt), { workspace, dueAt });
}

/**
 * Returns the workspaces that are due at `now`, active ones first, each with the times of its due entries.
 * Reads nothing about the others.
 */
export async function listDueWorkspaces(table: Table, now: number): Promise<Map<string, number[]>> {
  async function listShards<Value>(kind: ItemKind<Value>, count: number, to?: string): Promise<Value[]> {
    const shards = Array.from({ length: count }, (_, shard) =>
      listAllItems(table, kind, { ...kind.getPartition(DEPLOYMENT_SCOPE, String(shard)), to }),
    );
    return (await Promise.all(shards)).flat();
  }

  const [marks, entries] = await Promise.all([
    listShards(activityMarks, MARK_SHARD_COUNT),
    listShards(dueEntries, ENTRY_SHARD_COUNT, toTimeIdPrefix(now + 1)),
  ]);
  const dueTimesByWorkspace = new Map(marks.map(({ workspace }): [string, number[]] => [workspace, []]));
  for (const { workspace, dueAt } of entries) dueTimesByWorkspace.getOrInsert(workspace, []).push(dueAt);
  return dueTimesByWorkspace;
}

/** Returns the workspace's first daily run after `time`. The hash spreads all workspaces' runs over the day. */
export function getNextDailyRunTime(workspace: string, time: number): number {
  const offset = hashWorkspace(workspace) % DAY;
  return offset + (Math.floor((time - offset) / DAY) + 1) * DAY;
}

function getShard(workspace: string, shardCount: number): string {
  return String(hashWorkspace(workspace) % shardCount);
}

function hashWorkspace(workspace: string): number {
  return Number.parseInt(sha256(workspace).slice(0, 12), 16);
}
