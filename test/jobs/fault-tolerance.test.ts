import * as fc from "fast-check";
import { expect, test, vi } from "vitest";
import { getLatestSeal } from "#audit/integrity/seals.ts";
import { openRecord, writeRecord } from "#audit/records/audit-record.ts";
import { createWorkspace } from "#auth/create-workspace.ts";
import { createCachedTable } from "#core/caches.ts";
import { listDueWorkspaces } from "#core/jobs/due-index.ts";
import { createResultId } from "#core/results/result-ids.ts";
import { openResult, saveResult } from "#core/results/store.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { StoreError } from "#storage/errors.ts";
import { TABLE_NAMES, type Table } from "#storage/table.ts";
import { createInstance, listUnsealedOutcomes, runScheduleCycle } from "#test/support/scheduler.ts";
import { HOUR, MINUTE, SECOND } from "#util/size-limits.ts";
import { INTERVAL_MS, startScheduledGateway } from "./scheduler-fixture.ts";

const CALL = { principal: "ada", kind: "call" } as const;

/** Hits the store's write at `writeIndex`. After a kill, every request of the process fails. */
const faultArbitrary = (maxWriteIndex: number) =>
  fc.option(fc.record({ writeIndex: fc.nat(maxWriteIndex), isApplied: fc.boolean(), isKill: fc.boolean() }), {
    freq: 2,
    nil: undefined,
  });

const stepArbitrary = fc.record({
  delayMs: fc.constantFrom(SECOND, 2 * MINUTE, INTERVAL_MS - SECOND, INTERVAL_MS, 12 * MINUTE),
  processIndex: fc.nat(1),
  action: fc.oneof(
    fc.record({ type: fc.constantFrom("record", "open record", "result"), fault: faultArbitrary(1) }),
    {
      weight: 3,
      arbitrary: fc.record({
        type: fc.constantFrom("cycle", "cycle, archive down", "cycle, record before the last write"),
        fault: faultArbitrary(3),
      }),
    },
  ),
});

/** Returns a table that injects `faults.next`, and runs `faults.beforeDelete` once before a deletion. */
function createFaultyTable(table: Table) {
  const faults = { next: undefined, isKilled: false, beforeDelete: undefined };
  const wrapOperation =
    (name: keyof Table) =>
    async (...args) => {
      if (faults.isKilled) throw new StoreError("The process was killed.");
      if (name === "delete") await faults.beforeDelete?.();

      const fault = faults.next;
      if (name === "get" || name === "query" || fault === undefined || fault.writeIndex-- !== 0)
        return table[name](...args);
      faults.isKilled = fault.isKill;
      if (fault.isApplied) await table[name](...args);
      throw new StoreError("The write failed.");
    };

  const names = ["get", "query", "put", "putAll", "delete"] as const;
  const operations = Object.fromEntries(names.map((name) => [name, wrapOperation(name)]));
  return { table: createCachedTable({ ...table, ...operations }), faults };
}

test("under kills, store faults and clock skew, all due work is done and the workspace becomes idle", async () => {
  const { gateway, countItems, runFor } = await startScheduledGateway("embedded");
  const { table } = gateway;
  const archive = { keys: new Set<string>(), isDown: false };
  gateway.auditArchive = {
    name: "archive",
    async putObject(key) {
      if (archive.isDown) throw new Error("The archive is unavailable.");
      archive.keys.add(key);
    },
  };
  const startProcess = () => {
    const faultyStore = createFaultyTable(table);
    return { instance: createInstance(gateway, { table: faultyStore.table }), faults: faultyStore.faults };
  };
  const startTime = Date.now();

  const property = fc.asyncProperty(
    fc.array(stepArbitrary, { minLength: 4, maxLength: 12 }),
    fc.constantFrom(-4 * MINUTE, 0, 4 * MINUTE),
    async (steps, skewMs) => {
      for (const name of TABLE_NAMES) while (await table.erase(name, ""));
      archive.keys.clear();
      let time = startTime;
      vi.setSystemTime(time);
      await createWorkspace(createInstance(gateway), "acme");
      const workspace = await loadWorkspace(table, "acme");
      const processes = [startProcess(), startProcess()];
      const writeCall = (instance) => writeRecord(instance, workspace, CALL, "ok", Date.now());

      for (const { delayMs, processIndex, action } of steps) {
        const { instance, faults } = processes[processIndex];
        time += delayMs;
        vi.setSystemTime(time + processIndex * skewMs);
        faults.next = action.fault && { ...action.fault };
        faults.beforeDelete = action.type.endsWith("last write")
          ? () => writeCall(createInstance(gateway))
          : undefined;
        archive.isDown = action.type.endsWith("archive down");

        try {
          if (action.type.startsWith("cycle")) await runScheduleCycle(instance, ignoreStoreError);
          else if (action.type === "open record")
            await openRecord(instance, workspace, CALL, Date.now() + 20 * MINUTE);
          else await writeCall(instance);
          if (action.type === "result")
            await saveResult(await openResult(instance, workspace, createResultId()), {});
        } catch (error) {
          ignoreStoreError(error);
        }
        if (faults.isKilled) processes[processIndex] = startProcess();
      }

      archive.isDown = false;
      vi.setSystemTime(time);
      await runFor(INTERVAL_MS);
      expect((await listUnsealedOutcomes(table, "acme")).filter((outcome) => outcome !== "running")).toEqual(
        [],
      );

      await runFor(HOUR + INTERVAL_MS);
      expect(await listUnsealedOutcomes(table, "acme")).toEqual([]);
      expect(await countItems("state", "acme#result")).toBe(0);
      expect(archive.keys.size).toBe((await getLatestSeal(table, "acme")).header.number);
      expect((await listDueWorkspaces(table, Date.now())).size).toBe(0);
    },
  );
  await fc.assert(property, { numRuns: 20 });
});

function ignoreStoreError(error: unknown): void {
  if (!(error instanceof StoreError)) throw error;
}
