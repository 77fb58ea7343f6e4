import { getLatestSeal } from "#audit/integrity/seals.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { isHostedCommand } from "#core/servers/hosted-commands.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { isFailing, loadSyncHistories } from "#core/servers/sync-history.ts";
import type { Table } from "#storage/table.ts";
import { getIdTimestamp } from "#util/ids.ts";
import { DAY, MINUTE } from "#util/size-limits.ts";
import { DUE_NOW, getNextDailyRunTime } from "./due-index.ts";

const SYNC_INTERVAL_MS = 30 * MINUTE;
const FAILING_SYNC_INTERVAL_MS = 4 * MINUTE;

/**
 * Enqueues a `sync` job for each server that is due, and returns the earliest due time of any server. That
 * time has passed if a job was enqueued, so the next run repeats a lost job and cleans up after a finished one.
 */
export async function enqueueDueSyncs(
  gateway: Gateway,
  workspace: Workspace,
  isActive: boolean,
): Promise<number> {
  const { table, jobs } = gateway;
  if (workspace.status !== "active" || workspace.serverCount === 0) return Number.POSITIVE_INFINITY;

  const servers = [...(await loadAllServers(table, workspace)).values()];
  const histories = await loadSyncHistories(table, workspace.id, servers);
  const lastActiveAt = isActive ? Date.now() : await getLastRecordTime(table, workspace);

  const syncs = servers.map((server) => {
    const lastAttemptAt = histories.get(server.name)?.lastAttemptAt;
    if (lastAttemptAt === undefined) return { server: server.name, dueAt: DUE_NOW };

    const attemptedAt = Date.parse(lastAttemptAt);
    const earliestAt = attemptedAt + getSyncIntervalMs(gateway, server);
    // Waiting as long as the workspace had been idle doubles the interval, until syncs join its daily run.
    const idleMs = attemptedAt - lastActiveAt;
    const backoffAt = Math.min(attemptedAt + idleMs, getNextDailyRunTime(workspace.id, attemptedAt));
    return { server: server.name, dueAt: Math.max(earliestAt, backoffAt) };
  });

  const dueSyncs = syncs.filter(({ dueAt }) => dueAt <= Date.now());
  await jobs.send(dueSyncs.map(({ server }) => ({ type: "sync", workspace: workspace.id, server })));
  return Math.min(...syncs.map(({ dueAt }) => dueAt));
}

/** Each sync of a hosted command starts a billed environment, and its package changes only in an upgrade. */
function getSyncIntervalMs(gateway: Gateway, server: Server): number {
  if (server.status === "installing") return FAILING_SYNC_INTERVAL_MS;
  if (isHostedCommand(gateway, server)) return isFailing(server.status) ? SYNC_INTERVAL_MS : DAY;
  return isFailing(server.status) ? FAILING_SYNC_INTERVAL_MS : SYNC_INTERVAL_MS;
}

async function getLastRecordTime(table: Table, { id, createdAt }: Workspace): Promise<number> {
  const latestSeal = await getLatestSeal(table, id);
  return latestSeal === undefined ? Date.parse(createdAt) : getIdTimestamp(latestSeal.header.through);
}
