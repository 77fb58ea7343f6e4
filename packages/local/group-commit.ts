import { StoreError } from "#storage/errors.ts";
import type { WriteOptions } from "#storage/table.ts";
import { SECOND } from "#util/size-limits.ts";

/** A batch of this many writes indicates load, rather than two calls that coincided. */
const BUSY_BATCH_SIZE = 6;

/** Under load, a batch stays open while each tick adds writes, for at most this many ticks. */
const MAX_BATCH_TICKS = 4;
const TICK_MS = 1;

/** How long to wait for another process's transaction. */
export const LOCK_TIMEOUT_MS = 5 * SECOND;

interface PendingWrite extends WriteOptions {
  run(): void;
  resolve(): void;
  reject(error: StoreError): void;
}

export type CommitFunction = <Result>(write: () => Result, options?: WriteOptions) => Promise<Result>;

/**
 * Batches writes into one transaction per batch. When idle, it commits at the end of the event loop
 * iteration; under load, many calls share one fsync, which is deferred only if every write allows it.
 * `tryTransaction` returns `false` without running the writes while another process holds the lock.
 */
export function createGroupCommit(
  tryTransaction: (writes: () => void, options: WriteOptions) => boolean,
): CommitFunction {
  let pendingWrites: PendingWrite[] = [];
  let isBusy = false;

  function collectBatch(tickCount: number, previousSize: number): void {
    if (isBusy && tickCount < MAX_BATCH_TICKS && pendingWrites.length > previousSize)
      setTimeout(collectBatch, TICK_MS, tickCount + 1, pendingWrites.length);
    else flushBatch(performance.now() + LOCK_TIMEOUT_MS);
  }

  function flushBatch(deadline: number): void {
    const batch = pendingWrites;
    isBusy = batch.length >= BUSY_BATCH_SIZE;

    try {
      const isCommitted = tryTransaction(
        () => {
          for (const write of batch) write.run();
        },
        { deferFlush: batch.every((write) => write.deferFlush) },
      );
      if (!isCommitted) {
        if (performance.now() > deadline) throw new Error("timed out waiting for another process's lock");
        setTimeout(flushBatch, TICK_MS, deadline);
        return;
      }
      for (const write of batch) write.resolve();
    } catch (cause) {
      const error = new StoreError(`The embedded store could not be written: ${cause}`, { cause });
      for (const write of batch) write.reject(error);
    }
    pendingWrites = [];
  }

  return <Result>(write: () => Result, options?: WriteOptions) =>
    new Promise<Result>((resolve, reject) => {
      let result: Result;
      if (pendingWrites.length === 0) setImmediate(collectBatch, 0, 0);
      pendingWrites.push({
        deferFlush: options?.deferFlush,
        run: () => {
          result = write();
        },
        resolve: () => resolve(result),
        reject,
      });
    });
}
