import type { LRUCache } from "lru-cache";

/** `LRUCache` refuses an entry larger than its `maxSize`. This caches it instead, and evicts all others. */
export function setWithinBudget<Value extends object>(
  cache: LRUCache<string, Value>,
  key: string,
  value: Value,
  size: number,
): void {
  // `set` ignores the new size of a value that is already cached.
  cache.delete(key);
  cache.set(key, value, { size: Math.min(size, cache.maxSize) });
}
