import type { LambdaTelemetry } from "#aws/powertools-telemetry.ts";
import { reportUnexpectedError, type Telemetry } from "#core/ports/telemetry.ts";
import { isSdkDisabled, readOtlpProtocol } from "./environment.ts";
import type { Metrics } from "./metrics.ts";
import type { Sdk } from "./sdk.ts";

/** Without an OTLP endpoint, the SDK is loaded at the first scrape, or once this many measurements are buffered. */
const MAX_BUFFERED_MEASUREMENTS = 1000;

/** Measurements are recorded in batches, which costs less CPU time and delays no response. */
const BATCH_DELAY_MS = 100;

export interface OpenTelemetry {
  telemetry: Telemetry;
  /** Whether a signal is exported over OTLP. If so, `loadSdk` must resolve before the first request. */
  isExporting: boolean;
  /** Also records the buffered measurements, so that a scrape or flush includes them. */
  loadSdk(): Promise<Sdk>;
  shutdown(): Promise<void>;
}

/** Adds spans and metrics to `base`, as the `OTEL_*` variables specify. Returns `undefined` if the SDK is disabled. */
export function createOpenTelemetry(base: Telemetry): OpenTelemetry | undefined {
  if (isSdkDisabled()) return undefined;

  const protocols = { traces: readOtlpProtocol("TRACES", base), metrics: readOtlpProtocol("METRICS", base) };
  const bufferedMeasurements: ((metrics: Metrics) => void)[] = [];
  let pendingSdk: Promise<Sdk> | undefined;
  let sdk: Sdk | undefined;

  async function loadSdk(): Promise<Sdk> {
    pendingSdk ??= import("./sdk.ts").then(({ startSdk }) => startSdk(protocols, base));
    sdk = await pendingSdk;
    recordBatch(sdk);
    return sdk;
  }

  function recordBatch({ metrics }: Sdk): void {
    for (const measurement of bufferedMeasurements.splice(0)) measurement(metrics);
  }

  function recordMeasurement(measurement: (metrics: Metrics) => void): void {
    const bufferedCount = bufferedMeasurements.push(measurement);
    if (sdk !== undefined && bufferedCount === 1) setTimeout(recordBatch, BATCH_DELAY_MS, sdk).unref();
    else if (bufferedCount === MAX_BUFFERED_MEASUREMENTS)
      loadSdk().catch((error) =>
        reportUnexpectedError(base, "The OpenTelemetry SDK could not be loaded.", error),
      );
  }

  const telemetry: Telemetry = {
    log: (level, message, fields) => base.log(level, message, fields),

    count(metric, errorType) {
      base.count(metric);
      recordMeasurement((metrics) => metrics.count(metric, errorType));
    },

    startOperation(operation) {
      const startedAt = performance.now();
      const span = sdk?.tracing?.startSpan(operation);
      return {
        trace: span?.trace,
        end(outcome) {
          const durationMs = performance.now() - startedAt;
          span?.end(outcome);
          // A buffered measurement must not retain a name of unbounded length.
          const measuredOperation = outcome.isTargetUnverified
            ? { ...operation, target: undefined }
            : operation;
          recordMeasurement(createDurationMeasurement(measuredOperation, outcome, durationMs));
        },
      };
    },

    recordSinkLag: (workspace, sinks) =>
      recordMeasurement((metrics) => metrics.recordSinkLag(workspace, sinks)),
  };

  return {
    telemetry,
    isExporting: protocols.traces !== undefined || protocols.metrics !== undefined,
    loadSdk,
    shutdown: async () => pendingSdk && (await loadSdk()).shutdown(),
  };
}

/** Flushes before each invocation returns, because Lambda then freezes the process. */
export function addLambdaOpenTelemetry(base: LambdaTelemetry): LambdaTelemetry {
  const openTelemetry = createOpenTelemetry(base);
  if (!openTelemetry?.isExporting) return base;

  return {
    ...openTelemetry.telemetry,
    runInvocation: (invocation, handler) =>
      base.runInvocation(invocation, async () => {
        await openTelemetry.loadSdk();
        try {
          return await handler();
        } finally {
          await (await openTelemetry.loadSdk()).flush();
        }
      }),
  };
}

function createDurationMeasurement(
  ...args: Parameters<Metrics["recordDuration"]>
): (metrics: Metrics) => void {
  return (metrics) => metrics.recordDuration(...args);
}
