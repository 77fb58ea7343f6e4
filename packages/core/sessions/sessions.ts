import {
  getSessionKey,
  SESSION_ID_PATTERN,
  type Session,
  sessionItems,
} from "#audit/records/session-items.ts";
import { createSessionListItems } from "#audit/records/session-list.ts";
import { ToolCallError } from "#core/errors.ts";
import type { Caller } from "#core/policy/caller.ts";
import type { Item, Table } from "#storage/table.ts";
import { createRandomId, sha256 } from "#util/ids.ts";
import { MAX_RECORDED_NAME_LENGTH, redactAndTruncate } from "#util/masking.ts";
import { DAY } from "#util/size-limits.ts";

export const SESSION_PREFIX = "mcp_session_";

/** How a request identifies its session. `id` takes precedence over `conversation`. */
export interface SessionRequest {
  id?: string;
  /** The conversation id that some clients send in `_meta`. All requests with the same id share a session. */
  conversation?: string;
  objective?: string;
}

/** A session that may not be stored yet: see `saveSession`. */
export interface SessionDraft {
  session: Session;
  stored: Item | undefined;
  changed: boolean;
}

/** Returns the session id that a call would use, so that it is read in one batch with the credential. */
export function predictSessionId(
  workspace: string,
  principal: string,
  request: SessionRequest,
): string | undefined {
  if (request.id !== undefined) return SESSION_ID_PATTERN.test(request.id) ? request.id : undefined;

  // The id is deterministic, so concurrent instances agree on the key.
  const scope = request.conversation ?? Math.floor(Date.now() / DAY);
  return SESSION_PREFIX + sha256(JSON.stringify([workspace, principal, scope])).slice(0, 32);
}

/**
 * Returns the session that `request` names by id or conversation, or else the principal's implicit session.
 */
export async function resolveSession(
  table: Table,
  caller: Caller,
  request: SessionRequest,
): Promise<SessionDraft> {
  const { workspace, principal } = caller;
  let id = predictSessionId(workspace.id, principal.name, request);
  let storedItem = await fetchSessionItem(table, caller, id);
  let session = sessionItems.parseCached(storedItem);

  // The derived id belongs to a deleted principal with the same name.
  if (request.id === undefined && session !== undefined && session.incarnation !== principal.incarnation) {
    id = predictSessionId(workspace.id, `${principal.name}\n${principal.incarnation}`, request);
    storedItem = await fetchSessionItem(table, caller, id);
    session = sessionItems.parseCached(storedItem);
  }

  if (session?.incarnation === principal.incarnation) return { session, stored: storedItem, changed: false };
  if (id === undefined || request.id !== undefined) {
    throw new ToolCallError(
      "session_unknown",
      'There is no such session. To open one, leave "session_id" out and give an "objective" to mcp__search_tools or mcp__initialise.',
    );
  }
  return createSessionDraft(caller, id, request.conversation === undefined ? "implicit" : "conversation");
}

/** Returns the session that `request` names, or a new one. In both cases the session has an objective. */
export async function resolveSessionWithObjective(
  table: Table,
  caller: Caller,
  request: SessionRequest,
): Promise<SessionDraft> {
  const sessionDraft = hasSessionReference(request)
    ? await resolveSession(table, caller, request)
    : createSessionDraft(caller, SESSION_PREFIX + createRandomId(), "opened");
  if (hasObjective(sessionDraft.session)) return sessionDraft;

  if (!request.objective?.trim()) {
    throw new ToolCallError(
      "objective_required",
      'Add "objective": one sentence on what the user wants done. To go on with a task, send its "session_id" instead.',
    );
  }
  return {
    ...sessionDraft,
    session: { ...sessionDraft.session, objective: redactAndTruncate(request.objective) },
    changed: true,
  };
}

/** A redacted objective counts, so that a redaction does not interrupt the session. */
export function hasObjective({ objective, redacted }: Session): boolean {
  return objective !== undefined || redacted !== undefined;
}

export function hasSessionReference(request: SessionRequest): boolean {
  return request.id !== undefined || request.conversation !== undefined;
}

/** Writes the session if it is new or has just received its objective. Returns the stored session. */
export async function saveSession(
  table: Table,
  workspace: string,
  { session, stored: storedItem, changed }: SessionDraft,
): Promise<Session> {
  if (!changed) return session;

  const key = getSessionKey(workspace, session.id);
  if (storedItem === undefined && session.origin === "opened") {
    await table.putAll([
      sessionItems.createItem(key, session),
      ...createSessionListItems(workspace, session),
    ]);
    return session;
  }

  // Concurrent requests can derive the same id: the first session and the first objective win.
  const { objective } = session;
  const savedSession = await sessionItems.update(table, key, (current = session) =>
    !hasObjective(current) && objective !== undefined ? { ...current, objective } : current,
  );
  if (storedItem === undefined) await table.putAll(createSessionListItems(workspace, savedSession));
  return savedSession;
}

function createSessionDraft(
  { principal, client }: Caller,
  id: string,
  origin: Session["origin"],
): SessionDraft {
  const createdAt = new Date().toISOString();
  const session = {
    id,
    principal: principal.name,
    incarnation: principal.incarnation,
    createdAt,
    origin,
    client: redactAndTruncate(client, MAX_RECORDED_NAME_LENGTH),
  };
  return { session, stored: undefined, changed: true };
}

async function fetchSessionItem(
  table: Table,
  { workspace, prefetched }: Caller,
  id: string | undefined,
): Promise<Item | undefined> {
  if (id === undefined) return undefined;
  if (prefetched?.sessionId === id && prefetched.item !== undefined) return prefetched.item;
  const [item] = await table.get([getSessionKey(workspace.id, id)]);
  return item;
}
