import { getLambdaPlatform } from "#aws/api-gateway.ts";
import { createDynamoTable } from "#aws/dynamodb-table.ts";
import type { LambdaEnvironment } from "#aws/environment.ts";
import { closeConnectionsAfterFreeze } from "#aws/freeze.ts";
import { createKmsKeyring } from "#aws/kms-keyring.ts";
import { createLambdaExecutor } from "#aws/lambda-executor.ts";
import { createMemoryGuard, type MemoryGuard } from "#aws/memory-guard.ts";
import { createOpenSearch } from "#aws/opensearch-search.ts";
import { createPowertoolsTelemetry, type LambdaTelemetry } from "#aws/powertools-telemetry.ts";
import { closeIdleAwsConnections, LAMBDA_REQUEST_TIMEOUT_MS } from "#aws/retry.ts";
import { clearCaches, createCachedTable } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import type { JobQueue } from "#core/ports/jobs.ts";
import { createRunnerAdapters } from "#runner/adapters.ts";
import { startThreadClock } from "#sandbox/cpu-time.ts";
import { createSandbox } from "#sandbox/sandbox.ts";
import { createWorkerPool } from "#sandbox/worker-pool.ts";
import { createNetwork } from "#upstream/network/network.ts";
import { getAvailableMemoryBytes } from "#util/available-memory.ts";
import { ByteBudget } from "#util/byte-budget.ts";
import { assembleGateway } from "./gateway.ts";
import { addLambdaOpenTelemetry } from "./telemetry/open-telemetry.ts";

/** An instance serves one request, so only a script's calls compete. At 512 MB they get one 5 MB result at a time. */
const RESULT_BUDGET_SHARE = 1 / 40;

const DISABLED_QUEUE: JobQueue = {
  send: () => Promise.reject(new Error("This Lambda function has no permission to enqueue jobs.")),
};

/**
 * Only functions whose IAM role allows it pass `jobs`, `auditArchive` or `isOperatorKey`, so the other bundles include
 * neither client.
 */
export function createLambdaGateway(
  environment: LambdaEnvironment & { AWS_REGION: string },
  {
    jobs = DISABLED_QUEUE,
    auditArchive,
    isOperatorKey = async () => false,
  }: Partial<Pick<Gateway, "jobs" | "auditArchive" | "isOperatorKey">> = {},
): Gateway & { telemetry: LambdaTelemetry; guardMemory: MemoryGuard } {
  const network = createNetwork();
  const telemetry = closeConnectionsAfterFreeze(addLambdaOpenTelemetry(createPowertoolsTelemetry()), () => {
    network.closeIdleConnections();
    closeIdleAwsConnections();
  });
  const table = createCachedTable(
    createDynamoTable({
      timeoutMs: LAMBDA_REQUEST_TIMEOUT_MS,
      tableNames: {
        config: environment.TOOLGATE_CONFIG_TABLE,
        state: environment.TOOLGATE_STATE_TABLE,
        audit: environment.TOOLGATE_AUDIT_TABLE,
      },
    }),
  );
  const keyring = createKmsKeyring({
    wrapping: environment.TOOLGATE_WRAPPING_KEY,
    signing: environment.TOOLGATE_SIGNING_KEY,
  });

  const { TOOLGATE_OPENSEARCH_URL: endpoint, TOOLGATE_OPENSEARCH_SERVICE: service } = environment;
  const signing = service && { service, region: environment.AWS_REGION };
  const search = endpoint ? createOpenSearch({ table, telemetry, endpoint, signing }) : undefined;

  const { TOOLGATE_EXECUTOR_FUNCTION: executorFunction } = environment;
  const executor = executorFunction ? createLambdaExecutor(executorFunction) : undefined;

  const workerPool = createWorkerPool();
  const memoryBytes = getAvailableMemoryBytes();
  const guardMemory = createMemoryGuard(memoryBytes, () => {
    clearCaches(table);
    gateway.search.clearCache();
    workerPool.terminateIdle();
  });

  const platform = getLambdaPlatform(environment);
  const gateway = assembleGateway({
    executor,
    ...createRunnerAdapters(environment),
    network,
    resultBudget: new ByteBudget(memoryBytes * RESULT_BUDGET_SHARE, guardMemory),
    sandbox: createSandbox(startThreadClock, workerPool),
    platform,
    table,
    keyring,
    search,
    jobs,
    auditArchive,
    telemetry,
    isOperatorKey,
  });
  return { ...gateway, telemetry, guardMemory };
}
