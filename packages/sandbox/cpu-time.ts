import type { Worker } from "node:worker_threads";
import { SIZE_LIMITS } from "#util/size-limits.ts";

const MIN_CHECK_INTERVAL_MS = 20;

/**
 * Returns a function that reads the milliseconds that `worker` has used since this call. It measures from outside
 * the thread, because a built-in that never yields cannot be interrupted. Waiting for a call is not counted.
 */
export type CpuClock = (worker: Worker) => () => Promise<number>;

/** Counts the time for which the thread is busy, which also bounds how long a script keeps others waiting. */
export const startBusyClock: CpuClock = (worker) => {
  const baseline = worker.performance.eventLoopUtilization();
  return async () => worker.performance.eventLoopUtilization(baseline).active;
};

/** Counts only the time for which the thread runs, for a process that has a fraction of a core. */
export const startThreadClock: CpuClock = (worker) => {
  async function readMs(): Promise<number> {
    // `cpuUsage` rejects once the thread has exited, which has ended the script.
    const { user, system } = await worker.cpuUsage().catch(() => ({ user: 0, system: 0 }));
    return (user + system) / 1000;
  }
  const baselineMs = readMs();
  return async () => (await readMs()) - (await baselineMs);
};

/** Calls `onExceeded` once `readUsedMs` reaches the limit. Returns the function that stops watching. */
export function watchCpuTime(readUsedMs: () => Promise<number>, onExceeded: () => void): () => void {
  let timer = setTimeout(checkCpuTime, SIZE_LIMITS.scriptCpuMs);
  let isStopped = false;

  async function checkCpuTime(): Promise<void> {
    const remainingMs = SIZE_LIMITS.scriptCpuMs - (await readUsedMs());
    if (isStopped) return;
    if (remainingMs <= 0) onExceeded();
    else timer = setTimeout(checkCpuTime, Math.max(remainingMs, MIN_CHECK_INTERVAL_MS));
  }

  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
