import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startServer } from "#app/serve.ts";
import { createCachedTable } from "#core/caches.ts";
import { createJsonLinesTelemetry } from "#local/telemetry.ts";
import { createMeteredTable } from "#test/support/audit-log.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";

interface MeteredGateway {
  server: Awaited<ReturnType<typeof startServer>>;
  meteredStore: ReturnType<typeof createMeteredTable>;
  dataDirectory: string;
  /** Stops the server and deletes its data directory. */
  close(): Promise<void>;
}

/** Starts a gateway in this process, on an embedded store that counts the items read and written. */
export async function startMeteredGateway(): Promise<MeteredGateway> {
  const dataDirectory = mkdtempSync(join(tmpdir(), "toolgate-bench-"));
  const { promise, resolve } = Promise.withResolvers<MeteredGateway["meteredStore"]>();
  const server = await startServer({
    data: dataDirectory,
    host: "127.0.0.1",
    port: 0,
    operatorKey: OPERATOR_KEY,
    telemetry: createJsonLinesTelemetry(console.error),
    overrideAdapters(adapters) {
      const meteredStore = createMeteredTable(adapters.table);
      resolve(meteredStore);
      // Scheduled jobs are disabled, so that background work is not counted in a measurement.
      return {
        ...adapters,
        table: createCachedTable(meteredStore.table),
        jobs: { send: async () => undefined },
      };
    },
  });

  async function close(): Promise<void> {
    await server.close();
    rmSync(dataDirectory, { recursive: true });
  }
  return { server, meteredStore: await promise, dataDirectory, close };
}
