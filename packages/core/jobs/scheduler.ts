import type { Gateway } from "#core/gateway.ts";
import { workspaceRegistry } from "#core/workspaces/lifecycle.ts";
import { DEPLOYMENT_SCOPE, defineItemKind, getNextSortKey } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import { DAY, MINUTE, SECOND } from "#util/size-limits.ts";
import { createEntryItem, createMarkItem, getNextDailyRunTime, listDueWorkspaces } from "./due-index.ts";

/** The interval between `schedule` jobs. */
export const SCHEDULE_INTERVAL_MINUTES = 5;

/** A little longer than the interval, so that a live holder renews the lease before it expires. */
const LEASE_DURATION_MS = SCHEDULE_INTERVAL_MINUTES * MINUTE + 10 * SECOND;

const WORKSPACES_PER_PAGE = 1000;

/** The time that the first pass leaves for enqueuing jobs. */
const ENQUEUE_MARGIN_MS = MINUTE;

/** The checkpoint of the daily pass over all workspaces. */
interface RegistryPass {
  startedAt: number;
  /** The last workspace that was visited. Absent once the pass is complete. */
  cursor?: string;
  /** No earlier pass has completed, so records may have been written without marks, by release 0.2.0. */
  isFirst: boolean;
}

const registryPasses = defineItemKind<RegistryPass>("config", "registry-pass");
const schedulerLeases = defineItemKind<{ holder: string; renewedAt: number }>("config", "scheduler-lease");

/** Enqueues a `maintain` job for each workspace that is due. */
export async function enqueueDueWorkspaces({ table, jobs }: Gateway, deadline: number): Promise<void> {
  try {
    await continueRegistryPass(table, deadline - ENQUEUE_MARGIN_MS);
  } finally {
    const dueWorkspaces = await listDueWorkspaces(table, Date.now());
    await jobs.send(
      [...dueWorkspaces].map(([workspace, dueTimes]) => ({ type: "maintain", workspace, dueTimes })),
    );
  }
}

/**
 * Acquires or renews the right to run `schedule` jobs among the processes that share `table`. Returns
 * `undefined` on success, or else the time at which the other holder's lease expires.
 */
export async function acquireSchedulerLease(table: Table, holder: string): Promise<number | undefined> {
  const now = Date.now();
  const lease = await schedulerLeases.update(
    table,
    schedulerLeases.getKey(DEPLOYMENT_SCOPE, "lease"),
    (current) =>
      // `Math.abs`, so that a lease from a clock that was far ahead does not stop scheduling.
      current !== undefined &&
      current.holder !== holder &&
      Math.abs(now - current.renewedAt) < LEASE_DURATION_MS
        ? current
        : { holder, renewedAt: now },
  );
  return lease.holder === holder ? undefined : lease.renewedAt + LEASE_DURATION_MS;
}

/**
 * Writes each workspace's entry for its next daily run, so that a lost mark or entry delays work but never
 * drops it. Visits one page per call. The first pass marks every workspace as active, and does not pause.
 */
async function continueRegistryPass(table: Table, deadline: number): Promise<void> {
  const key = registryPasses.getKey(DEPLOYMENT_SCOPE, "pass");
  const now = Date.now();
  const storedPass = await registryPasses.get(table, key);
  if (storedPass && storedPass.cursor === undefined && Math.abs(now - storedPass.startedAt) < DAY) return;

  const pass: RegistryPass =
    storedPass?.cursor === undefined ? { startedAt: now, isFirst: storedPass === undefined } : storedPass;
  do {
    const { items, nextCursor } = await workspaceRegistry.list(table, {
      ...workspaceRegistry.getPartition(DEPLOYMENT_SCOPE),
      from: getNextSortKey(pass.cursor),
      limit: WORKSPACES_PER_PAGE,
    });
    await table.putAll(
      items
        .filter(({ state }) => state !== "erased")
        .map(({ id }) =>
          pass.isFirst ? createMarkItem(id) : createEntryItem(id, getNextDailyRunTime(id, now)),
        ),
    );
    pass.cursor = nextCursor;
    await table.put(registryPasses.createItem(key, pass));
  } while (pass.isFirst && pass.cursor !== undefined && Date.now() < deadline);
}
