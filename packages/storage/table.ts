/** Three tables, so that IAM can grant separate access to configuration, mutable state and the audit log. */
export const TABLE_NAMES = ["config", "state", "audit"] as const;
export type TableName = (typeof TABLE_NAMES)[number];

/**
 * DynamoDB allows 400 KB per item, including keys and attribute names. Every adapter rejects a larger value.
 */
export const MAX_VALUE_BYTES = 390_000;

export interface Partition {
  table: TableName;
  /** Starts with `<workspace>#`, or with `#` for deployment-wide items. At most 900 bytes. */
  partition: string;
}

export interface ItemKey extends Partition {
  /** Not empty, at most 900 bytes. Ordered by its UTF-8 bytes. */
  sort: string;
}

export interface Item extends ItemKey {
  format: number;
  /** Unique per write, which makes a conditional write safe to retry after a lost response. */
  revision: string;
  /** A counter's value is its count, in decimal digits. */
  value: string | Uint8Array;
  /**
   * Milliseconds since the epoch. The store deletes expired items asynchronously, so readers must check it.
   */
  expiresAt?: number;
}

export type WriteCondition = "absent" | { revision: string };

export interface WriteOptions {
  /**
   * Lets the write resolve once it survives the death of the process, shortly before it survives a power failure.
   * A later durable write implies that this one is durable.
   */
  deferFlush?: boolean;
}

export interface KeyRange extends Partition {
  /** Inclusive. */
  from?: string;
  /** Exclusive. */
  to?: string;
  descending?: boolean;
  limit: number;
  /** Returns every `value` empty. */
  keysOnly?: boolean;
}

export interface CounterIncrement {
  amount: number;
  /** The increment is not applied if the count would exceed this. */
  ceiling?: number;
  /** Must be the same for every increment of one counter. */
  expiresAt: number;
}

/**
 * The database port. Reads are strongly consistent, and a write without `deferFlush` is durable when it resolves.
 * A write that its condition prevented returns `false`; any other failure throws `StoreError`.
 */
export interface Table {
  /** Accepts any number of `keys` from any tables, and returns the items in the same order. */
  get(keys: readonly ItemKey[]): Promise<(Item | undefined)[]>;
  put(item: Item, condition?: WriteCondition, options?: WriteOptions): Promise<boolean>;
  /** Accepts any number of `items` with distinct keys. Not atomic. */
  putAll(items: readonly Item[]): Promise<void>;
  delete(key: ItemKey, condition?: { revision: string }): Promise<boolean>;
  /** Counters start at zero. Never retried after an ambiguous failure, which could count twice. */
  add(key: ItemKey, increment: CounterIncrement): Promise<boolean>;
  /** Returns fewer than `limit` items only at the end of the range. */
  query(range: KeyRange): Promise<Item[]>;
  /**
   * Deletes one batch of the items whose partition starts with `prefix`. Returns a cursor if more may remain.
   */
  erase(table: TableName, prefix: string, cursor?: string): Promise<string | undefined>;
}
