import type { CachedTable } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Server } from "#core/model/server.ts";
import type { ServerRange, TargetList, TargetSelection } from "#core/model/target-list.ts";
import { loadOrFetchAccountServers } from "#core/servers/account-sync.ts";
import { NAME_SEPARATOR } from "#core/servers/names.ts";
import { canUseServer } from "#core/servers/ownership.ts";
import { refreshOutdatedSummaries } from "#core/servers/server-updates.ts";
import { isPerUser, loadAllServers } from "#core/servers/servers.ts";
import { createTargetList, listSelectedRanges, selectServers } from "#core/servers/target-lists.ts";
import type { ReadOptions } from "#storage/snapshots.ts";
import type { Bitset } from "#util/bitset.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { filterInTimeSlices } from "#util/time-slicing.ts";
import type { Caller } from "./caller.ts";
import { getPrincipalPolicies, isVisible, type PrincipalPolicies } from "./policies.ts";
import { type ConnectionScope, isInScope } from "./scope.ts";
import { computeVisibleTargets, MASK_OVERHEAD_BYTES } from "./visibility.ts";

export type AccessContext = Pick<Caller, "workspace" | "principal" | "scope">;

/** Everything that one caller may access, at one bit per target. */
export interface CompactAccess {
  /** Tools, prompts and resources. A server's resources alone are selected only if it lists some. */
  targets: TargetSelection;
  /** The tools that the built-in tools offer. Excludes app-only tools. */
  tools: TargetSelection;
  /** The value that `tools` would have if every account were connected. */
  toolsIfConnected: TargetSelection;
  /** Servers that need the caller to connect an account first. They are not in `targets` or `tools`. */
  unconnected: readonly Server[];
}

/** The cached part of a `CompactAccess`. It references no server, so it retains no superseded configuration. */
export interface AccessMasks {
  targets: Bitset[];
  tools: Bitset[];
  toolsIfConnected: Bitset[];
  unconnected: string[];
}

/** All that a caller's access depends on. */
export interface AccessInputs extends AccessContext {
  /** Callers with equal keys have equal access. */
  key: string;
  workspaceTargets: WorkspaceTargets;
  /** The list of `workspaceTargets`, then one for each of `accountServers` that has its own definitions. */
  lists: TargetList[];
  policies: PrincipalPolicies;
  connectedNames: ReadonlySet<string>;
  /** The connected servers as they are for the caller's accounts. Omits those whose listing could not be fetched. */
  accountServers: ReadonlyMap<string, Server>;
}

interface WorkspaceTargets {
  list: TargetList;
  perUserServers: Server[];
  ownerIncarnations: ReadonlySet<string | undefined>;
}

/** Bounded because each candidate name is matched against every pattern. */
const MAX_CANDIDATE_NAMES = 200;

const workspaceTargetsCache = new WeakMap<ReadonlyMap<string, Server>, WorkspaceTargets>();
const getAccountTargetList = memoizeByIdentity((server: Server) => createTargetList([server]));

export async function getCompactAccess(gateway: Gateway, context: AccessContext): Promise<CompactAccess> {
  return resolveCompactAccess(gateway.table, await loadAccessInputs(gateway, context));
}

export async function loadAccessInputs(
  gateway: Gateway,
  { workspace, principal, scope = {} }: AccessContext,
  options?: ReadOptions,
): Promise<AccessInputs> {
  const { table, credentials } = gateway;
  const servers = await loadAllServers(table, workspace);
  let workspaceTargets = workspaceTargetsCache.get(servers);
  if (workspaceTargets === undefined) {
    const storedServers = [...servers.values()];
    const currentServers = storedServers.some(({ isSummaryOutdated }) => isSummaryOutdated)
      ? await refreshOutdatedSummaries(table, workspace, storedServers)
      : storedServers;
    workspaceTargets = workspaceTargetsCache.getOrInsertComputed(servers, () =>
      createWorkspaceTargets(currentServers),
    );
  }
  const policies = await getPrincipalPolicies(table, workspace, principal, options);

  const { list, perUserServers, ownerIncarnations } = workspaceTargets;
  const connectedNames =
    perUserServers.length === 0
      ? new Set<string>()
      : await credentials.listConnectedServers(workspace, principal.name, perUserServers);
  const accountServers = await loadOrFetchAccountServers(
    gateway,
    workspace,
    principal.name,
    perUserServers.filter(({ name }) => connectedNames.has(name)),
  );
  const ownServers = [...accountServers.values()].filter(
    (server) => server.account !== undefined && canUseServer(principal, server),
  );
  const lists = [list, ...ownServers.map(getAccountTargetList)];

  const key = [
    lists.map(({ id }) => id),
    workspace.rulesSnapshot,
    policies.signature,
    ownerIncarnations.has(principal.incarnation) && principal.incarnation,
    scope.readOnly,
    scope.server,
    scope.toolsets?.map(({ id }) => id),
    [...connectedNames],
    [...accountServers.keys()],
  ].join("\n");
  return {
    workspace,
    principal,
    scope,
    key,
    workspaceTargets,
    lists,
    policies,
    connectedNames,
    accountServers,
  };
}

