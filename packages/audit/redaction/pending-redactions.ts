import type { Session } from "#audit/records/session-items.ts";
import { defineItemKind } from "#storage/items.ts";
import type { ItemKey, Table } from "#storage/table.ts";

export const REDACTION_ACTION = "audit.redact";

/** The records of `principal`, narrowed to those of `session`, and then to one `record`. */
export interface RedactionScope {
  principal: string;
  /** With `record`: set only if the record has the session's objective. */
  session?: string;
  record?: string;
}

/** A redaction that maintenance has not finished, with its progress. */
export interface PendingRedaction extends RedactionScope {
  /** The id of the redaction's audit record. */
  id: string;
  /** The last processed key of the principal's session index. */
  sessionCursor?: string;
  /** When the last session lost its objective, in milliseconds since the epoch. */
  sessionsRedactedAt?: number;
  /** The last record id that the current pass has processed. */
  recordCursor?: string;
  /** Set once one pass has covered the whole audit log. */
  isApplied?: true;
}

/** In `config`, which the function that serves agents cannot write. */
export const pendingRedactions = defineItemKind<PendingRedaction>("config", "redaction");

export function getRedactionKey(workspace: string, id: string): ItemKey {
  return pendingRedactions.getKey(workspace, id);
}

export async function hasPendingRedactions(table: Table, workspace: string): Promise<boolean> {
  return (
    (await table.query({ ...pendingRedactions.getPartition(workspace), limit: 1, keysOnly: true })).length > 0
  );
}

/** Returns the `target` of the redaction's audit record. */
export function formatRedactionTarget({ principal, session, record }: Partial<RedactionScope>): string {
  if (record !== undefined) return `record/${record}`;
  return session === undefined ? `principal/${principal}` : `session/${session}`;
}

export function coversSession({ principal, session, record }: RedactionScope, candidate: Session): boolean {
  return session === undefined && record === undefined
    ? candidate.principal === principal
    : candidate.id === session;
}
