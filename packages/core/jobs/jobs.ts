import type { Gateway } from "#core/gateway.ts";
import type { Job } from "#core/ports/jobs.ts";
import { syncServer } from "#core/servers/sync.ts";
import { continueErasure } from "#core/workspaces/lifecycle.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { RequestError } from "#util/errors.ts";
import { runScheduledMaintenance } from "./scheduled-maintenance.ts";
import { enqueueDueWorkspaces } from "./scheduler.ts";

/** Each workspace and each server has its own job, so that a slow or large one does not delay the others. */
export async function runJob(gateway: Gateway, job: Job, deadline: number): Promise<void> {
  if (job.type === "schedule") return enqueueDueWorkspaces(gateway, deadline);
  if (job.type === "erase") return continueErasure(gateway, job.workspace, deadline);

  try {
    if (job.type === "maintain") await runScheduledMaintenance(gateway, job, deadline);
    else await syncServer(gateway, await loadWorkspace(gateway.table, job.workspace), job.server, deadline);
  } catch (error) {
    // The server was deleted, or the workspace was suspended or erased, after the job was enqueued.
    if (!(error instanceof RequestError)) throw error;
  }
}
