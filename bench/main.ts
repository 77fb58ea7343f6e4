import { cpus } from "node:os";
import { Argument, program } from "commander";
import { benchmarkCallers } from "./gateway/callers.ts";
import { benchmarkCalls } from "./gateway/calls.ts";
import { benchmarkContextUsage } from "./gateway/context-usage.ts";
import { runInEnvironment } from "./gateway/environment.ts";
import { benchmarkGuardrails } from "./gateway/guardrails.ts";
import { benchmarkIdleCost } from "./gateway/idle-cost.ts";
import { benchmarkInterfaces, benchmarkStartup } from "./gateway/interfaces.ts";
import { benchmarkLargeResults } from "./gateway/large-results.ts";
import { benchmarkMaintenance, benchmarkShards } from "./gateway/maintenance.ts";
import { benchmarkScaling } from "./gateway/scaling.ts";
import { benchmarkSearches } from "./gateway/searches.ts";
import { benchmarkStoreReads } from "./gateway/store-reads.ts";
import { benchmarkTelemetry } from "./gateway/telemetry.ts";
import { benchmarkMemory, benchmarkNoisyNeighbors } from "./gateway/tenants.ts";
import { benchmarkWorkspaces } from "./gateway/workspaces.ts";

const SECTIONS = {
  calls: benchmarkCalls,
  guardrails: benchmarkGuardrails,
  telemetry: benchmarkTelemetry,
  searches: benchmarkSearches,
  callers: benchmarkCallers,
  workspaces: benchmarkWorkspaces,
  context: benchmarkContextUsage,
  reads: benchmarkStoreReads,
  scaling: benchmarkScaling,
  interfaces: benchmarkInterfaces,
  starts: benchmarkStartup,
  neighbors: benchmarkNoisyNeighbors,
  idle: benchmarkIdleCost,
  maintenance: benchmarkMaintenance,
  shards: benchmarkShards,
  results: benchmarkLargeResults,
  memory: benchmarkMemory,
};

program
  .name("npm run bench --")
  .description("Times the built gateway beside mcp-hub and FastMCP, on loopback. Needs Linux.")
  .addArgument(new Argument("[sections...]", "all but memory by default").choices(Object.keys(SECTIONS)))
  .option("--catalog <file>", 'real tools, as {"servers": [{"name", "tools"}]}; generated ones by default')
  .action(async (names: string[], { catalog }: { catalog?: string }) => {
    console.log(`Node ${process.version} on ${cpus().length} × ${cpus()[0]?.model}`);

    for (const [name, section] of Object.entries(SECTIONS)) {
      if (names.length === 0 ? name !== "memory" : names.includes(name))
        await runInEnvironment(catalog, section);
    }
  });

await program.parseAsync();
