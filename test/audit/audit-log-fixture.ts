import { createPublicKey } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { afterAll } from "vitest";
import { createExportPage, type ExportRequest } from "#audit/export/export-page.ts";
import { verifyExport } from "#audit/export/export-verification.ts";
import { openAuditLog } from "#audit/index/log-reader.ts";
import { type AuditQuery, findRecords } from "#audit/index/query.ts";
import { sealRecords } from "#audit/integrity/sealing.ts";
import { verificationCursorSchema, verifyAuditLog } from "#audit/integrity/verification.ts";
import { openRecord } from "#audit/records/audit-record.ts";
import { computeUsageTotals } from "#audit/usage/aggregation.ts";
import type { UsageGrouping } from "#audit/usage/totals.ts";
import { openSqliteTable } from "#local/sqlite-table.ts";
import type { Table } from "#storage/table.ts";
import { openVault } from "#storage/vault.ts";
import { createSigningKeyring, type SeedRecord, seedAuditRecords } from "#test/support/audit-log.ts";
import { createRandomId } from "#util/ids.ts";

const keyring = createSigningKeyring();

export function useEmbeddedTable() {
  const directory = mkdtempSync(join(tmpdir(), "toolgate-audit-"));
  const table = openSqliteTable(join(directory, "store"));
  afterAll(async () => {
    await table.close();
    rmSync(directory, { recursive: true });
  });
  return table;
}

/** An audit log without a gateway, so that a test can choose each record's time and shard. */
export function createTestAuditLog(table: Table, workspaceId = createRandomId()) {
  const owner = { id: workspaceId, dataKey: "" };
  const getPage = async (query: Partial<AuditQuery> = {}) =>
    findRecords(await openAuditLog(table, workspaceId), { limit: 100, ...query });

  return {
    id: workspaceId,
    getPage,
    openRecord: (auditFields, deadline: number) =>
      openRecord(
        { table, keyring, pickAuditShard: () => "0", markActive: async () => {} },
        owner,
        auditFields,
        deadline,
      ),
    seedRecords: async (seededRecords: SeedRecord[]) =>
      seedAuditRecords(table, workspaceId, seededRecords, await openVault(keyring, owner)),
    seal: (deadline = Number.POSITIVE_INFINITY) => sealRecords({ table, keyring }, owner, deadline),
    verify: (deadline = Number.POSITIVE_INFINITY, cursor?: string) =>
      verifyAuditLog({ table, keyring }, owner, deadline, verificationCursorSchema.optional().parse(cursor)),
    getUsage: async (grouping: UsageGrouping, period = {}) =>
      computeUsageTotals(await openAuditLog(table, workspaceId), grouping, period),

    async findAll(query: Partial<AuditQuery> = {}) {
      const records = [];
      let cursor: string | undefined;
      do {
        const { items, nextCursor } = await getPage({ limit: 1000, ...query, cursor });
        records.push(...items.map(({ record }) => record));
        cursor = nextCursor;
      } while (cursor);
      return records;
    },

    /** Returns the text of each page. Calls `afterPage` after each one. */
    async exportPages(request: Partial<ExportRequest> = {}, afterPage?: () => Promise<unknown>) {
      const pages: string[] = [];
      let cursor: string | undefined;
      do {
        const defaults = { format: "jsonl", filters: {}, limit: 4000 } as const;
        const page = await createExportPage(await openAuditLog(table, workspaceId), keyring, {
          ...defaults,
          ...request,
          cursor,
        });
        pages.push(page.text);
        cursor = page.nextCursor;
        await afterPage?.();
      } while (cursor);
      return pages;
    },
  };
}

export async function verifyExportText(text: string) {
  return verifyExport(Readable.from(text.split("\n")), createPublicKey(await keyring.getPublicKey()));
}
