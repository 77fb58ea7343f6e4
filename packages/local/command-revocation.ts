import type { Gateway } from "#core/gateway.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import type { UpstreamTarget } from "#core/ports/upstream.ts";
import { findServer } from "#core/servers/servers.ts";
import { findWorkspace } from "#core/workspaces/workspace.ts";
import { StoreError } from "#storage/errors.ts";
import type { ChannelRevocation } from "#upstream/mcp/connection-pool.ts";

/**
 * Returns how to stop a process of `target`, or `undefined` if it may keep running. It reads the store, because
 * another thread or process may have changed the workspace.
 */
export async function findCommandRevocation(
  { table, telemetry }: Pick<Gateway, "table" | "telemetry">,
  target: UpstreamTarget,
): Promise<ChannelRevocation | undefined> {
  try {
    const workspace = await findWorkspace(table, target.workspace);
    if (workspace === undefined) return "immediate";

    const server = await findServer(table, workspace, target.server.name);
    return workspace.status === "active" && server?.generation === target.server.generation
      ? undefined
      : "when-idle";
  } catch (error) {
    // No call runs while the store is unavailable, and the next check repeats the read.
    if (!(error instanceof StoreError))
      reportUnexpectedError(telemetry, "A command's workspace could not be read.", error, {
        workspace: target.workspace,
      });
    return undefined;
  }
}
