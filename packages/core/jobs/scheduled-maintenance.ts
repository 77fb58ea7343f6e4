import type { Gateway } from "#core/gateway.ts";
import type { Job } from "#core/ports/jobs.ts";
import { getRegistryKey, workspaceRegistry } from "#core/workspaces/lifecycle.ts";
import { getManifestKey, loadWorkspaceFromItem } from "#core/workspaces/workspace.ts";
import type { Item } from "#storage/table.ts";
import { isMarkExpired, observeMark } from "./activity.ts";
import { createEntryItem, DUE_NOW, getEntryKey, getMarkKey, getNextDailyRunTime } from "./due-index.ts";
import { runMaintenance } from "./maintenance.ts";
import { enqueueDueSyncs } from "./sync-schedule.ts";

interface WorkspaceRun {
  id: string;
  registryItem: Item | undefined;
  manifestItem: Item | undefined;
  isActive: boolean;
  deadline: number;
}

/**
 * Maintains a workspace and schedules its next run. The mark and entries that made it due are read before
 * the work, and deleted last and only if unchanged. So the workspace stays due after a failure or a kill, and
 * if it is marked meanwhile.
 */
export async function runScheduledMaintenance(
  gateway: Gateway,
  { workspace: id, dueTimes }: Extract<Job, { type: "maintain" }>,
  deadline: number,
): Promise<void> {
  const { table } = gateway;
  const startedAt = Date.now();
  const [registryItem, manifestItem, markItem, ...entryItems] = await table.get([
    getRegistryKey(id),
    getManifestKey(id),
    getMarkKey(id),
    ...(dueTimes ?? []).map((dueAt) => getEntryKey(id, dueAt)),
  ]);
  const readAt = Date.now();
  const isActive = markItem !== undefined && !isMarkExpired(markItem, startedAt);
  const consumedItems = [isActive ? undefined : markItem, ...entryItems].filter((item) => item !== undefined);
  // Behind a backlog, several `schedule` jobs enqueue the same entry.
  if (dueTimes !== undefined && !isActive && consumedItems.length === 0) return;

  const dueAt = await maintainWorkspace(gateway, { id, registryItem, manifestItem, isActive, deadline });
  // A mark causes another run, which schedules the one after it.
  if (isActive) await observeMark(table, markItem, readAt);
  else if (dueAt !== undefined) await table.put(createEntryItem(id, dueAt > Date.now() ? dueAt : DUE_NOW));

  // If the entry that was just written is among these, its new revision keeps it.
  for (const item of consumedItems) await table.delete(item, item);
}

/** Returns when the workspace is next due, or `undefined` if it does not exist. */
async function maintainWorkspace(
  gateway: Gateway,
  { id, registryItem, manifestItem, isActive, deadline }: WorkspaceRun,
): Promise<number | undefined> {
  const erasure = workspaceRegistry.parse(registryItem)?.erasure;
  if (erasure !== undefined) {
    const { notBefore = DUE_NOW } = erasure;
    if (notBefore <= Date.now()) await gateway.jobs.send([{ type: "erase", workspace: id }]);
    return notBefore;
  }

  const workspace = await loadWorkspaceFromItem(gateway.table, manifestItem);
  if (workspace === undefined) return undefined;

  const dailyRunAt = getNextDailyRunTime(id, Date.now());
  const syncs = enqueueDueSyncs(gateway, workspace, isActive);
  const maintenance = runMaintenance(gateway, workspace, deadline);
  // A failure of one must not leave the other running in a frozen Lambda.
  await Promise.allSettled([syncs, maintenance]);
  const [syncDueAt, { dueAt }] = await Promise.all([syncs, maintenance]);
  return Math.min(syncDueAt, dueAt, dailyRunAt);
}
