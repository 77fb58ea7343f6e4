import { Worker } from "node:worker_threads";
import { MINUTE } from "#util/size-limits.ts";

/**
 * Far more V8 stack than QuickJS uses at its own stack limit, so that QuickJS detects deep recursion first.
 */
const STACK_SIZE_MB = 32;

/**
 * The thread's own heap holds only copies of the values that enter and leave QuickJS. Under the default limits,
 * hundreds of megabytes of them would stay uncollected.
 */
const HEAP_LIMITS = { maxYoungGenerationSizeMb: 2, maxOldGenerationSizeMb: 256 };

export interface WorkerPool {
  /** Returns the most recently used idle worker, or else a new one. */
  acquire(): Worker;
  /** Returns `worker` to the pool. It is terminated after one idle minute. */
  release(worker: Worker): void;
  terminateIdle(): void;
}

export function createWorkerPool(): WorkerPool {
  const idleTimers = new Map<Worker, NodeJS.Timeout>();

  function removeFromPool(worker: Worker): void {
    clearTimeout(idleTimers.get(worker));
    idleTimers.delete(worker);
  }

  function terminateWorker(worker: Worker): void {
    removeFromPool(worker);
    void worker.terminate();
  }

  function startWorker(): Worker {
    const worker = new Worker(new URL("./sandbox-worker.mjs", import.meta.url), {
      env: {},
      execArgv: [],
      resourceLimits: { stackSizeMb: STACK_SIZE_MB, ...HEAP_LIMITS },
    });
    return worker.on("error", () => removeFromPool(worker));
  }

  return {
    acquire() {
      const worker = [...idleTimers.keys()].at(-1) ?? startWorker();
      removeFromPool(worker);
      return worker;
    },

    release(worker) {
      idleTimers.set(worker, setTimeout(terminateWorker, MINUTE, worker).unref());
      worker.unref();
    },

    terminateIdle() {
      for (const worker of idleTimers.keys()) terminateWorker(worker);
    },
  };
}
