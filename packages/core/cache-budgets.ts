/** Not available to caches: the code, and the requests in flight of a small instance. */
const RESERVED_BYTES = 128_000_000;
const MIN_TOTAL_BYTES = 32_000_000;

/** The share of the remaining memory that all caches may use together. */
const CACHE_SHARE = 0.5;

/**
 * Each cache's share of the total. Those that grow with the number of tools are in proportion to what one workspace
 * needs of each, so that no cache thrashes while the others have room.
 */
const SHARES = {
  searchIndexes: 0.4,
  catalogSnapshots: 0.23,
  feedbackSnapshots: 0.08,
  serverLists: 0.07,
  bucketSnapshots: 0.05,
  accessMasks: 0.05,
  effectiveAccess: 0.03,
  ruleSnapshots: 0.03,
  targetMasks: 0.02,
  principalPolicies: 0.02,
  workspaces: 0.02,
};

/** In estimated bytes of heap. */
export type CacheBudgets = Record<keyof typeof SHARES, number>;

export function computeCacheBudgets(availableBytes: number): CacheBudgets {
  const totalBytes = Math.max(MIN_TOTAL_BYTES, CACHE_SHARE * (availableBytes - RESERVED_BYTES));
  const budgets = Object.entries(SHARES).map(([name, share]) => [name, Math.round(share * totalBytes)]);
  return Object.fromEntries(budgets);
}
