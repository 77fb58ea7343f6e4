import { createQueries } from "#bench/support/catalogs.ts";
import {
  getMemoryMb,
  measureInterleaved,
  measureOperation,
  type Operation,
  type Sample,
} from "#bench/support/measure.ts";
import { printTable } from "#bench/support/report.ts";
import { type BenchmarkEnvironment, createRoundRobin, createSearchOperation } from "./environment.ts";
import { startSetupInstance } from "./setup-instance.ts";

const WORKSPACE_COUNT = 20;

/** Compares searches of large workspaces, in turn, with those of one of them. */
export async function benchmarkWorkspaces(environment: BenchmarkEnvironment): Promise<void> {
  const setup = await startSetupInstance(environment);
  const catalog = environment.loadCatalog(6348);
  const queries = createQueries(catalog);

  const workspaces = [];
  while (workspaces.length < WORKSPACE_COUNT)
    workspaces.push(await environment.createWorkspace(setup, catalog));

  const gateway = await setup.spawnMeasuredGateway();
  const searches: Operation[] = [];
  for (const { id, key } of workspaces)
    searches.push(await createSearchOperation(gateway.createClients(id, key), createRoundRobin(queries)));

  const cases: Record<string, () => Promise<Sample>> = {};
  for (const count of [1, 4, WORKSPACE_COUNT]) {
    const getNextSearch = createRoundRobin(searches.slice(0, count));
    cases[count] = () =>
      measureOperation(gateway.pid, async () => getNextSearch()?.(), { count: 2000, inFlight: 16 });
  }
  await measureInterleaved(cases, 2);
  const getMedian = await measureInterleaved(cases, 7);

  printTable(
    `A search of 6,348 tools, by workspaces in turn (${Math.round(getMemoryMb(gateway.pid).current)} MB resident)`,
    Object.keys(cases).map((count) => ({
      workspaces: count,
      "CPU ms": getMedian(count).cpuMs,
      ratio: getMedian(count).cpuMs / getMedian("1").cpuMs,
    })),
  );
}
