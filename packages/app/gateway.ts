import { pickRandomShard } from "#audit/records/audit-record.ts";
import type { Gateway } from "#core/gateway.ts";
import { createActivityMarker } from "#core/jobs/activity.ts";
import type { CallExecutor } from "#core/ports/executor.ts";
import type { UpstreamClient } from "#core/ports/upstream.ts";
import { createResultBudget } from "#core/result-budget.ts";
import { createSandbox } from "#sandbox/sandbox.ts";
import { createEmbeddedSearch } from "#search/embedded-search.ts";
import { createCredentials } from "#upstream/credentials/credentials.ts";
import { createMcpClient } from "#upstream/mcp/client.ts";
import { createNetwork, type GuardedNetwork } from "#upstream/network/network.ts";
import { createOpenApiClient } from "#upstream/openapi/client.ts";
import { getAvailableMemoryBytes } from "#util/available-memory.ts";

const DISABLED_EXECUTOR: CallExecutor = {
  start: () => Promise.reject(new Error("This instance cannot start background calls.")),
};

/** The dependencies that differ between `toolgate serve` and the Lambda functions. */
export interface GatewayAdapters
  extends Pick<
    Gateway,
    "platform" | "table" | "keyring" | "jobs" | "telemetry" | "isOperatorKey" | "auditArchive"
  > {
  /** Defaults to the embedded index. */
  search?: Gateway["search"];
  /** The stdio client. Without it, command servers are rejected. */
  commands?: UpstreamClient;
  commandHost?: Gateway["commandHost"];
  network?: GuardedNetwork;
  sandbox?: Gateway["sandbox"];
  resultBudget?: Gateway["resultBudget"];
  /** Defaults to a random shard for each record. */
  pickAuditShard?: Gateway["pickAuditShard"];
  /** Without it, calls that would run in the background are rejected. */
  executor?: CallExecutor;
}

export function assembleGateway({
  commands,
  search,
  network = createNetwork(),
  executor = DISABLED_EXECUTOR,
  sandbox = createSandbox(),
  resultBudget = createResultBudget(getAvailableMemoryBytes()),
  pickAuditShard = pickRandomShard,
  ...adapters
}: GatewayAdapters): Gateway {
  const { table, keyring, telemetry, platform } = adapters;

  return {
    ...adapters,
    pickAuditShard,
    markActive: createActivityMarker(table),
    network,
    executor,
    upstreams: {
      remote: createMcpClient({ table, network }),
      openapi: createOpenApiClient({ network }),
      command: commands,
    },
    credentials: createCredentials({ table, keyring, network, publicUrl: platform.publicUrl }),
    search: search ?? createEmbeddedSearch({ table, telemetry }),
    sandbox,
    resultBudget,
  };
}

/** Also aborts the syncs of command servers. The sync of a remote server continues until its timeout. */
export async function closeUpstreams({ upstreams }: Gateway): Promise<void> {
  await Promise.all(Object.values(upstreams).map((client) => client?.close?.()));
}
