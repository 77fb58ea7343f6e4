import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { StoreError } from "#storage/errors.ts";
import { SECOND } from "#util/size-limits.ts";
import { closeIdleBufferedConnections } from "./buffered-http-handler.ts";

/** The timeout per attempt on Lambda, where two timeouts must leave time for the rest of a call. */
export const LAMBDA_REQUEST_TIMEOUT_MS = 3 * SECOND;

const MAX_ATTEMPTS = 8;
const MAX_TIMEOUTS = 2;
const MAX_CONCURRENCY = 16;

/** DynamoDB's rate limits are per second, so a burst can be throttled for a full second. */
export const THROTTLE_TIMEOUT_MS = 2 * SECOND;

/** Sockets are unlimited, since queuing for one would count against a request's timeout. */
const AGENT_OPTIONS = { keepAlive: true, maxSockets: Number.POSITIVE_INFINITY, timeout: 30 * SECOND };

/** One connection pool per process, like Node's global agents. */
const AGENTS = { httpAgent: new HttpAgent(AGENT_OPTIONS), httpsAgent: new HttpsAgent(AGENT_OPTIONS) };

/**
 * Shared by every AWS client. The SDK's retries are disabled, because they do not distinguish idempotent
 * requests from others.
 */
export function getAwsClientConfig(timeoutMs = LAMBDA_REQUEST_TIMEOUT_MS): {
  maxAttempts: number;
  cacheMiddleware: boolean;
  cacheEndpoints: boolean;
  requestHandler: object;
} {
  return {
    maxAttempts: 1,
    // Clients are never reconfigured, and resolving these on every request costs a quarter of its CPU time.
    cacheMiddleware: true,
    cacheEndpoints: true,
    requestHandler: {
      requestTimeout: timeoutMs,
      throwOnRequestTimeout: true,
      // `requestTimeout` only covers the time until the response headers arrive.
      socketTimeout: timeoutMs,
      ...AGENTS,
    },
  };
}

export function closeIdleAwsConnections(): void {
  closeIdleBufferedConnections();
  for (const { freeSockets } of Object.values(AGENTS)) {
    for (const socket of Object.values(freeSockets).flat()) socket?.destroy();
  }
}

/** The service did not execute a throttled request, so any request can be retried after these errors. */
const THROTTLING_ERROR_NAMES = new Set([
  "ProvisionedThroughputExceededException",
  "RequestLimitExceeded",
  "RequestThrottled",
  "ThrottlingException",
]);

export function isThrottlingError(error: unknown): boolean {
  return error instanceof Error && THROTTLING_ERROR_NAMES.has(error.name);
}

/** Throttling, a server error, or no response. After the last two, the request may have been executed. */
function isTransientError(error: unknown): boolean {
  return (
    isThrottlingError(error) || !(error instanceof Error && "$fault" in error && error.$fault === "client")
  );
}

interface RetryOptions {
  isRetryable?: (error: unknown) => boolean;
  /** How long to retry throttling errors. Other failures get at most `MAX_ATTEMPTS` attempts. */
  throttleTimeoutMs?: number;
}

/** Retries `send` with backoff while `isRetryable` is true. Throws a `StoreError` that names `action`. */
export async function sendAwsRequest<Result>(
  action: string,
  send: () => Promise<Result>,
  { isRetryable = isTransientError, throttleTimeoutMs = THROTTLE_TIMEOUT_MS }: RetryOptions = {},
): Promise<Result> {
  const startedAt = performance.now();
  let failureCount = 0;
  let timeoutCount = 0;

  for (let attempt = 1; ; attempt++) {
    try {
      return await send();
    } catch (cause) {
      if (["TimeoutError", "ETIMEDOUT"].includes(getErrorCode(cause))) timeoutCount++;
      const isExhausted = isThrottlingError(cause)
        ? performance.now() - startedAt >= throttleTimeoutMs
        : ++failureCount === MAX_ATTEMPTS;

      if (isExhausted || timeoutCount === MAX_TIMEOUTS || !isRetryable(cause)) {
        throw new StoreError(`${action} failed: ${getErrorCode(cause)}.`, { cause });
      }
      await sleepWithBackoff(attempt, throttleTimeoutMs);
    }
  }
}

/**
 * Calls `send` for each input, `MAX_CONCURRENCY` at a time. After a failure it starts no more, and throws
 * once the calls in flight have settled.
 */
export async function sendConcurrently<Input>(
  inputs: readonly Input[],
  send: (input: Input) => Promise<unknown>,
): Promise<void> {
  const pendingInputs = inputs.values();
  const failures: unknown[] = [];

  async function runWorker(): Promise<void> {
    for (const input of pendingInputs) {
      await send(input).catch((error) => failures.push(error));
      if (failures.length > 0) return;
    }
  }

  await Promise.all(Array.from({ length: Math.min(inputs.length, MAX_CONCURRENCY) }, runWorker));
  if (failures.length > 0) throw failures[0];
}

/** Sends `inputs` in batches of `batchSize`. `send` returns the unprocessed inputs, which are retried. */
export function sendInBatches<Input>(
  action: string,
  inputs: readonly Input[],
  batchSize: number,
  send: (batch: Input[]) => Promise<Input[]>,
): Promise<void> {
  const batches = Array.from({ length: Math.ceil(inputs.length / batchSize) }, (_, index) =>
    inputs.slice(index * batchSize, (index + 1) * batchSize),
  );

  return sendConcurrently(batches, async (batch) => {
    let remaining = batch;
    let stalledAttempts = 0;

    while (stalledAttempts < MAX_ATTEMPTS) {
      const unprocessed = await sendAwsRequest(action, () => send(remaining));
      if (unprocessed.length === 0) return;

      stalledAttempts = unprocessed.length < remaining.length ? 0 : stalledAttempts + 1;
      remaining = unprocessed;
      await sleepWithBackoff(stalledAttempts + 1);
    }
    throw new StoreError(`${action} failed: the service processed no items in ${MAX_ATTEMPTS} attempts.`);
  });
}

function sleepWithBackoff(attempt: number, throttleTimeoutMs = THROTTLE_TIMEOUT_MS): Promise<void> {
  return sleep(Math.random() * Math.min(10 * 2 ** attempt, throttleTimeoutMs / 10));
}

/** Avoids `error.message`, in which a service may quote the request. */
function getErrorCode(error: unknown): string {
  if (!(error instanceof Error)) return "unknown error";
  return "code" in error ? String(error.code) : error.name;
}
