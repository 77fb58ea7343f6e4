import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { TargetResolver } from "#core/ports/upstream.ts";
import { defineItemKind, getNextSortKey } from "#storage/items.ts";
import type { Item, Table } from "#storage/table.ts";
import type { GuardedNetwork } from "#upstream/network/network.ts";
import { sha256 } from "#util/ids.ts";
import type { JsonObject } from "#util/json.ts";
import { DAY, MINUTE, SECOND } from "#util/size-limits.ts";
import {
  type AgentCall,
  createInternalCall,
  getCapabilitiesKey,
  IDLE_TIMEOUT_MS,
  PING_TIMEOUT_MS,
  RESULT_LIMITS,
  SessionExpiredError,
  shortenDeadline,
  TransportRejectedError,
  waitWithinDeadline,
} from "./channel.ts";
import { initializeSession } from "./handshake.ts";
import { HttpChannel } from "./http-channel.ts";
import { relayCall } from "./relay.ts";
import { sendRequest } from "./rpc.ts";

/** The stored `usedAt` may be this much out of date. Within this interval, a call makes no store request. */
const USED_AT_PRECISION_MS = 5 * MINUTE;
const CLEANUP_TIMEOUT_MS = 20 * SECOND;
const CLEANUP_PAGE_SIZE = 200;

interface StoredUpstreamSession {
  server: string;
  generation: string;
  principal: string;
  /** The server's `Mcp-Session-Id`. */
  id: string;
  version: string;
  usedAt: number;
}

const upstreamSessionItems = defineItemKind<StoredUpstreamSession>("state", "upstream-session");

interface CachedSession {
  ready: Promise<HttpChannel>;
  channel?: HttpChannel;
  freshUntil: number;
  /** The session id that the server no longer accepts. */
  expiredSessionId?: string;
}

export interface UpstreamSessionManager {
  request(call: AgentCall): Promise<JsonObject>;
  closeIdle(workspace: string, openTarget: TargetResolver): Promise<number>;
}

