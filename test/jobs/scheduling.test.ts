import { describe, expect, test, vi } from "vitest";
import { openRecord, writeRecord } from "#audit/records/audit-record.ts";
import { getMarkKey } from "#core/jobs/due-index.ts";
import { runJob } from "#core/jobs/jobs.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { StoreError } from "#storage/errors.ts";
import { seedAuditRecords } from "#test/support/audit-log.ts";
import { getRefusal } from "#test/support/clients.ts";
import { STORES } from "#test/support/gateway.ts";
import { createInstance, listUnsealedOutcomes, runScheduleCycle } from "#test/support/scheduler.ts";
import { DAY, HOUR, MINUTE } from "#util/size-limits.ts";
import { startScheduledGateway } from "./scheduler-fixture.ts";

const CALL = { principal: "ada", kind: "call" } as const;

describe.each(STORES)("on the %s store", (store) => {
  /** Returns a workspace whose own setup needs no more maintenance. */
  async function startWithIdleWorkspace() {
    const environment = await startScheduledGateway(store);
    const workspace = await environment.createWorkspace({ id: "acme" });
    await environment.runFor(3 * HOUR);
    const { table } = environment.gateway;
    const owner = await loadWorkspace(table, "acme");
    return { ...environment, workspace, owner, listUnsealed: () => listUnsealedOutcomes(table, "acme") };
  }

  test("a cycle with nothing due makes 21 reads and no write, however many workspaces there are", async () => {
    const { createWorkspace, runFor, runCycle, meter } = await startScheduledGateway(store);

    for (const ids of [["a"], ["b", "c", "d"]]) {
      for (const id of ids) await createWorkspace({ id });
      await runFor(2 * HOUR);
      const { requests, itemsWritten } = meter;

      expect(await runCycle()).toEqual([]);
      expect([meter.requests - requests, meter.itemsWritten - itemsWritten]).toEqual([21, 0]);
    }
  });

  test("an admin's change in an idle workspace is sealed by the next cycle", async () => {
    const { workspace, runCycle, listUnsealed } = await startWithIdleWorkspace();
    await workspace.api.put("/settings", { learnFromUse: false });
    expect(await listUnsealed()).toEqual(["ok"]);

    await runCycle();

    expect(await listUnsealed()).toEqual([]);
  });

  test("an instance writes one mark per workspace and five minutes, also for concurrent records", async () => {
    const { gateway, owner, meter } = await startWithIdleWorkspace();
    async function countMarksFor20Records() {
      const { itemsWritten } = meter;
      await Promise.all(
        Array.from({ length: 20 }, () => writeRecord(gateway, owner, CALL, "ok", Date.now())),
      );
      return meter.itemsWritten - itemsWritten - 20;
    }

    const markCounts = [];
    for (const elapsedMs of [0, 5 * MINUTE - 1, 1, 0, -HOUR]) {
      vi.setSystemTime(Date.now() + elapsedMs);
      markCounts.push(await countMarksFor20Records());
    }
    expect(markCounts).toEqual([1, 0, 1, 0, 1]);
  });

  test("no record is written if its mark fails, and the next record writes the mark again", async () => {
    const { gateway, owner, runCycle, listUnsealed } = await startWithIdleWorkspace();
    vi.spyOn(gateway.table, "put").mockRejectedValueOnce(new StoreError("The store is unavailable."));

    await expect(writeRecord(gateway, owner, CALL, "ok", Date.now())).rejects.toThrow("unavailable");
    await writeRecord(gateway, owner, CALL, "denied", Date.now());
    expect(await listUnsealed()).toEqual(["denied"]);

    await runCycle();
    expect(await listUnsealed()).toEqual([]);
  });

  test.each([-2 * HOUR, -4 * MINUTE, 0])(
    "a record at the end of a period is sealed if its writer's clock is %i ms off",
    async (skewMs) => {
      const { gateway, owner, runCycle, listUnsealed } = await startWithIdleWorkspace();
      const markedAt = Date.now();
      vi.setSystemTime(markedAt + skewMs);
      await gateway.markActive("acme");
      for (const elapsedMs of [0, 4 * MINUTE]) {
        vi.setSystemTime(markedAt + elapsedMs);
        await runScheduleCycle(gateway);
      }

      vi.setSystemTime(markedAt + skewMs + 5 * MINUTE - 1);
      await writeRecord(gateway, owner, CALL, "ok", Date.now());
      vi.setSystemTime(markedAt + 4 * MINUTE);
      await runCycle();

      expect(await listUnsealed()).toEqual([]);
    },
  );

  test("a record from a clock that is an hour ahead is sealed when its time comes", async () => {
    const { gateway, owner, runFor, listUnsealed } = await startWithIdleWorkspace();
    vi.setSystemTime(Date.now() + HOUR);
    await writeRecord(gateway, owner, CALL, "ok", Date.now());
    vi.setSystemTime(Date.now() - HOUR);

    await runFor(HOUR);

    expect(await listUnsealed()).toEqual([]);
  });

  test("a record that a killed process left open is closed and sealed after its deadline", async () => {
    const { gateway, owner, workspace, runFor, runCycle, listUnsealed } = await startWithIdleWorkspace();
    await openRecord(createInstance(gateway), owner, CALL, Date.now() + 30 * MINUTE);

    await runFor(30 * MINUTE);
    expect(await listUnsealed()).toEqual(["running"]);
    await runCycle();

    expect(await listUnsealed()).toEqual([]);
    expect((await workspace.api.get("/audit?kind=call")).items).toMatchObject([{ outcome: "unknown" }]);
  });

  test("the daily run seals a record whose mark was lost", async () => {
    const { gateway, owner, runFor, listUnsealed } = await startWithIdleWorkspace();
    await writeRecord(gateway, owner, CALL, "ok", Date.now());
    await gateway.table.delete(getMarkKey("acme"));

    await runFor(DAY);

    expect(await listUnsealed()).toEqual([]);
  });

  test("the daily pass restores a due index that was lost", async () => {
    const { gateway, runFor, listUnsealed } = await startWithIdleWorkspace();
    await seedAuditRecords(gateway.table, "acme", [{ at: Date.now() }]);
    while (await gateway.table.erase("config", "#due#"));

    for (let hour = 0; hour < 48; hour += 4) await runFor(4 * HOUR);

    expect(await listUnsealed()).toEqual([]);
  });

  test("the first cycle maintains every workspace of a store that has no due index, as 0.2.0 leaves it", async () => {
    const { gateway, createWorkspaceWithServer, runCycle } = await startScheduledGateway(store);
    const [active, erased] = [
      await createWorkspaceWithServer("active"),
      await createWorkspaceWithServer("erased"),
    ];
    await active.agent.call("crm__echo");
    await erased.operator.patch("", { status: "suspended" });
    await erased.operator.delete("?confirm=erased");
    while (await gateway.table.erase("state", "#activity#"));
    vi.setSystemTime(Date.now() + HOUR);

    expect(await runCycle()).toEqual(
      expect.arrayContaining([
        { type: "sync", workspace: "active", server: "crm" },
        { type: "erase", workspace: "erased" },
      ]),
    );
    expect(await listUnsealedOutcomes(gateway.table, "active")).toEqual([]);
  });

  test("a job for an entry that was already handled makes one request", async () => {
    const { gateway, runFor, meter } = await startWithIdleWorkspace();
    const [dailyJob] = await runFor(DAY);
    const { requests, itemsWritten } = meter;

    await runJob(gateway, dailyJob, Date.now() + MINUTE);

    expect([meter.requests - requests, meter.itemsWritten - itemsWritten]).toEqual([1, 0]);
  });

  test("a workspace stays due while a maintenance step fails", async () => {
    const { gateway, workspace, runFor, runCycle } = await startWithIdleWorkspace();
    await workspace.api.put("/settings", { learnFromUse: false });
    await runFor(15 * MINUTE);
    vi.spyOn(gateway.search, "index").mockRejectedValueOnce(new Error("The index is unavailable."));

    await expect(runCycle()).rejects.toThrow("The index is unavailable.");

    expect(await runCycle()).toEqual([{ type: "maintain", workspace: "acme", dueTimes: [] }]);
    expect(await runCycle()).toEqual([]);
  });

  test("a call is refused, and does not run, if its mark cannot be written", async () => {
    const { gateway, createWorkspaceWithServer } = await startScheduledGateway(store);
    const { agent, upstream } = await createWorkspaceWithServer("acme");
    await agent.getSessionId();
    vi.setSystemTime(Date.now() + 5 * MINUTE);
    const { put } = gateway.table;
    vi.spyOn(gateway.table, "put").mockImplementation((item, condition) =>
      item.partition.startsWith("#activity#")
        ? Promise.reject(new StoreError("Throttled."))
        : put(item, condition),
    );

    expect(getRefusal(await agent.call("crm__echo")).code).toBe("unavailable");
    expect(upstream.calls).toEqual([]);
  });
});
