import { startMeteredGateway } from "#bench/support/metered-gateway.ts";
import { printTable } from "#bench/support/report.ts";
import { createGatewayClient } from "#test/support/clients.ts";
import { countReadsByScenario } from "#test/support/read-counts.ts";
import type { BenchmarkEnvironment } from "./environment.ts";

/** Counts the items that requests about one person or group read, in a small workspace and a large one. */
export async function benchmarkStoreReads(environment: BenchmarkEnvironment): Promise<void> {
  const { server, meteredStore, close } = await startMeteredGateway();
  environment.addCleanup(close);

  const readCounts = await countReadsByScenario(
    createGatewayClient(server.origin),
    meteredStore.meter,
    [50, 5000],
  );
  printTable(
    "Items read, by the number of principals and keys",
    Object.entries(readCounts).map(([request, [small = 0, large = 0]]) => ({
      request,
      "50 principals": small,
      "5,000 principals": large,
      ratio: large / small,
    })),
  );
}
