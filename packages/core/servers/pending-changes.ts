import type { CachedTable } from "#core/caches.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { SnapshotId } from "#storage/snapshots.ts";
import { hasAccountListings } from "./account-listings.ts";
import { addApprovedEntries, listPendingEntries } from "./account-review.ts";
import { catalogSnapshots, loadUpstreamCatalog } from "./catalog.ts";
import { applyCatalogSummary } from "./server-updates.ts";

/** Returns `server` with its pending changes, which are in the snapshot `offer`, approved. */
export async function applyPendingChanges(
  table: CachedTable,
  workspace: Workspace,
  server: Server,
  offer: SnapshotId,
): Promise<Server> {
  const pendingCatalog = await catalogSnapshots.read(table, workspace.id, offer);
  if (!hasAccountListings(server) && pendingCatalog.unapproved === undefined)
    return applyCatalogSummary({ ...server, catalog: offer, pending: undefined }, pendingCatalog);

  const approvedCatalog = addApprovedEntries(
    await loadUpstreamCatalog(table, workspace, server),
    listPendingEntries(pendingCatalog),
  );
  const catalog = await catalogSnapshots.write(table, workspace.id, approvedCatalog);
  return applyCatalogSummary({ ...server, catalog, pending: undefined }, approvedCatalog);
}
