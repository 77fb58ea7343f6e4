import { setImmediate } from "node:timers/promises";

/**
 * The shares of the capacity. `shared` limits all workspaces together, and the remainder is only for a workspace
 * that holds nothing, so that a few stalled workspaces cannot block the others.
 */
const SHARES = { shared: 0.56, workspace: 0.42, principal: 0.35, server: 0.28 };

/** A request yields to smaller ones that arrive up to this long after it, for each of its bytes: 10 s for 5 MB. */
const QUEUE_DELAY_MS_PER_BYTE = 0.002;

export interface BudgetOwner {
  workspace: string;
  principal: string;
  /** Empty for bytes that do not come from a server. */
  server: string;
}

export interface Reservation {
  /** False while it is queued, and after `release`. */
  readonly isGranted: boolean;
  /**
   * Resolves in an event loop iteration that no other reservation gets. Parsing and serializing take several times
   * the reserved bytes, so large results that arrive together must not be processed together.
   */
  waitForTurn(): Promise<void>;
  /** Reduces a granted reservation to at most `bytes`. */
  shrink(bytes: number): void;
  /** Returns the bytes, or leaves the queue. Idempotent. */
  release(): void;
}

interface Entry {
  /** The keys in `#heldBytesByKey` of the workspace, the principal and the server. */
  keys: readonly [string, string, string];
  bytes: number;
  priority: number;
  isGranted: boolean;
  onGranted?(): void;
}

/**
 * A weighted semaphore with fair queueing: the next grant goes to the workspace, then the principal, then the
 * server that holds the least. A limit is checked before a grant, so it can be exceeded by one reservation, and no
 * reservation is too large. It is free of deadlock as long as no holder waits for a second reservation.
 */
export class ByteBudget {
  readonly #capacityBytes: number;
  readonly #heldBytesByKey = new Map<string, number>();
  readonly #onTurn: ((bytes: number) => void) | undefined;
  readonly #queue = new Set<Entry>();
  #heldBytes = 0;
  #lastTurn = Promise.resolve();

  /** `onTurn` runs at the start of each turn, with the size of its reservation. */
  constructor(capacityBytes: number, onTurn?: (bytes: number) => void) {
    this.#onTurn = onTurn;
    this.#capacityBytes = capacityBytes;
  }

  get heldBytes(): number {
    return this.#heldBytes;
  }

  /** If the result is not granted at once, `onGranted` runs later, in a microtask of its own. */
  reserve({ workspace, principal, server }: BudgetOwner, bytes: number, onGranted: () => void): Reservation {
    const entry: Entry = {
      keys: [workspace, `${workspace}\n${principal}`, `${workspace}\n${principal}\n${server}`],
      bytes,
      priority: Date.now() + bytes * QUEUE_DELAY_MS_PER_BYTE,
      isGranted: false,
    };
    // No queued entry is within its limits, so this one overtakes none that could be granted.
    if (this.#isWithinLimits(entry)) this.#grant(entry);
    else this.#queue.add(Object.assign(entry, { onGranted }));

    return {
      get isGranted() {
        return entry.isGranted;
      },
      waitForTurn: () => {
        this.#lastTurn = this.#lastTurn.then(() => setImmediate()).then(() => this.#onTurn?.(entry.bytes));
        return this.#lastTurn;
      },
      shrink: (maxBytes) => this.#shrink(entry, maxBytes),
      release: () => {
        this.#queue.delete(entry);
        this.#shrink(entry, 0);
        entry.isGranted = false;
      },
    };
  }

  #grant(entry: Entry): void {
    entry.isGranted = true;
    this.#addHeldBytes(entry, entry.bytes);
  }

  #shrink(entry: Entry, maxBytes: number): void {
    if (!entry.isGranted || maxBytes >= entry.bytes) return;
    this.#addHeldBytes(entry, maxBytes - entry.bytes);
    entry.bytes = maxBytes;

    while (true) {
      const nextEntry = this.#findNextEntry();
      if (nextEntry === undefined) return;
      this.#queue.delete(nextEntry);
      this.#grant(nextEntry);
      queueMicrotask(() => nextEntry.isGranted && nextEntry.onGranted?.());
    }
  }

  #findNextEntry(): Entry | undefined {
    let nextEntry: Entry | undefined;
    for (const entry of this.#queue) {
      if (this.#isWithinLimits(entry) && (nextEntry === undefined || this.#precedes(entry, nextEntry)))
        nextEntry = entry;
    }
    return nextEntry;
  }

  #precedes(entry: Entry, other: Entry): boolean {
    for (const level of [0, 1, 2] as const) {
      const difference = this.#getHeldBytes(entry.keys[level]) - this.#getHeldBytes(other.keys[level]);
      if (difference !== 0) return difference < 0;
    }
    return entry.priority < other.priority;
  }

  #isWithinLimits({ keys: [workspace, principal, server] }: Entry): boolean {
    const capacityBytes = this.#capacityBytes;
    if (this.#getHeldBytes(workspace) === 0) return this.#heldBytes < capacityBytes;

    return (
      this.#heldBytes < capacityBytes * SHARES.shared &&
      this.#getHeldBytes(workspace) < capacityBytes * SHARES.workspace &&
      this.#getHeldBytes(principal) < capacityBytes * SHARES.principal &&
      this.#getHeldBytes(server) < capacityBytes * SHARES.server
    );
  }

  #getHeldBytes(key: string): number {
    return this.#heldBytesByKey.get(key) ?? 0;
  }

  #addHeldBytes({ keys }: Entry, bytes: number): void {
    this.#heldBytes += bytes;
    for (const key of keys) {
      const heldBytes = this.#getHeldBytes(key) + bytes;
      if (heldBytes === 0) this.#heldBytesByKey.delete(key);
      else this.#heldBytesByKey.set(key, heldBytes);
    }
  }
}
