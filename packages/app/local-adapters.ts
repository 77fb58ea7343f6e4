import { createOpenSearch } from "#aws/opensearch-search.ts";
import { findCommandRevocation } from "#local/command-revocation.ts";
import { createLocalKeyring, type MasterKeys } from "#local/key-file.ts";
import { createCommandClient } from "#local/stdio-client.ts";
import { sha256 } from "#util/ids.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import type { GatewayAdapters } from "./gateway.ts";

/**
 * The configuration that `toolgate serve` resolves at startup. Structured-cloneable, so that it can be passed
 * to a worker thread.
 */
export interface LocalConfig {
  dataDirectory: string;
  dynamodb?: string;
  opensearch?: string;
  publicUrl: string;
  masterKeys: MasterKeys;
  operatorKeyHash: string;
  isDemo?: boolean;
}

export function createLocalAdapters(
  { dynamodb, opensearch, publicUrl, masterKeys, operatorKeyHash, isDemo }: LocalConfig,
  { table, jobs, telemetry }: Pick<GatewayAdapters, "table" | "jobs" | "telemetry">,
): GatewayAdapters {
  return {
    platform: { publicUrl, maxCallSeconds: SIZE_LIMITS.callSeconds, streams: true, isDemo },
    table,
    // SQLite has no partition limit, and a commit writes fewer pages if its records are adjacent.
    pickAuditShard: dynamodb === undefined ? () => "0" : undefined,
    keyring: createLocalKeyring(masterKeys),
    jobs,
    telemetry,
    isOperatorKey: async (key) => sha256(key) === operatorKeyHash,
    commands: createCommandClient({
      findRevocation: (target) => findCommandRevocation({ table, telemetry }, target),
    }),
    search: opensearch ? createOpenSearch({ table, telemetry, endpoint: opensearch }) : undefined,
  };
}
