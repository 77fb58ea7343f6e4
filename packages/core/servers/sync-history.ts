import type { Server } from "#core/model/server.ts";
import { defineItemKind } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import type { CatalogFetchResult } from "./fetch-catalog.ts";

/** Stored outside the configuration, so that a sync without changes does not rewrite the manifest. */
export interface SyncHistory {
  server: string;
  generation: string;
  lastAttemptAt: string;
  lastSyncAt?: string;
  lastError?: { time: string; message: string };
  /** The end of a command's standard error, if the last attempt failed. */
  stderr?: string;
}

export const syncHistories = defineItemKind<SyncHistory>("state", "sync");

export async function recordSyncAttempt(
  table: Table,
  workspace: string,
  server: Server,
  { status, problems, stderr }: CatalogFetchResult,
): Promise<void> {
  const time = new Date().toISOString();

  await syncHistories.update(table, syncHistories.getKey(workspace, server.name), (storedHistory) => ({
    ...(storedHistory?.generation === server.generation ? storedHistory : {}),
    server: server.name,
    generation: server.generation,
    lastAttemptAt: time,
    stderr,
    ...(status === "ready" && { lastSyncAt: time }),
    ...(isFailing(status) && { lastError: { time, message: problems.join(" ") } }),
  }));
}

/** Returns histories by server name. A server with no sync attempt in its current generation is omitted. */
export async function loadSyncHistories(
  table: Table,
  workspace: string,
  servers: readonly Server[],
): Promise<Map<string, SyncHistory>> {
  const items = await table.get(servers.map(({ name }) => syncHistories.getKey(workspace, name)));
  const currentHistories = items
    .map(syncHistories.parse)
    .flatMap((history, index) =>
      history && history.generation === servers[index]?.generation ? [history] : [],
    );
  return new Map(currentHistories.map((history) => [history.server, history]));
}

/** A command's standard error describes the gateway's host, so only the operator sees it. */
export function listProblems(
  { problems }: Server,
  history: SyncHistory | undefined,
  hasHostAccess: boolean,
): string[] {
  return hasHostAccess && history?.stderr
    ? [...problems, `Its standard error ends with:\n${history.stderr}`]
    : problems;
}

export function isFailing(status: Server["status"]): boolean {
  return status === "unreachable" || status === "unauthorized";
}
