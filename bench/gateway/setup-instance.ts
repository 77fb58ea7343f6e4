import { startMeteredGateway } from "#bench/support/metered-gateway.ts";
import type { CachedTable } from "#core/caches.ts";
import { createGatewayClient } from "#test/support/clients.ts";
import { spawnGateway } from "#test/support/process.ts";
import type { BenchmarkEnvironment, GatewayProcess } from "./environment.ts";

export interface SetupInstance extends ReturnType<typeof createGatewayClient> {
  table: CachedTable;
  /** Starts the built gateway on the same store, with empty caches. */
  spawnMeasuredGateway(): Promise<GatewayProcess>;
}

/** Starts a gateway in this process to fill a store. Unlike `toolgate serve`, it does not throttle registration. */
export async function startSetupInstance(environment: BenchmarkEnvironment): Promise<SetupInstance> {
  const { server, dataDirectory, close } = await startMeteredGateway();
  environment.addCleanup(close);

  return {
    ...createGatewayClient(server.origin),
    table: server.gateway.table,
    async spawnMeasuredGateway() {
      const gateway = await spawnGateway(dataDirectory);
      environment.addCleanup(gateway.stop);
      return gateway;
    },
  };
}
