import * as z from "zod";

/** A background job. Any job may run more than once, also concurrently with itself. */
export const jobSchema = z.discriminatedUnion("type", [
  /** Sent every few minutes. Enqueues `maintain` for each workspace that is due. */
  z.object({ type: z.literal("schedule") }),
  /**
   * Seals audit records, updates search feedback, cleans up, and enqueues `sync` for each server that is due.
   * `dueTimes` identifies the workspace's due entries. Without it, the job runs even if nothing is due.
   */
  z.object({ type: z.literal("maintain"), workspace: z.string(), dueTimes: z.array(z.int()).optional() }),
  z.object({ type: z.literal("sync"), workspace: z.string(), server: z.string() }),
  /** Runs until its deadline and saves a checkpoint. `maintain` enqueues it again until the erasure is complete. */
  z.object({ type: z.literal("erase"), workspace: z.string() }),
]);
export type Job = z.infer<typeof jobSchema>;

/** Returns the fields that say what `job` works on, for logs and for deduplication. */
export function getJobIdentity(job: Job): Record<string, string> {
  return job.type === "maintain" ? { type: job.type, workspace: job.workspace } : job;
}

export interface JobQueue {
  send(jobs: readonly Job[]): Promise<void>;
}
