import type { CachedTable } from "#core/caches.ts";
import type { Server, ToolSummary } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { defineSnapshotKind } from "#storage/snapshots.ts";
import { setWithinBudget } from "#util/cache-size.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { memoizeByIdentity } from "#util/memoize.ts";

const BUCKET_COUNT = 32;

/** Heap sizes of a server list, with its servers and its `TargetList`. */
const ESTIMATED_BYTES = { list: 3000, server: 1500, tool: 120 };

export const bucketSnapshots = defineSnapshotKind(
  (table: CachedTable) => table.caches.bucketSnapshots,
  [(servers: Server[]) => servers.map((server) => ({ ...server, isSummaryOutdated: true }))],
);

const getBucketIndex = memoizeByIdentity(
  (bucket: Server[]) => new Map(bucket.map((server) => [server.name, server])),
);

const getServerListVersion = memoizeByIdentity(({ buckets }: Workspace) => Object.values(buckets).join());

export function getBucketId(name: string): string {
  return String(Number.parseInt(sha256(name).slice(0, 4), 16) % BUCKET_COUNT);
}

export async function findServer(
  table: CachedTable,
  workspace: Workspace,
  name: string,
): Promise<Server | undefined> {
  const bucket = workspace.buckets[getBucketId(name)];
  if (bucket === undefined) return undefined;
  return getBucketIndex(await bucketSnapshots.read(table, workspace.id, bucket)).get(name);
}

export async function loadServer(table: CachedTable, workspace: Workspace, name: string): Promise<Server> {
  const server = await findServer(table, workspace, name);
  if (server === undefined) throw new RequestError("not_found", `Server "${name}" does not exist.`);
  return server;
}

/** Returns all servers, keyed and sorted by name. */
export async function loadAllServers(
  table: CachedTable,
  workspace: Workspace,
): Promise<ReadonlyMap<string, Server>> {
  const version = getServerListVersion(workspace);
  const cachedList = table.caches.serverLists.get(workspace.id);
  if (cachedList?.version === version) return cachedList.servers;

  const buckets = await bucketSnapshots.readAll(table, workspace.id, Object.values(workspace.buckets));
  // Concurrent requests share one map, and therefore all data that is memoized from it.
  const concurrentList = table.caches.serverLists.get(workspace.id);
  if (concurrentList?.version === version) return concurrentList.servers;

  const sortedServers = buckets.flat().sort((left, right) => (left.name < right.name ? -1 : 1));
  const servers = new Map(sortedServers.map((server) => [server.name, server]));
  const { serverCount, toolCount } = workspace;
  const size = ESTIMATED_BYTES.list + ESTIMATED_BYTES.server * serverCount + ESTIMATED_BYTES.tool * toolCount;
  setWithinBudget(table.caches.serverLists, workspace.id, { version, servers }, size);
  return servers;
}

/** Returns whether each user calls this server with their own credential. */
export function isPerUser(server: Pick<Server, "authType">): boolean {
  return server.authType === "user-token" || server.authType === "user-oauth";
}

export function getToolCategory(server: Server, tool: ToolSummary): string {
  return tool.category ?? server.settings.category ?? server.name;
}
