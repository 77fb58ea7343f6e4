import { open } from "node:fs/promises";

/** The longest time for which a power failure can undo a write whose flush is deferred. */
const FLUSH_DELAY_MS = 100;

export interface DeferredFlush {
  /** Flushes the file within `FLUSH_DELAY_MS`, without blocking the event loop. */
  schedule(): void;
  /** Runs a scheduled flush now. */
  drain(): Promise<void>;
}

/** `path` must not have POSIX locks, which closing any descriptor of a file releases. SQLite's WAL has none. */
export function createDeferredFlush(path: string): DeferredFlush {
  let timer: NodeJS.Timeout | undefined;

  async function flushFile(): Promise<void> {
    await using file = await open(path, "r+");
    await file.datasync();
  }

  async function drain(): Promise<void> {
    if (timer === undefined) return;
    clearTimeout(timer);
    timer = undefined;
    // The next durable commit flushes the same file, and reports the failure to its caller.
    await flushFile().catch(() => {});
  }

  return {
    schedule() {
      timer ??= setTimeout(drain, FLUSH_DELAY_MS).unref();
    },
    drain,
  };
}
