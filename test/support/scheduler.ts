import { assembleGateway, type GatewayAdapters } from "#app/gateway.ts";
import { getRecordLocators, readSeals } from "#audit/integrity/seals.ts";
import { parseRecordItem, scanShards } from "#audit/records/shards.ts";
import type { Gateway } from "#core/gateway.ts";
import { runJob } from "#core/jobs/jobs.ts";
import type { Job } from "#core/ports/jobs.ts";
import type { Table } from "#storage/table.ts";
import { MINUTE } from "#util/size-limits.ts";

/** Returns another instance on the store and keys of `gateway`. It has written no activity marks. */
export function createInstance(gateway: Gateway, overrides: Partial<GatewayAdapters> = {}): Gateway {
  const { platform, table, keyring, jobs, telemetry, isOperatorKey, auditArchive } = gateway;
  return assembleGateway({
    platform,
    table,
    keyring,
    jobs,
    telemetry,
    isOperatorKey,
    auditArchive,
    ...overrides,
  });
}

/**
 * Runs a `schedule` job and every job that results from it, one after another, and returns the latter.
 * Without `onError`, a failed job throws.
 */
export async function runScheduleCycle(gateway: Gateway, onError?: (error: unknown) => void): Promise<Job[]> {
  const queue: Job[] = [{ type: "schedule" }];
  const jobs = { send: async (sentJobs: readonly Job[]) => void queue.push(...sentJobs) };

  for (const job of queue) await runJob({ ...gateway, jobs }, job, Date.now() + 4 * MINUTE).catch(onError);
  return queue.slice(1);
}

/** Returns the outcome of each stored record of `workspace` that no seal contains. */
export async function listUnsealedOutcomes(table: Table, workspace: string): Promise<string[]> {
  const seals = await Array.fromAsync(readSeals(table, workspace, 1));
  const sealedIds = new Set(seals.flatMap(({ body }) => getRecordLocators(body.rows)).map(({ id }) => id));
  const storedRecords = await Array.fromAsync(scanShards(table, workspace, {}));
  return storedRecords.flatMap(({ id, item }) =>
    sealedIds.has(id) ? [] : (parseRecordItem(item)?.outcome ?? []),
  );
}
