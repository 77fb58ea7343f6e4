import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { getJobIdentity, type Job, type JobQueue } from "#core/ports/jobs.ts";

const SYNC_CONCURRENCY = 8;

/** Maintenance mostly waits: for the store, for writes in flight to settle, and for audit sinks. */
const OTHER_JOB_CONCURRENCY = 32;

/** Spreads a burst of jobs, so that calls run between them. It allows 20,000 jobs in five minutes. */
const START_INTERVAL_MS = 15;

export interface LocalQueue extends JobQueue {
  /**
   * Drops the jobs that have not started, which the next `schedule` job enqueues again, and waits for the
   * running ones.
   */
  close(): Promise<void>;
}

/**
 * Runs jobs in this process. Syncs have their own concurrency limit, so that unresponsive servers do not
 * delay maintenance.
 */
export function createLocalQueue(runJob: (job: Job) => Promise<void>): LocalQueue {
  const limiters = { sync: pLimit(SYNC_CONCURRENCY), other: pLimit(OTHER_JOB_CONCURRENCY) };
  const queuedJobKeys = new Set<string>();
  const runningJobs = new Set<Promise<void>>();
  const startLimiter = pLimit(1);
  let isClosed = false;

  /** Resolves at least `START_INTERVAL_MS` after the previous call's promise did. */
  function waitForStart(): Promise<void> {
    const turn = startLimiter(() => {});
    void startLimiter(() => (isClosed ? undefined : sleep(START_INTERVAL_MS)));
    return turn;
  }

  async function startJob(job: Job, jobKey: string): Promise<void> {
    if (job.type !== "sync") await waitForStart();
    const jobPromise = isClosed ? Promise.resolve() : runJob(job);
    runningJobs.add(jobPromise);
    await jobPromise;
    runningJobs.delete(jobPromise);
    queuedJobKeys.delete(jobKey);
  }

  return {
    async send(jobs) {
      for (const job of jobs) {
        // A workspace has one `maintain` job at a time. The entries that it lacks stay due for the next.
        const jobKey = JSON.stringify(getJobIdentity(job));
        if (queuedJobKeys.has(jobKey)) continue;

        queuedJobKeys.add(jobKey);
        // A `schedule` job must not wait behind the backlog of the previous one.
        if (job.type === "schedule") void startJob(job, jobKey);
        else void limiters[job.type === "sync" ? "sync" : "other"](startJob, job, jobKey);
      }
    },

    async close() {
      isClosed = true;
      await Promise.all(runningJobs);
    },
  };
}
