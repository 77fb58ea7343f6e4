import type { UsageTotals } from "#audit/usage/totals.ts";
import type { Gateway } from "#core/gateway.ts";
import type { TargetList } from "#core/model/target-list.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { loadCatalogs } from "#core/servers/catalog.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { RequestError } from "#util/errors.ts";
import { stringifyJson } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import { mapInTimeSlices, yieldToEventLoop } from "#util/time-slicing.ts";
import { type AccessInputs, computeAccessMasks, loadAccessInputs } from "./compact-access.ts";
import { getPrincipalKey, principals } from "./principals.ts";

/** Upper bound on the size of the `tools/list` result in search mode. */
const MAX_SEARCH_MODE_LIST_BYTES = 2000;

/** How many principals, or catalogs, are in memory at a time. */
const BATCH_SIZE = 100;

/** A condition that reads both `principal` and `tool.name` is evaluated for every pair of them. */
const TIMEOUT_SECONDS = 20;

export interface ContextSavings {
  /** The number of sessions opened by a search. Each counts as one `tools/list`. */
  sessions: number;
  /** The size of the tool lists that full mode would have sent to those sessions. */
  fullBytes: number;
  /** The size of search mode's tool lists, plus all search and describe results. */
  searchBytes: number;
  savedBytes: number;
}

/** The size of each tool's definition, by target index. */
const definitionBytesCache = new WeakMap<TargetList, Uint32Array>();

/**
 * Estimates from each principal's current effective access. Deleted principals are skipped. It caches no access and
 * no catalog, which would evict those of the callers.
 */
export async function estimateContextSavings(
  gateway: Gateway,
  workspace: Workspace,
  totalsByPrincipal: UsageTotals,
): Promise<ContextSavings> {
  const principalTotals = [...totalsByPrincipal].filter(([, total]) => total.bytes > 0);
  const listBytesByAccessKey = new Map<string, number>();
  const deadline = Date.now() + TIMEOUT_SECONDS * SECOND;
  const sum = { sessions: 0, fullBytes: 0, searchBytes: 0 };

  // Otherwise each principal of the first batch would fetch the servers.
  await loadAllServers(gateway.table, workspace);

  for (let start = 0; start < principalTotals.length; start += BATCH_SIZE) {
    const batch = principalTotals.slice(start, start + BATCH_SIZE);
    const items = await gateway.table.get(batch.map(([name]) => getPrincipalKey(workspace.id, name)));
    const batchInputs = await Promise.all(
      items
        .map(principals.parse)
        .map(
          (principal) =>
            principal && loadAccessInputs(gateway, { workspace, principal }, { populateCache: false }),
        ),
    );

    for (const [index, [, { sessions, bytes }]] of batch.entries()) {
      const inputs = batchInputs[index];
      if (inputs === undefined) continue;
      if (Date.now() > deadline) throw createTimeoutError(principalTotals.length);

      const listBytes = listBytesByAccessKey.get(inputs.key) ?? (await getFullModeListBytes(gateway, inputs));
      listBytesByAccessKey.set(inputs.key, listBytes);

      sum.sessions += sessions;
      sum.fullBytes += sessions * listBytes;
      sum.searchBytes += sessions * MAX_SEARCH_MODE_LIST_BYTES + bytes;
    }
  }
  return { ...sum, savedBytes: sum.fullBytes - sum.searchBytes };
}

function createTimeoutError(principalCount: number): RequestError {
  return new RequestError(
    "conflict",
    `Estimating the context saved for ${principalCount} principals took more than ${TIMEOUT_SECONDS} s. Request a shorter period.`,
  );
}

async function getFullModeListBytes(gateway: Gateway, inputs: AccessInputs): Promise<number> {
  await yieldToEventLoop();
  const { tools } = await computeAccessMasks(gateway.table, inputs);
  let bytes = 0;

  for (const [listIndex, list] of inputs.lists.entries()) {
    const definitionBytes =
      definitionBytesCache.get(list) ?? (await measureDefinitions(gateway, inputs.workspace, list));
    definitionBytesCache.set(list, definitionBytes);
    bytes += tools[listIndex]?.sumValues(definitionBytes) ?? 0;
  }
  return bytes;
}

async function measureDefinitions(
  { table }: Gateway,
  workspace: Workspace,
  list: TargetList,
): Promise<Uint32Array> {
  const definitionBytes = new Uint32Array(list.names.length);
  const ranges = [...list.ranges.values()];

  while (ranges.length > 0) {
    const batch = ranges.splice(0, BATCH_SIZE);
    const servers = batch.map(({ server }) => server);
    const catalogs = await loadCatalogs(table, workspace, servers, { populateCache: false });

    await mapInTimeSlices(batch, ({ server, start }) => {
      for (const [offset, { name }] of server.tools.entries()) {
        const tool = catalogs.get(server.name)?.tools.get(name);
        if (tool)
          definitionBytes[start + offset] = Buffer.byteLength(stringifyJson({ ...tool.definition, name }));
      }
    });
  }
  return definitionBytes;
}
