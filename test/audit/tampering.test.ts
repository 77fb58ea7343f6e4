import { describe, expect, test } from "vitest";
import { recordItems } from "#audit/records/audit-record.ts";
import { getSessionKey } from "#audit/records/session-items.ts";
import type { Item } from "#storage/table.ts";
import { STORES, useGateway } from "#test/support/gateway.ts";
import { HOUR, MINUTE } from "#util/size-limits.ts";
import { createTestAuditLog, useEmbeddedTable, verifyExportText } from "./audit-log-fixture.ts";
import { createSealedCalls } from "./sealed-calls.ts";
import { parseJsonLines } from "./workload.ts";

function expectProblemCovering(result, time: string) {
  expect(result.ok).toBe(false);
  expect(result.problems.filter(({ from = "", to = "9" }) => from <= time && time <= to)).not.toEqual([]);
}

const replaceInItem = (item: Item, searchText: string, replacement: string) => ({
  ...item,
  value: String(item.value).replace(searchText, replacement),
});

describe.each(STORES)("in the %s store", (store) => {
  const testEnvironment = useGateway({ store });

  test("a changed, deleted or inserted record, seal or objective fails verification and names the period", async () => {
    const { table } = testEnvironment.gateway;
    const { workspace, target, targetItem: record } = await createSealedCalls(testEnvironment);
    const [, seal] = await table.query({ table: "audit", partition: `${workspace.id}#seal`, limit: 3 });
    const [session] = (await table.get([getSessionKey(workspace.id, target.sessionId)])) as Item[];
    const forgedId = `${target.id.slice(0, -1)}z`;

    const changes: Record<string, Item> = {
      "was changed": replaceInItem(record, "Target", "Forged"),
      [`${target.id} was changed`]: { ...record, value: "not JSON" },
      [`${forgedId} was inserted`]: { ...replaceInItem(record, target.id, forgedId), sort: forgedId },
      "was inserted after": { ...record, sort: `${record.sort}x` },
      "seal 2 was changed": replaceInItem(seal, '"count":1', '"count":0'),
      "the contents of seal 2": replaceInItem(seal, '"fingerprints":"', '"fingerprints":"A'),
      "seal 2 cannot be read": { ...seal, value: "{}" },
      "sealed objective": replaceInItem(session, "A test", "Another"),
    };
    for (const [expectedMessage, item] of Object.entries(changes)) {
      const [originalItem] = await table.get([item]);
      await table.put(item);
      const result = await workspace.api.get("/audit/verify");
      await (originalItem ? table.put(originalItem) : table.delete(item));

      expectProblemCovering(result, target.time);
      expect(result.problems[0].message).toContain(expectedMessage);
    }

    for (const items of [[record], [session], [seal], [record, seal]]) {
      await Promise.all(items.map((item) => table.delete(item)));
      expectProblemCovering(await workspace.api.get("/audit/verify"), target.time);
      await table.putAll(items);
    }

    const restoredResult = await workspace.api.get("/audit/verify");
    expect(restoredResult).toMatchObject({ ok: true, problems: [], seals: 3 });
    expect(restoredResult.sealedThrough > target.time).toBe(true);
  });
});

describe("in an export", () => {
  const table = useEmbeddedTable();

  /** Creates three seals of three records each, and one unsealed record. */
  async function createSealedLog() {
    const auditLog = createTestAuditLog(table);
    const times = Array.from({ length: 10 }, (_, index) => ({ at: Date.now() - HOUR + index * MINUTE }));
    const seededRecords = [];
    while (times.length > 0) {
      seededRecords.push(...(await auditLog.seedRecords(times.splice(0, 3))));
      if (times.length > 0) await auditLog.seal();
    }
    return { auditLog, seededRecords };
  }
  const toJsonLines = (lines: unknown[]) => lines.map((line) => JSON.stringify(line)).join("\n");

  test("changing, deleting, duplicating or adding any line fails verification and names the period", async () => {
    const { auditLog } = await createSealedLog();
    const lines = parseJsonLines((await auditLog.exportPages({ limit: 4 })).join(""));
    expect(await verifyExportText(toJsonLines(lines))).toMatchObject({
      ok: true,
      records: 10,
      sealedRecords: 9,
    });

    for (const [index, line] of lines.entries()) {
      const { seal, proof, ...recordFields } = line;
      const replacements = [
        [],
        [{ ...line, principal: "mallory" }],
        [{ ...line, note: "added" }],
        [line, line],
        [{ ...recordFields, id: `${line.id.slice(0, -1)}z` }, line],
      ];
      for (const replacement of replacements) {
        expectProblemCovering(
          await verifyExportText(toJsonLines(lines.toSpliced(index, 1, ...replacement))),
          line.time,
        );
      }
    }
  });

  test("a page that is missing or from another export fails verification", async () => {
    const { auditLog } = await createSealedLog();
    const pages = await auditLog.exportPages({ limit: 4 });
    const otherPages = await (await createSealedLog()).auditLog.exportPages({ limit: 4 });

    for (const [index, page] of pages.entries()) {
      expectProblemCovering(
        await verifyExportText(pages.toSpliced(index, 1).join("")),
        parseJsonLines(page)[0].time,
      );
      expect((await verifyExportText(pages.with(index, otherPages[index]).join(""))).ok).toBe(false);
    }
  });

  test("a record that was changed or deleted in the store before the export fails its seal", async () => {
    const { auditLog, seededRecords } = await createSealedLog();
    const [changedRecord, deletedRecord] = [seededRecords[1], seededRecords[7]];
    await table.put(
      recordItems.createItem(recordItems.getKey(auditLog.id, changedRecord.id, "0"), {
        ...changedRecord,
        principal: "mallory",
      }),
    );
    await table.delete(recordItems.getKey(auditLog.id, deletedRecord.id, "0"));

    expect((await verifyExportText((await auditLog.exportPages()).join(""))).problems).toMatchObject([
      { seal: 1, from: seededRecords[0].time, to: seededRecords[2].time },
      { seal: 3, message: expect.stringContaining("covers 3 records, and the export has 2") },
    ]);
  });

  test("a nested value that was changed in the store before the export fails its seal", async () => {
    const auditLog = createTestAuditLog(table);
    const [record] = await auditLog.seedRecords([{ at: Date.now() - HOUR, findings: { email: 2 } }]);
    await auditLog.seal();
    expect((await verifyExportText((await auditLog.exportPages()).join(""))).ok).toBe(true);

    const key = recordItems.getKey(auditLog.id, record.id, "0");
    await table.put(recordItems.createItem(key, { ...record, findings: { email: 0 } }));
    expect((await verifyExportText((await auditLog.exportPages()).join(""))).problems).toMatchObject([
      { seal: 1 },
    ]);
  });

  test("an export verifies when records and seals are added during it, and a filtered export is marked as filtered", async () => {
    const { auditLog } = await createSealedLog();
    const pages = await auditLog.exportPages({ limit: 4 }, async () => {
      await auditLog.seedRecords([{ at: Date.now() }]);
      await auditLog.seal();
    });
    expect(await verifyExportText(pages.join(""))).toMatchObject({ ok: true, records: 12, sealedRecords: 9 });

    const filteredPages = await auditLog.exportPages({ filters: { principal: "alice" } });
    expect(await verifyExportText(filteredPages.join(""))).toMatchObject({
      ok: true,
      filtered: true,
      sealedRecords: 0,
    });
  });
});
