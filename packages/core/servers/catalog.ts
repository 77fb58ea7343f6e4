import type { CachedTable } from "#core/caches.ts";
import type { Catalog, CatalogEntry, Tool, UpstreamCatalog } from "#core/model/catalog.ts";
import type { Server, ServerSettings } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { defineSnapshotKind, type ReadOptions } from "#storage/snapshots.ts";
import { isObject } from "#util/json.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { isPerUser } from "./servers.ts";
import { getToolSettings, hasReadOnlyHint, isAppOnly } from "./tool-settings.ts";

const EMPTY_UPSTREAM_CATALOG: UpstreamCatalog = {
  about: {},
  capabilities: {},
  tools: [],
  prompts: [],
  resources: [],
  resourceTemplates: [],
};

export const catalogSnapshots = defineSnapshotKind((table: CachedTable) => table.caches.catalogSnapshots);

const getCatalogCache = memoizeByIdentity((_: UpstreamCatalog) => new WeakMap<ServerSettings, Catalog>());

export async function loadUpstreamCatalog(
  table: CachedTable,
  workspace: Workspace,
  server: Server,
): Promise<UpstreamCatalog> {
  if (server.account !== undefined) return server.account.catalog;
  return server.catalog === undefined
    ? EMPTY_UPSTREAM_CATALOG
    : catalogSnapshots.read(table, workspace.id, server.catalog);
}

export async function loadCatalog(
  table: CachedTable,
  workspace: Workspace,
  server: Server,
): Promise<Catalog> {
  return getEffectiveCatalog(server, await loadUpstreamCatalog(table, workspace, server));
}

/** Returns catalogs by server name. Uncached snapshots are fetched in one batch. */
export async function loadCatalogs(
  table: CachedTable,
  workspace: Workspace,
  servers: readonly Server[],
  options?: ReadOptions,
): Promise<Map<string, Catalog>> {
  const ids = servers.flatMap((server) => server.catalog ?? []);
  const upstreamCatalogs = await catalogSnapshots.readAll(table, workspace.id, ids, options);
  const upstreamCatalogById = new Map<string | undefined, UpstreamCatalog | undefined>(
    ids.map((id, index) => [id, upstreamCatalogs[index]]),
  );
  return new Map(
    servers.map((server) => [
      server.name,
      getEffectiveCatalog(
        server,
        server.account?.catalog ?? upstreamCatalogById.get(server.catalog) ?? EMPTY_UPSTREAM_CATALOG,
      ),
    ]),
  );
}

export function getEffectiveCatalog(server: Server, upstreamCatalog: UpstreamCatalog): Catalog {
  return getCatalogCache(upstreamCatalog).getOrInsertComputed(server.settings, () => {
    const tools = upstreamCatalog.tools.flatMap((entry) => applyToolSettings(server, entry) ?? []);
    // Resources that were listed with a shared credential do not apply to per-user accounts.
    const resourceOverrides = isPerUser(server) ? { resources: [], resourceTemplates: [] } : {};
    return {
      ...upstreamCatalog,
      ...resourceOverrides,
      tools: indexByName(tools),
      prompts: indexByName(upstreamCatalog.prompts),
    };
  });
}

export function indexByName<Named extends { name: string }>(items: readonly Named[]): Map<string, Named> {
  return new Map(items.map((item) => [item.name, item]));
}

function applyToolSettings(server: Pick<Server, "name" | "settings">, entry: CatalogEntry): Tool | undefined {
  const settings = getToolSettings(server.settings, entry.definition);
  if (settings.disabled) return undefined;

  let { definition } = entry;
  const readOnly = settings.readOnly ?? (hasReadOnlyHint(definition) && !entry.readOnlyWithdrawn);

  if (settings.description !== undefined) definition = { ...definition, description: settings.description };
  // Clients prompt the user based on `readOnlyHint`, so it must match what the gateway enforces.
  if (readOnly !== hasReadOnlyHint(definition)) {
    const annotations = isObject(definition.annotations) ? definition.annotations : {};
    definition = { ...definition, annotations: { ...annotations, readOnlyHint: readOnly } };
  }

  const { pinned = false, keywords = [], category } = settings;
  return {
    ...entry,
    definition,
    server: server.name,
    readOnly,
    pinned,
    appOnly: isAppOnly(definition),
    keywords,
    category,
  };
}
