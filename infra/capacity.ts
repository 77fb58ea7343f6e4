export const DEFAULT_REQUESTS_PER_SECOND = 1000;

/** A function is billed for its memory while it waits for a server. test/full/aws/memory.test.ts checks the fit. */
export const DEFAULT_MEMORY_SIZE = 512;

/** Without a fixed threshold, glibc raises it to the size of the largest freed block, and then keeps such blocks. */
export const ALLOCATOR_ENVIRONMENT = { MALLOC_MMAP_THRESHOLD_: String(256 * 1024) };

/**
 * A new account's whole concurrency quota can be 10. A job that waits for the runner uses two executions, so
 * this leaves at least four for requests.
 */
export const DEFAULT_WORKER_CONCURRENCY = 3;

/** API Gateway's default quotas per account, which a stage may not exceed. 13 regions have the lower ones. */
const LOWER_QUOTA = { rateLimit: 2500, burstLimit: 1250 };
const HIGHER_BURST_QUOTA = 5000;

/** Any rate that a region allows by default gets a burst limit that it also allows. */
export function getThrottleSettings(requestsPerSecond: number): { rateLimit: number; burstLimit: number } {
  const burstQuota = requestsPerSecond <= LOWER_QUOTA.rateLimit ? LOWER_QUOTA.burstLimit : HIGHER_BURST_QUOTA;
  return { rateLimit: requestsPerSecond, burstLimit: Math.min(2 * requestsPerSecond, burstQuota) };
}
