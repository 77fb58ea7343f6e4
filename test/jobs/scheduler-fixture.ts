import { onTestFinished, vi } from "vitest";
import { createCachedTable } from "#core/caches.ts";
import { listDueWorkspaces } from "#core/jobs/due-index.ts";
import type { Job } from "#core/ports/jobs.ts";
import { createMeteredTable } from "#test/support/audit-log.ts";
import { startFixtureServer } from "#test/support/fixture-server.ts";
import { type STORES, startGateway } from "#test/support/gateway.ts";
import { runScheduleCycle } from "#test/support/scheduler.ts";
import { DAY, MINUTE } from "#util/size-limits.ts";

export const INTERVAL_MS = 5 * MINUTE;

/** Starts a gateway on an empty store, whose clock stands still and whose jobs run only in `runCycle`. */
export async function startScheduledGateway(store: (typeof STORES)[number]) {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.parse("2027-03-01T00:00:00Z") });
  onTestFinished(() => void vi.useRealTimers());

  let meter: ReturnType<typeof createMeteredTable>["meter"];
  const server = await startGateway({
    store,
    overrideAdapters(adapters) {
      const meteredStore = createMeteredTable(adapters.table);
      meter = meteredStore.meter;
      return { ...adapters, table: createCachedTable(meteredStore.table), jobs: { send: async () => {} } };
    },
  });
  const fixture = await startFixtureServer();
  onTestFinished(async () => {
    await server.close();
    await fixture.close();
  });
  const { gateway } = server;

  /** Advances the clock by one interval, and runs the jobs that are then due. */
  function runCycle(): Promise<Job[]> {
    vi.setSystemTime(Date.now() + INTERVAL_MS);
    return runScheduleCycle(gateway);
  }

  /** Returns the number of intervals until something is due, by bisection of the index. */
  async function countIdleIntervals(maxCount: number): Promise<number> {
    let [low, high] = [0, maxCount];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((await listDueWorkspaces(gateway.table, Date.now() + middle * INTERVAL_MS)).size > 0)
        high = middle - 1;
      else low = middle;
    }
    return low;
  }

  /** Runs the cycles of `durationMs`, skipping those with nothing due. Returns the jobs with their times. */
  async function runFor(durationMs: number): Promise<(Job & { time: number })[]> {
    const endTime = Date.now() + durationMs;
    const jobs = [];
    while (Date.now() < endTime) {
      const maxCount = Math.min(endTime - Date.now(), DAY) / INTERVAL_MS - 1;
      const hasDueWork = (await listDueWorkspaces(gateway.table, Date.now())).size > 0;
      if (!hasDueWork) vi.setSystemTime(Date.now() + (await countIdleIntervals(maxCount)) * INTERVAL_MS);
      jobs.push(...(await runCycle()).map((job) => ({ ...job, time: Date.now() })));
    }
    return jobs;
  }

  async function createWorkspaceWithServer(id: string, serverOptions = {}, settings = {}) {
    const workspace = await server.createWorkspace({ id });
    const upstream = fixture.add({ tools: ["echo"], ...serverOptions });
    await workspace.addServer("crm", upstream, settings);
    return { ...workspace, upstream };
  }

  const countItems = async (table: "config" | "state" | "audit", partition: string) =>
    (await gateway.table.query({ table, partition, limit: 1000 })).length;

  return { ...server, meter, fixture, runCycle, runFor, createWorkspaceWithServer, countItems };
}
