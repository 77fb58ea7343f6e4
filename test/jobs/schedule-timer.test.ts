import { describe, expect, onTestFinished, test, vi } from "vitest";
import { startScheduleTimer } from "#app/schedule-timer.ts";
import { acquireSchedulerLease } from "#core/jobs/scheduler.ts";
import { createLocalQueue } from "#local/job-queue.ts";
import type { Item } from "#storage/table.ts";
import { STORES } from "#test/support/gateway.ts";
import { HOUR, MINUTE, SECOND } from "#util/size-limits.ts";
import { INTERVAL_MS, startScheduledGateway } from "./scheduler-fixture.ts";

describe.each(STORES)("on the %s store", (store) => {
  test("one of eight concurrent processes gets the scheduler's lease, and keeps it by renewing it", async () => {
    const { gateway } = await startScheduledGateway(store);
    const processes = [..."abcdefgh"];
    async function listHolders() {
      const expiryTimes = await Promise.all(processes.map((id) => acquireSchedulerLease(gateway.table, id)));
      return processes.filter((_, index) => expiryTimes[index] === undefined);
    }

    const holders = await listHolders();
    expect(holders).toHaveLength(1);
    vi.setSystemTime(Date.now() + INTERVAL_MS);
    expect(await listHolders()).toEqual(holders);
  });

  test("a lease from a clock that was an hour ahead does not stop scheduling", async () => {
    const { gateway } = await startScheduledGateway(store);
    await acquireSchedulerLease(gateway.table, "ahead");
    vi.setSystemTime(Date.now() - HOUR);

    expect(await acquireSchedulerLease(gateway.table, "correct")).toBeUndefined();
  });
});

function useFakeTimeouts() {
  vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval", "setTimeout", "clearTimeout"] });
}

test("three processes run one schedule job per interval, and one takes over 10 s after the holder stops", async () => {
  const { gateway } = await startScheduledGateway("embedded");
  // In memory, so that a write completes without a real timer.
  let leaseItem: Item | undefined;
  const table = {
    get: async () => [leaseItem],
    async put(item, condition) {
      if (condition.revision !== leaseItem?.revision) return false;
      leaseItem = item;
      return true;
    },
  };
  useFakeTimeouts();
  const startedAt = Date.now();
  const scheduleSeconds = [];
  const jobs = { send: async () => void scheduleSeconds.push((Date.now() - startedAt) / SECOND) };

  const timers = [];
  for (let index = 0; index < 3; index++) {
    timers.push(startScheduleTimer({ ...gateway, table, jobs }));
    await vi.advanceTimersByTimeAsync(MINUTE);
  }
  await vi.advanceTimersByTimeAsync(13 * MINUTE);
  await timers[0][Symbol.asyncDispose]();
  await vi.advanceTimersByTimeAsync(15 * MINUTE);
  for (const timer of timers) await timer[Symbol.asyncDispose]();
  vi.useRealTimers();

  expect(scheduleSeconds).toEqual([300, 600, 900, 1210, 1510, 1810]);
});

test("a process without the lease closes its stream to a server that was removed", async () => {
  const { gateway, createWorkspaceWithServer } = await startScheduledGateway("embedded");
  const { api, agent, upstream } = await createWorkspaceWithServer("acme", { era: "2024-11-05" });
  await agent.call("crm__echo");
  await api.delete("/servers/crm");
  expect(upstream.sessions.size).toBe(1);
  vi.setSystemTime(Date.now() + INTERVAL_MS);
  await acquireSchedulerLease(gateway.table, "another process");

  vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"], now: Date.now() - INTERVAL_MS });
  {
    await using _timer = startScheduleTimer(gateway);
    vi.advanceTimersByTime(INTERVAL_MS);
  }

  await expect.poll(() => upstream.sessions.size).toBe(0);
});

test("the local queue runs 32 maintenance jobs at once, one per workspace, and a schedule job beside them", async () => {
  const startedJobs = [];
  const completion = Promise.withResolvers<void>();
  const queue = createLocalQueue((job) => {
    startedJobs.push(job);
    return completion.promise;
  });
  onTestFinished(queue.close);
  const createJobs = (dueTimes: number[]) =>
    Array.from({ length: 40 }, (_, index) => ({
      type: "maintain" as const,
      workspace: `w${index}`,
      dueTimes,
    }));

  await queue.send(createJobs([]));
  await expect.poll(() => startedJobs.length, { timeout: 20_000 }).toBe(32);
  await queue.send([...createJobs([0]), { type: "schedule" }]);
  await expect.poll(() => startedJobs.slice(32), { timeout: 20_000 }).toEqual([{ type: "schedule" }]);

  completion.resolve();
  await expect.poll(() => startedJobs.slice(33), { timeout: 20_000 }).toEqual(createJobs([]).slice(32));
});
