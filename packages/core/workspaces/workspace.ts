import type { CachedTable } from "#core/caches.ts";
import type { Workspace, WorkspaceManifest } from "#core/model/workspace.ts";
import { defineItemKind } from "#storage/items.ts";
import { defineSnapshotKind } from "#storage/snapshots.ts";
import type { Item, ItemKey } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { markOwnerPolicies } from "./owner-policies.ts";

export const workspaceManifests = defineItemKind<WorkspaceManifest>("config", "head");
export const ruleSnapshots = defineSnapshotKind(
  (table: CachedTable) => table.caches.ruleSnapshots,
  [markOwnerPolicies],
);

export function getManifestKey(id: string): ItemKey {
  return workspaceManifests.getKey(id, "head");
}

/** Returns the workspace for a freshly read manifest `item`. */
export async function loadWorkspaceFromItem(
  table: CachedTable,
  item: Item | undefined,
): Promise<Workspace | undefined> {
  if (item === undefined) return undefined;

  const cachedWorkspace = table.caches.workspaces.get(item.partition);
  if (cachedWorkspace?.revision === item.revision) return cachedWorkspace;

  const manifest = workspaceManifests.parse(item);
  if (manifest === undefined) return undefined;

  const rules = await ruleSnapshots.read(table, manifest.id, manifest.rulesSnapshot);
  const workspace = { ...manifest, revision: item.revision, rules };
  table.caches.workspaces.set(item.partition, workspace);
  if (cachedWorkspace !== undefined) evictSupersededSnapshots(table, cachedWorkspace, workspace);
  return workspace;
}

/** Otherwise a workspace that changes often would fill each cache's budget with snapshots that nothing reads. */
function evictSupersededSnapshots({ caches }: CachedTable, previous: Workspace, current: Workspace): void {
  if (previous.rulesSnapshot !== current.rulesSnapshot) caches.ruleSnapshots.delete(previous.rulesSnapshot);
  if (previous.learned && previous.learned !== current.learned)
    caches.feedbackSnapshots.delete(previous.learned);

  for (const [bucket, snapshot] of Object.entries(previous.buckets))
    if (snapshot !== current.buckets[bucket]) caches.bucketSnapshots.delete(snapshot);
}

export async function findWorkspace(table: CachedTable, id: string): Promise<Workspace | undefined> {
  const [item] = await table.get([getManifestKey(id)]);
  return loadWorkspaceFromItem(table, item);
}

export async function loadWorkspace(table: CachedTable, id: string): Promise<Workspace> {
  const workspace = await findWorkspace(table, id);
  if (workspace === undefined) throw createWorkspaceNotFoundError(id);
  return workspace;
}

export function createWorkspaceNotFoundError(id: string): RequestError {
  return new RequestError("not_found", `Workspace "${id}" does not exist.`);
}
