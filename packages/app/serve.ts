import { join } from "node:path";
import { createCachedTable } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import { runJob } from "#core/jobs/jobs.ts";
import { executeBackgroundCall } from "#core/pipeline/background-execution.ts";
import { getJobIdentity } from "#core/ports/jobs.ts";
import { reportUnexpectedError, type Telemetry } from "#core/ports/telemetry.ts";
import { createLocalExecutor } from "#local/call-executor.ts";
import { KEY_FILE_NAME } from "#local/data-files.ts";
import { startHttpServer } from "#local/http-server.ts";
import { createLocalQueue } from "#local/job-queue.ts";
import { openMasterKeys } from "#local/master-keys.ts";
import { openOperatorKey } from "#local/operator-key.ts";
import { MINUTE } from "#util/size-limits.ts";
import { createCatalogThread } from "./catalog-thread.ts";
import { assembleGateway, closeUpstreams, type GatewayAdapters } from "./gateway.ts";
import { createLocalAdapters, type LocalConfig } from "./local-adapters.ts";
import { openLocalStore } from "./local-store.ts";
import { createRouter } from "./router.ts";
import { startScheduleTimer } from "./schedule-timer.ts";
import { createOpenTelemetry } from "./telemetry/open-telemetry.ts";

const JOB_TIMEOUT_MS = 4 * MINUTE;

export interface ServeOptions {
  data: string;
  host: string;
  port: number;
  publicUrl?: string;
  dynamodb?: string;
  opensearch?: string;
  operatorKey?: string;
  /** Sets `Platform.isDemo`. */
  demo?: boolean;
  telemetry: Telemetry;
  /** The URL of the built `catalog-worker.ts`. Without it, catalogs are fetched on the main thread. */
  catalogWorker?: URL;
  /** Receives the adapters before the gateway is assembled, and may replace any of them. */
  overrideAdapters?(adapters: GatewayAdapters): GatewayAdapters;
  /** Runs before the first request is handled. */
  beforeServe?(gateway: Gateway, generatedOperatorKey: string | undefined): Promise<void>;
}

export interface RunningGateway {
  gateway: Gateway;
  /** The listening origin. Behind a proxy it differs from the public URL. */
  origin: string;
  /** Drains in-flight requests, then releases all resources. */
  close(): Promise<void>;
}

/** Runs the whole gateway in one process: the HTTP applications, the job queue and the scheduler. */
export async function startServer(options: ServeOptions): Promise<RunningGateway> {
  // Disposed here only if startup fails. On success, `move` transfers the resources to `close`.
  await using resources = new AsyncDisposableStack();
  const {
    data: dataDirectory,
    dynamodb,
    opensearch,
    catalogWorker,
    overrideAdapters = (adapters) => adapters,
  } = options;

  const openTelemetry = createOpenTelemetry(options.telemetry);
  const telemetry = openTelemetry?.telemetry ?? options.telemetry;
  if (openTelemetry?.isExporting) await openTelemetry.loadSdk();
  // Disposed last, so that it flushes the spans of the requests that were drained.
  resources.defer(() => openTelemetry?.shutdown());

  const table = await openLocalStore(dataDirectory, dynamodb);
  resources.defer(() => table.close?.());

  // Listen before generating keys: if listening failed afterwards, a generated key would never be printed.
  const httpServer = await startHttpServer(options.host, options.port);
  resources.defer(httpServer.close);

  const masterKeys = await openMasterKeys(
    table,
    join(dataDirectory, KEY_FILE_NAME),
    dynamodb && options.operatorKey,
  );
  const operatorKey = await openOperatorKey(table, options.operatorKey);
  const publicUrl = options.publicUrl ?? httpServer.origin;
  const config: LocalConfig = {
    dataDirectory,
    dynamodb,
    opensearch,
    publicUrl,
    masterKeys,
    operatorKeyHash: operatorKey.hash,
    isDemo: options.demo,
  };

  const jobs = createLocalQueue(async (job) => {
    const deadline = Date.now() + JOB_TIMEOUT_MS;
    try {
      await (catalogThread && job.type === "sync"
        ? catalogThread.runJob(job, deadline)
        : runJob(gateway, job, deadline));
      if (job.type === "schedule") await table.removeExpired?.();
    } catch (error) {
      reportUnexpectedError(telemetry, "A job failed.", error, getJobIdentity(job));
    }
  });
  const executor = createLocalExecutor((id, signal) =>
    executeBackgroundCall(gateway, id, { deadline: Number.POSITIVE_INFINITY, signal }).catch((error) =>
      reportUnexpectedError(telemetry, "A background call failed.", error, id),
    ),
  );
  const gateway: Gateway = assembleGateway(
    overrideAdapters({
      ...createLocalAdapters(config, { table: createCachedTable(table), jobs, telemetry }),
      executor,
    }),
  );
  const catalogThread = catalogWorker && createCatalogThread(catalogWorker, config, jobs, telemetry);
  resources.defer(async () => {
    await Promise.all([jobs.close(), closeUpstreams(gateway), catalogThread?.close()]);
  });
  resources.defer(executor.close);
  // Disposal runs in reverse order, so in-flight requests drain before the upstream clients close.
  resources.defer(httpServer.close);

  await options.beforeServe?.(gateway, operatorKey.generatedKey);

  httpServer.serve(createRouter(gateway, catalogThread, openTelemetry).fetch, publicUrl);

  resources.use(startScheduleTimer(gateway));

  const runningResources = resources.move();
  return { gateway, origin: httpServer.origin, close: () => runningResources.disposeAsync() };
}
