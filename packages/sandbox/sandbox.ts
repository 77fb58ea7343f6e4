import type { Sandbox } from "#core/ports/sandbox.ts";
import { startBusyClock } from "./cpu-time.ts";
import { LIMIT_MESSAGES } from "./messages.ts";
import { createFairSemaphore } from "./permits.ts";
import { superviseScript } from "./supervisor.ts";
import { createWorkerPool } from "./worker-pool.ts";

const CANCELLED_MESSAGE = "The script was cancelled.";
const QUEUE_TIMEOUT_MESSAGE =
  "The script did not start in time, because too many others are running. Try again later.";

/** Runs each script in QuickJS on a worker thread that can be terminated. Threads are started on demand. */
export function createSandbox(cpuClock = startBusyClock, workerPool = createWorkerPool()): Sandbox {
  const acquirePermit = createFairSemaphore();

  return async (script) => {
    if (script.signal?.aborted) return { ok: false, message: CANCELLED_MESSAGE, logs: [] };

    const abortController = new AbortController();
    const cancelScript = () => abortController.abort(CANCELLED_MESSAGE);
    const timer = setTimeout(
      () => abortController.abort(LIMIT_MESSAGES.deadline),
      script.deadline - Date.now(),
    );
    script.signal?.addEventListener("abort", cancelScript);

    const releasePermit = await acquirePermit(script, abortController.signal);
    try {
      if (abortController.signal.aborted)
        return {
          ok: false,
          message: script.signal?.aborted ? CANCELLED_MESSAGE : QUEUE_TIMEOUT_MESSAGE,
          logs: [],
        };
      return await superviseScript(workerPool, script, abortController.signal, cpuClock);
    } finally {
      releasePermit?.();
      clearTimeout(timer);
      script.signal?.removeEventListener("abort", cancelScript);
    }
  };
}