export async function resolveCompactAccess(table: CachedTable, inputs: AccessInputs): Promise<CompactAccess> {
  const { key, lists, workspaceTargets } = inputs;
  let masks = table.caches.accessMasks.get(key);
  if (masks === undefined) {
    masks = computeAccessMasks(table, inputs);
    // Three masks per list, and two that search derives from them.
    const size = lists.reduce(
      (sum, { readOnly }) => sum + 5 * (MASK_OVERHEAD_BYTES + readOnly.byteLength),
      0,
    );
    table.caches.accessMasks.set(key, masks, { size: size + key.length });
  }

  const { targets, tools, toolsIfConnected, unconnected } = await masks;
  return {
    targets: { lists, masks: targets },
    tools: { lists, masks: tools },
    toolsIfConnected: { lists, masks: toolsIfConnected },
    unconnected: unconnected.flatMap((name) => workspaceTargets.list.ranges.get(name)?.server ?? []),
  };
}

/** Restricts `access` to the servers in `serverNames`. It never adds access. */
export function restrictToServers(access: CompactAccess, serverNames: readonly string[]): CompactAccess {
  return {
    targets: selectServers(access.targets, serverNames),
    tools: selectServers(access.tools, serverNames),
    toolsIfConnected: selectServers(access.toolsIfConnected, serverNames),
    unconnected: access.unconnected.filter(({ name }) => serverNames.includes(name)),
  };
}

/** Returns the sorted names of the servers on which anything is accessible. */
export function listAccessibleServerNames({ targets }: CompactAccess): string[] {
  return listSelectedRanges(targets).map(({ server }) => server.name);
}

/** Computes the masks without caching them. */
export async function computeAccessMasks(table: CachedTable, inputs: AccessInputs): Promise<AccessMasks> {
  const { workspace, principal, scope = {}, policies, lists, workspaceTargets } = inputs;
  const masks: AccessMasks = { targets: [], tools: [], toolsIfConnected: [], unconnected: [] };

  for (const list of lists) {
    const targets = await computeVisibleTargets(table, workspace.rulesSnapshot, list, policies, scope);
    const isWorkspaceList = list === workspaceTargets.list;

    for (const { server, start, end } of list.ranges.values()) {
      const hasOnlyUnlistedResources = !server.hasResources && targets.findNext(start, end) === end - 1;
      if (hasOnlyUnlistedResources || !canUseServer(principal, server)) targets.deleteRange(start, end);
    }
    const unconnected = isWorkspaceList ? await findUnconnectedRanges(inputs, targets) : [];
    if (isWorkspaceList) removeReplacedServers(inputs, targets);

    const toolsIfConnected = targets.intersection(list.offeredTools);
    for (const { server, start, end } of unconnected) {
      targets.deleteRange(start, end);
      masks.unconnected.push(server.name);
    }
    masks.targets.push(targets);
    masks.tools.push(unconnected.length > 0 ? targets.intersection(list.offeredTools) : toolsIfConnected);
    masks.toolsIfConnected.push(toolsIfConnected);
  }
  return masks;
}

function createWorkspaceTargets(servers: readonly Server[]): WorkspaceTargets {
  return {
    list: createTargetList(servers),
    perUserServers: servers.filter(isPerUser),
    ownerIncarnations: new Set(servers.map(({ ownerIncarnation }) => ownerIncarnation)),
  };
}

/** Removes each connected server for which the account has its own definitions, or no listing. */
function removeReplacedServers(
  { workspaceTargets, connectedNames, accountServers }: AccessInputs,
  targets: Bitset,
): void {
  for (const name of connectedNames) {
    const { start = 0, end = 0 } = workspaceTargets.list.ranges.get(name) ?? {};
    const accountServer = accountServers.get(name);
    if (accountServer === undefined || accountServer.account !== undefined) targets.deleteRange(start, end);
  }
}

/** Returns the per-user servers on which the caller could access something after connecting an account. */
async function findUnconnectedRanges(
  { principal, scope = {}, policies, workspaceTargets, connectedNames }: AccessInputs,
  targets: Bitset,
): Promise<ServerRange[]> {
  const ranges: ServerRange[] = [];

  for (const server of workspaceTargets.perUserServers) {
    const range = workspaceTargets.list.ranges.get(server.name);
    if (range === undefined || connectedNames.has(server.name) || !canUseServer(principal, server)) continue;

    const visibleCandidates = await filterInTimeSlices(
      getCandidateToolNames(policies, scope, server),
      (name) => {
        const target = { name, server: server.name, readOnly: true };
        return isInScope(scope, target) && isVisible(policies, target);
      },
    );
    if (targets.findNext(range.start, range.end) !== -1 || visibleCandidates.length > 0) ranges.push(range);
  }
  return ranges;
}

/** For a server with no catalog yet, returns a wildcard and each tool name in an `allow` policy or a toolset. */
function getCandidateToolNames(
  policies: PrincipalPolicies,
  scope: ConnectionScope,
  server: Server,
): string[] {
  if (server.catalog !== undefined) return [];

  const prefix = server.name + NAME_SEPARATOR;
  const allowedNames = policies.rules.flatMap(({ policy }) =>
    policy.effect === "allow" ? policy.tools.filter((pattern) => pattern.startsWith(prefix)) : [],
  );
  const toolsetNames =
    scope.toolsets?.flatMap(({ tools }) => tools.filter((name) => name.startsWith(prefix))) ?? [];
  return [`${prefix}*`, ...new Set([...toolsetNames, ...allowedNames])].slice(0, MAX_CANDIDATE_NAMES);
}
