import pLimit from "p-limit";
import { type BenchServer, createQueries, loadCatalog } from "#bench/support/catalogs.ts";
import { measureInterleaved, measureOperation, type Operation } from "#bench/support/measure.ts";
import { printTable } from "#bench/support/report.ts";
import type { CachedTable } from "#core/caches.ts";
import type { Policy } from "#core/model/schemas.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import type { TestWorkspace } from "#test/support/clients.ts";
import { type BenchmarkEnvironment, createRoundRobin, createSearchOperation } from "./environment.ts";
import { startSetupInstance } from "./setup-instance.ts";

const CALLER_COUNT = 1000;
/** With the workspace's initial policy, the most that it may have. */
const TEAM_COUNT = 999;
const DEPARTMENT_COUNT = 40;

interface PolicySet {
  count: number;
  /** Returns the fields of a `deny` policy. `server` differs for each `index`. */
  createPolicy(index: number, server: string): Pick<Policy, "who" | "tools" | "when">;
}

export const POLICY_SETS: Record<string, PolicySet> = {
  "40, by group": {
    count: DEPARTMENT_COUNT,
    createPolicy: (index, server) => ({
      who: [`group:department-${index}`],
      tools: [`${server}__*`, "*__delete_*"],
    }),
  },
  "40, with `tool.server in principal.groups`": {
    count: DEPARTMENT_COUNT,
    createPolicy: (index) => ({
      who: [`group:department-${index}`],
      tools: ["*"],
      when: "tool.server in principal.groups",
    }),
  },
  "999, by group": {
    count: TEAM_COUNT,
    createPolicy: (index, server) => ({
      who: [`group:team-${index}`],
      tools: [`${server}__*`, "*__delete_*"],
    }),
  },
  '999 for everyone, with `"team-N" in principal.groups`': {
    count: TEAM_COUNT,
    createPolicy: (index, server) => ({
      who: ["*"],
      tools: [`${server}__*`, "*__delete_*"],
      when: `"team-${index}" in principal.groups`,
    }),
  },
  "999, with `tool.name.contains(principal.name)`": {
    count: TEAM_COUNT,
    createPolicy: (index) => ({
      who: [`group:team-${index}`],
      tools: ["*"],
      when: "tool.name.contains(principal.name)",
    }),
  },
};

/** With the echo server, 2,000 servers and all but 9 of the 20,000 tools that a workspace may have. */
export function generateLargestCatalog(): BenchServer[] {
  return loadCatalog(19_990);
}

/** Replaces the policies with `policySet`, and one that allows all tools to everyone. */
export async function applyPolicySet(
  table: CachedTable,
  workspaceId: string,
  catalog: readonly BenchServer[],
  { count, createPolicy }: PolicySet,
): Promise<void> {
  const policies = catalog
    .slice(0, count)
    .map(({ name }, index) => ({ id: `p${index}`, effect: "deny" as const, ...createPolicy(index, name) }));
  await changeWorkspace(table, workspaceId, () => ({
    rules: { policies: [{ id: "everyone", effect: "allow", who: ["*"], tools: ["*"] }, ...policies] },
  }));
}

/** Returns a department, a team, and a group that is named after a server. */
export function getCallerGroups(catalog: readonly BenchServer[], index: number): string[] {
  return [
    `department-${index % DEPARTMENT_COUNT}`,
    `team-${index % TEAM_COUNT}`,
    catalog[index % catalog.length]?.name ?? "",
  ];
}

/** Returns a search by each of `count` new principals. */
async function addCallers(
  workspace: TestWorkspace,
  catalog: readonly BenchServer[],
  count: number,
): Promise<Operation[]> {
  const getNextQuery = createRoundRobin(createQueries(catalog));

  return pLimit(16).map(Array.from({ length: count }), async (_, index) => {
    const groups = getCallerGroups(catalog, index);
    return createSearchOperation(await workspace.addPrincipal(`person-${index}`, { groups }), getNextQuery);
  });
}

/** Compares searches by callers with different policies, in turn, with those of one of them. */
export async function benchmarkCallers(environment: BenchmarkEnvironment): Promise<void> {
  const setup = await startSetupInstance(environment);
  const catalog = generateLargestCatalog();
  const { id, key } = await environment.createWorkspace(setup, catalog);
  const gateway = await setup.spawnMeasuredGateway();
  const searches = await addCallers(gateway.getWorkspace(id, key), catalog, CALLER_COUNT);

  const createMeasurement = (operations: Operation[]) => {
    const getNextSearch = createRoundRobin(operations);
    return () =>
      measureOperation(gateway.pid, async () => getNextSearch()?.(), {
        count: CALLER_COUNT,
        inFlight: 16,
        seconds: 120,
      });
  };
  const cases = { one: createMeasurement(searches.slice(0, 1)), all: createMeasurement(searches) };
  await measureInterleaved(cases, 2);

  const rows = [];
  for (const [policies, policySet] of Object.entries(POLICY_SETS)) {
    await applyPolicySet(setup.table, id, catalog, policySet);
    console.error(`Policies: ${policies}`);
    const firstSearches = await cases.all();
    const getMedian = await measureInterleaved(cases);
    rows.push({
      policies,
      "one caller, CPU ms": getMedian("one").cpuMs,
      "1,000 callers, CPU ms": getMedian("all").cpuMs,
      ratio: getMedian("all").cpuMs / getMedian("one").cpuMs,
      "each caller's first search, CPU ms": firstSearches.cpuMs,
    });
  }
  printTable("A search of 20,000 tools, by callers with different policies", rows);
}
