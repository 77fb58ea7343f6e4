import { defineItemKind } from "#storage/items.ts";
import type { Item, ItemKey, Table } from "#storage/table.ts";

export const SESSION_ID_PATTERN = /^mcp_session_[0-9a-f]{32}$/;

/** One task of one principal. This is a gateway concept, unrelated to MCP transport sessions. */
export interface Session {
  id: string;
  principal: string;
  /** Distinguishes the owner from a later principal with the same name. */
  incarnation: string;
  createdAt: string;
  /**
   * How the id was chosen: at random on an agent's request (`opened`), from a client's conversation id
   * (`conversation`), or from the principal and UTC day (`implicit`).
   */
  origin: "opened" | "conversation" | "implicit";
  /** Write-once. */
  objective?: string;
  /** The id of the redaction that removed `objective`. The session remains usable without one. */
  redacted?: string;
  client?: string;
}

export const sessionItems = defineItemKind<Session>("audit", "session");

/**
 * Session ids for listing, sorted by `<time prefix of createdAt><id>`, in one group per principal. The partition
 * without a group lists the sessions that release 0.2.0 stored.
 */
export const sessionIndex = defineItemKind<string>("audit", "sessions");

export function getSessionKey(workspace: string, id: string): ItemKey {
  return sessionItems.getKey(workspace, "session", id);
}

export async function findSessions(
  table: Table,
  workspace: string,
  ids: readonly string[],
): Promise<Session[]> {
  const items = await table.get(
    ids.filter((id) => SESSION_ID_PATTERN.test(id)).map((id) => getSessionKey(workspace, id)),
  );
  return items.flatMap((item) => parseSessionItem(item) ?? []);
}

/** Returns `undefined` for a damaged item, so that it cannot break readers. Verification reports it. */
function parseSessionItem(item: Item | undefined): Session | undefined {
  try {
    const session = sessionItems.parse(item);
    return typeof session?.id === "string" ? session : undefined;
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
}
