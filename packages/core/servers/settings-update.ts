import type { CachedTable } from "#core/caches.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { catalogSnapshots, loadUpstreamCatalog } from "./catalog.ts";
import { applyPendingChanges } from "./pending-changes.ts";
import { applyCatalogSummary, withToolSettingProblems } from "./server-updates.ts";

/** Returns `server` with all that derives from its `settings`, computed from the stored catalogs alone. */
export async function applySettings(
  table: CachedTable,
  workspace: Workspace,
  server: Server,
): Promise<Server> {
  const { pending, settings, status } = server;
  if (pending !== undefined && settings.changes === "accept")
    return applySettings(
      table,
      workspace,
      await applyPendingChanges(table, workspace, server, pending.offer),
    );

  const servedCatalog = await loadUpstreamCatalog(table, workspace, server);
  const updatedServer = applyCatalogSummary(server, servedCatalog);
  if (status !== "ready") return updatedServer;

  const pendingCatalogs = pending ? [await catalogSnapshots.read(table, workspace.id, pending.offer)] : [];
  return withToolSettingProblems(updatedServer, [servedCatalog, ...pendingCatalogs]);
}
