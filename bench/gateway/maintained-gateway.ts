import { startServer } from "#app/serve.ts";
import type { JobQueue } from "#core/ports/jobs.ts";
import { createJsonLinesTelemetry } from "#local/telemetry.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";

// The gateway process of maintenance.ts. It sends its origin, then answers each message with the number of
// workspaces that it has maintained. The message "schedule" starts a cycle, in place of the timer.

const maintainedWorkspaces = new Set<string>();
let queue: JobQueue | undefined;

const { gateway, origin, close } = await startServer({
  data: process.argv[2] ?? "",
  host: "127.0.0.1",
  port: 0,
  operatorKey: OPERATOR_KEY,
  telemetry: createJsonLinesTelemetry(console.error),
  overrideAdapters(adapters) {
    queue = adapters.jobs;
    return {
      ...adapters,
      jobs: { send: (jobs) => adapters.jobs.send(jobs.filter(({ type }) => type !== "schedule")) },
    };
  },
});

// The end of every run reports the lag of the workspace's sinks.
gateway.telemetry.recordSinkLag = (workspace) => void maintainedWorkspaces.add(workspace);

process.on("message", async (message) => {
  if (message === "schedule") await queue?.send([{ type: "schedule" }]);
  process.send?.(maintainedWorkspaces.size);
});
process.once("disconnect", close);
process.send?.(origin);
