import { getCpuMs, getMemoryMb } from "#bench/support/measure.ts";
import { printTable } from "#bench/support/report.ts";
import { LARGE_RESULT_PATHS } from "#test/support/large-results.ts";
import type { BenchmarkEnvironment } from "./environment.ts";

const RESULT_BYTES = 4.5 * 2 ** 20;

/** The path, the number of concurrent requests, and the number of workspaces that share them. */
const CASES: [string, number, number][] = [
  ["JSON", 100, 1],
  ["JSON", 600, 1],
  ["an event stream", 100, 50],
  ["structured rows", 50, 25],
  ["stdio", 100, 1],
  ["OpenAPI", 100, 1],
  ["a stored result", 100, 1],
  ["a script with three calls", 30, 1],
];

/** Measures the peak resident memory of a new gateway while many results of `RESULT_BYTES` are requested at once. */
export async function benchmarkLargeResults(environment: BenchmarkEnvironment): Promise<void> {
  const rows = [];
  for (const [path, requestCount, workspaceCount] of CASES) {
    const gateway = await environment.startGateway();
    const fetchers = [];
    for (let index = 0; index < workspaceCount; index++) {
      const workspace = await environment.createWorkspace(gateway);
      const context = { workspace, fixture: environment.fixture, bytes: RESULT_BYTES };
      fetchers.push(await LARGE_RESULT_PATHS[path]?.(context));
    }

    const cpuBefore = getCpuMs(gateway.pid);
    await Promise.all(
      fetchers.flatMap((fetchResult) =>
        Array.from({ length: requestCount / workspaceCount }, () => fetchResult?.()),
      ),
    );
    rows.push({
      path,
      requests: requestCount,
      workspaces: workspaceCount,
      "peak resident MB": getMemoryMb(gateway.pid).peak,
      "CPU ms per request": (getCpuMs(gateway.pid) - cpuBefore) / requestCount,
    });
    console.error(rows.at(-1));
    await gateway.stop();
  }
  printTable("Results of 4.5 MB, all requested at once", rows);
}