/** Manages 2025-protocol sessions: one per principal and gateway session, shared by all instances. */
export function createUpstreamSessionManager(table: Table, network: GuardedNetwork): UpstreamSessionManager {
  const sessionCache = new LRUCache<string, CachedSession>({ max: 20_000 });

  function getCachedSession(call: AgentCall): CachedSession {
    const { workspace, server } = call.target;
    const cacheKey = `${workspace} ${server.name} ${server.generation} ${call.sessionId} ${call.principal}${getCapabilitiesKey(call)}`;
    const cachedSession = sessionCache.get(cacheKey);
    if (cachedSession !== undefined && cachedSession.freshUntil > Date.now()) return cachedSession;

    const ready = loadOrOpenSession(call, sha256(cacheKey), cachedSession?.expiredSessionId).then(
      ({ channel, usedAt }) => {
        session.channel = channel;
        session.freshUntil = usedAt + USED_AT_PRECISION_MS;
        return channel;
      },
      (error: unknown) => {
        // A cached rejection would retain the call and its arguments through the error's stack trace.
        sessionCache.delete(cacheKey);
        throw error;
      },
    );
    const session: CachedSession = { ready, freshUntil: Number.POSITIVE_INFINITY };
    sessionCache.set(cacheKey, session);
    return session;
  }

  /**
   * Reuses the stored session, or opens one. If two instances open one concurrently, the first write wins.
   */
  async function loadOrOpenSession(
    call: AgentCall,
    sortKey: string,
    expiredSessionId?: string,
  ): Promise<{ channel: HttpChannel; usedAt: number }> {
    const { workspace, server, access } = call.target;
    const newChannel = new HttpChannel(network, access.url ?? "");
    const usedAt = Date.now();

    const updateSession = async (
      storedSession: StoredUpstreamSession | undefined,
    ): Promise<StoredUpstreamSession | undefined> => {
      if (storedSession !== undefined && storedSession.id !== expiredSessionId) {
        return storedSession.usedAt + USED_AT_PRECISION_MS > usedAt
          ? storedSession
          : { ...storedSession, usedAt };
      }
      if (newChannel.version === undefined) await initializeSession(newChannel, createInternalCall(call));

      const { sessionId: id, version } = newChannel;
      if (id === undefined || version === undefined) return undefined;
      return {
        server: server.name,
        generation: server.generation,
        principal: call.principal,
        id,
        version,
        usedAt,
      };
    };

    let storedSession: StoredUpstreamSession | undefined;
    try {
      storedSession = await upstreamSessionItems.update(
        table,
        upstreamSessionItems.getKey(workspace, sortKey),
        updateSession,
        () => usedAt + DAY,
      );
    } finally {
      if (storedSession?.id !== newChannel.sessionId) await newChannel.close(call);
    }
    if (storedSession === undefined) return { channel: newChannel, usedAt };
    return {
      channel: new HttpChannel(network, access.url ?? "", storedSession),
      usedAt: storedSession.usedAt,
    };
  }

  async function closeIfIdle(item: Item, openTarget: TargetResolver): Promise<void> {
    const storedSession = upstreamSessionItems.parse(item);
    if (storedSession === undefined || getIdleTime(storedSession) > Date.now()) return;
    // The conditional delete fails if a call has just reused the session.
    if (!(await table.delete(item, item))) return;

    // Without a credential no DELETE can be sent, and the server has to expire the session itself.
    const upstream = await openTarget(storedSession.server, storedSession.principal).catch(() => undefined);
    if (upstream?.target.server.generation !== storedSession.generation) return;

    const channel = new HttpChannel(network, upstream.target.access.url ?? "", storedSession);
    await channel.close({ ...upstream, messageLimits: RESULT_LIMITS, deadline: Number.POSITIVE_INFINITY });
  }

  return {
    async request(call) {
      const session = getCachedSession(call);
      const channel = session.channel ?? (await waitWithinDeadline(session.ready, call));

      try {
        if (call.inputRelay === undefined) return await relayCall(channel, call);
        using _subscription = await channel.standaloneStream.subscribe(call);
        return await relayCall(channel, call);
      } catch (error) {
        if (
          !(error instanceof TransportRejectedError) ||
          !(error instanceof SessionExpiredError || (await isSessionLost(channel, call)))
        )
          throw error;

        session.expiredSessionId = channel.sessionId;
        session.freshUntil = 0;
        throw new SessionExpiredError(error.reason);
      }
    },

    async closeIdle(workspace, openTarget) {
      const deadline = Date.now() + CLEANUP_TIMEOUT_MS;
      const concurrencyLimit = pLimit(16);
      let startKey: string | undefined;
      let nextIdleAt = Number.POSITIVE_INFINITY;

      do {
        const items = await table.query({
          ...upstreamSessionItems.getPartition(workspace),
          from: startKey,
          limit: CLEANUP_PAGE_SIZE,
        });
        const idleTimes = items.flatMap((item) => upstreamSessionItems.parse(item) ?? []).map(getIdleTime);
        nextIdleAt = Math.min(nextIdleAt, ...idleTimes.filter((idleAt) => idleAt > Date.now()));
        await concurrencyLimit.map(items, (item) =>
          Date.now() < deadline ? closeIfIdle(item, openTarget) : undefined,
        );
        startKey = items.length === CLEANUP_PAGE_SIZE ? getNextSortKey(items.at(-1)?.sort) : undefined;
      } while (startKey !== undefined && Date.now() < deadline);
      return Date.now() < deadline ? nextIdleAt : deadline;
    },
  };
}

function getIdleTime({ usedAt }: StoredUpstreamSession): number {
  return usedAt + USED_AT_PRECISION_MS + IDLE_TIMEOUT_MS;
}

/** Servers report a lost session in many ways, so the test is whether a `ping` is also rejected. */
function isSessionLost(channel: HttpChannel, call: AgentCall): Promise<boolean> {
  return sendRequest(channel, shortenDeadline(call, PING_TIMEOUT_MS), "ping").then(
    () => false,
    (error) => error instanceof TransportRejectedError,
  );
}
