import type { CachedTable } from "#core/caches.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { defineItemKind, getNextSortKey } from "#storage/items.ts";
import { getSnapshotKeys, getSnapshotPartition, type SnapshotId } from "#storage/snapshots.ts";
import { HOUR } from "#util/size-limits.ts";
import { loadAllServers } from "./servers.ts";

const PAGE_SIZE = 1000;

/** The number of ids that fit in one item. The remainder is collected by a later run. */
const MAX_GC_CANDIDATES = 10_000;

/** The previous run: its time (`at`), the manifest revision, and the unreferenced snapshots (`unused`). */
const gcStates = defineItemKind<{ at: number; revision: string; unused: SnapshotId[] }>("state", "sweep");

/**
 * Garbage-collects snapshots that were unreferenced at the previous run, at least an hour ago, and still are.
 * By then no request is reading them, and no writer is about to reference them. Returns when to run again,
 * or `undefined` if there is nothing to do until the configuration changes.
 */
export async function deleteUnusedSnapshots(
  table: CachedTable,
  workspaceId: string,
  deadline: number,
): Promise<number | undefined> {
  const key = gcStates.getKey(workspaceId, "sweep");
  const previousState = await gcStates.get(table, key);
  if (previousState !== undefined && Date.now() < previousState.at + HOUR) return previousState.at + HOUR;

  const workspace = await loadWorkspace(table, workspaceId);
  if (previousState?.revision === workspace.revision && previousState.unused.length === 0) return undefined;

  const usedSnapshots = await listUsedSnapshots(table, workspace);
  const unusedSnapshots = (await listStoredSnapshots(table, workspaceId)).filter(
    (snapshot) => !usedSnapshots.has(snapshot),
  );
  const gcCandidates = new Set(previousState?.unused);
  const remainingSnapshots: SnapshotId[] = [];

  for (const snapshot of unusedSnapshots) {
    if (!gcCandidates.has(snapshot) || Date.now() > deadline) remainingSnapshots.push(snapshot);
    else await deleteSnapshot(table, workspaceId, snapshot);
  }
  await table.put(
    gcStates.createItem(key, {
      at: Date.now(),
      revision: workspace.revision,
      unused: remainingSnapshots.slice(0, MAX_GC_CANDIDATES),
    }),
  );
  return remainingSnapshots.length === 0 ? undefined : Date.now() + HOUR;
}

export async function deleteSnapshot(
  table: CachedTable,
  workspaceId: string,
  snapshot: SnapshotId,
): Promise<void> {
  await Promise.all(getSnapshotKeys(workspaceId, snapshot).map((chunk) => table.delete(chunk)));
}

export async function listUsedSnapshots(
  table: CachedTable,
  workspace: Workspace,
): Promise<Set<SnapshotId | undefined>> {
  const servers = [...(await loadAllServers(table, workspace)).values()];
  return new Set([
    workspace.rulesSnapshot,
    workspace.learned,
    ...Object.values(workspace.buckets),
    ...servers.flatMap(({ catalog, pending, document }) => [catalog, pending?.offer, document]),
  ]);
}

export async function listStoredSnapshots(table: CachedTable, workspace: string): Promise<SnapshotId[]> {
  const ids = new Set<SnapshotId>();
  let from: string | undefined;
  do {
    const chunks = await table.query({
      ...getSnapshotPartition(workspace),
      from,
      limit: PAGE_SIZE,
      keysOnly: true,
    });
    for (const { sort } of chunks) ids.add(sort.slice(0, sort.indexOf("#")));
    from = chunks.length === PAGE_SIZE ? getNextSortKey(chunks.at(-1)?.sort) : undefined;
  } while (from !== undefined);
  return [...ids];
}
