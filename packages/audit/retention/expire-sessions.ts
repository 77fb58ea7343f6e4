import pLimit from "p-limit";
import { type AuditLogSnapshot, openAuditLog } from "#audit/index/log-reader.ts";
import { findRecords } from "#audit/index/query.ts";
import { findSessions, getSessionKey, sessionIndex } from "#audit/records/session-items.ts";
import { listSessionEntries } from "#audit/records/session-list.ts";
import { MAX_CONCURRENT_WRITES } from "#audit/records/shards.ts";
import { getNextSortKey } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import { getIdTimestamp, toTimeIdPrefix } from "#util/ids.ts";

const SESSIONS_PER_PAGE = 500;

/**
 * Deletes the sessions that were created before `cutoff` and have no retained record. Returns false if
 * `deadline` passed first.
 */
export async function deleteExpiredSessions(
  table: Table,
  workspace: string,
  cutoff: number,
  deadline: number,
): Promise<boolean> {
  const auditLog = await openAuditLog(table, workspace);
  // While a sink delays retention, the sessions after the oldest record are not examined on every run.
  const { items: oldestRecords } = await findRecords(auditLog, { oldestFirst: true, limit: 1 });
  const to = toTimeIdPrefix(
    Math.min(cutoff, ...oldestRecords.map(({ record }) => getIdTimestamp(record.id))),
  );

  for (let from: string | undefined; ;) {
    const page = await listSessionEntries(table, workspace, { from, to, limit: SESSIONS_PER_PAGE });
    const unusedIds = await findSessionsWithoutRecords(
      auditLog,
      page.items.map(({ sessionId }) => sessionId),
    );
    const sessions = new Map(
      (await findSessions(table, workspace, [...unusedIds])).map((session) => [session.id, session]),
    );

    const unusedEntries = page.items.filter(({ sessionId }) => unusedIds.has(sessionId));
    await pLimit(MAX_CONCURRENT_WRITES).map(unusedEntries, async ({ sessionId: id, item }) => {
      const session = sessions.get(id);
      if (session !== undefined) {
        await table.delete(sessionIndex.getKey(workspace, item.sort, session.principal));
        await table.delete(getSessionKey(workspace, id));
      }
      // Last, because an interrupted run finds the session again through this entry.
      await table.delete(item);
    });

    if (page.nextCursor === undefined) return true;
    if (Date.now() >= deadline) return false;
    from = getNextSortKey(page.nextCursor);
  }
}

async function findSessionsWithoutRecords(
  auditLog: AuditLogSnapshot,
  ids: readonly string[],
): Promise<Set<string>> {
  const unusedIds = new Set(ids);

  for (let cursor: string | undefined; unusedIds.size > 0;) {
    const page = await findRecords(auditLog, {
      sessions: [...unusedIds],
      oldestFirst: true,
      limit: 200,
      cursor,
    });
    for (const { record } of page.items) unusedIds.delete(record.sessionId ?? "");
    cursor = page.nextCursor;
    if (cursor === undefined) break;
  }
  return unusedIds;
}
