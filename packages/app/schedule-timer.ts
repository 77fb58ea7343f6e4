import type { Gateway } from "#core/gateway.ts";
import { closeOrphanedChannels } from "#core/jobs/maintenance.ts";
import { acquireSchedulerLease, SCHEDULE_INTERVAL_MINUTES } from "#core/jobs/scheduler.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { createRandomId } from "#util/ids.ts";
import { MINUTE } from "#util/size-limits.ts";

const INTERVAL_MS = SCHEDULE_INTERVAL_MINUTES * MINUTE;

/**
 * Enqueues `schedule` jobs while this process holds the scheduler's lease, and takes the lease over as soon
 * as another holder lets it expire. Disposal stops the timers and waits for their work.
 */
export function startScheduleTimer(gateway: Gateway): AsyncDisposable {
  const holder = createRandomId();
  const runningTasks = new Set<Promise<void>>();
  let isStopped = false;

  function startTask(task: Promise<void>): void {
    const runningTask = task
      .catch((error: unknown) => reportUnexpectedError(gateway.telemetry, "A scheduled task failed.", error))
      .finally(() => runningTasks.delete(runningTask));
    runningTasks.add(runningTask);
  }

  function setLeaseTimer(delayMs: number): NodeJS.Timeout {
    return setTimeout(() => startTask(scheduleOrStandBy()), delayMs);
  }

  async function scheduleOrStandBy(): Promise<void> {
    // First, so that neither a slow nor a failed attempt delays the next.
    leaseTimer = setLeaseTimer(INTERVAL_MS);
    const leaseExpiresAt = await acquireSchedulerLease(gateway.table, holder);
    if (isStopped) return;
    if (leaseExpiresAt === undefined) return gateway.jobs.send([{ type: "schedule" }]);

    clearTimeout(leaseTimer);
    leaseTimer = setLeaseTimer(Math.max(0, leaseExpiresAt - Date.now()));
  }

  let leaseTimer = setLeaseTimer(INTERVAL_MS);
  // Every process has its own channels, which the lease holder's maintenance cannot close.
  const channelTimer = setInterval(() => startTask(closeOrphanedChannels(gateway)), INTERVAL_MS);

  return {
    async [Symbol.asyncDispose]() {
      isStopped = true;
      clearTimeout(leaseTimer);
      clearInterval(channelTimer);
      await Promise.all(runningTasks);
    },
  };
}
