import * as z from "zod";
import type { UpstreamClient, UpstreamTarget } from "#core/ports/upstream.ts";
import type { Table } from "#storage/table.ts";
import { HttpUnauthorizedError, runWithCredentialRenewal } from "#upstream/network/credential-renewal.ts";
import type { GuardedNetwork } from "#upstream/network/network.ts";
import type { JsonObject } from "#util/json.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { SECOND } from "#util/size-limits.ts";
import {
  type AgentCall,
  CATALOG_CALL_OPTIONS,
  createInternalCall,
  IDLE_TIMEOUT_MS,
  SessionExpiredError,
  TransportRejectedError,
  type UpstreamCall,
} from "./channel.ts";
import { createChannelPool } from "./connection-pool.ts";
import {
  type InitializedChannel,
  initializeSession,
  isPossibleProtocolMismatch,
  negotiateProtocol,
  runHandshake,
} from "./handshake.ts";
import { HttpChannel } from "./http-channel.ts";
import { fetchMcpCatalog } from "./list-catalog.ts";
import { relayCall, sendWithRetry } from "./relay.ts";
import { createUpstreamSessionManager } from "./sessions.ts";
import { SseChannel } from "./sse-channel.ts";

const MAX_STREAMS = 500;
const MAX_STREAMS_PER_WORKSPACE = 100;

/** A stream can disconnect undetected, especially while a Lambda instance is frozen. */
const STREAM_HEALTH_CHECK_AFTER_MS = 15 * SECOND;

/** Stored with the server, so that other instances skip protocol negotiation. */
const protocolSchema = z.object({ version: z.string(), transport: z.enum(["stateless", "sessions", "sse"]) });
type UpstreamProtocol = z.infer<typeof protocolSchema>;

interface NegotiatedConnection extends InitializedChannel<HttpChannel> {
  protocol: UpstreamProtocol;
}

/**
 * This instance's view of a server's protocol. Starts from the stored value and is updated on renegotiation.
 */
interface ProtocolCacheEntry {
  protocol?: UpstreamProtocol;
  /** Set only for a stateless server, whose channel has no per-caller state and can be shared. */
  channel?: HttpChannel;
}

/** Creates the client for remote MCP servers of every protocol version. */
export function createMcpClient({
  table,
  network,
}: {
  table: Table;
  network: GuardedNetwork;
}): UpstreamClient {
  const getProtocolCache = memoizeByIdentity(
    ({ server }: UpstreamTarget): ProtocolCacheEntry => ({
      protocol: protocolSchema.safeParse(server.protocol).data,
    }),
  );
  const sessions = createUpstreamSessionManager(table, network);
  const streamPool = createChannelPool({
    max: MAX_STREAMS,
    maxPerWorkspace: MAX_STREAMS_PER_WORKSPACE,
    idleMs: IDLE_TIMEOUT_MS,
    healthCheckAfterMs: STREAM_HEALTH_CHECK_AFTER_MS,
    getOwnerKey: ({ sessionId, principal }) => `${sessionId} ${principal}`,
    openChannel: async (call) => (await connectOverSse(network, call)).channel,
  });

  /** Negotiates the protocol again. Returns whether it differs from `assumedProtocol`. */
  async function renegotiateProtocol(
    call: UpstreamCall,
    protocolCache: ProtocolCacheEntry,
    assumedProtocol: UpstreamProtocol | undefined,
  ): Promise<boolean> {
    const { channel, protocol } = await connectToServer(network, createInternalCall(call), undefined);
    await channel.close(call);

    Object.assign(protocolCache, { protocol, channel: undefined });
    return protocol.version !== assumedProtocol?.version || protocol.transport !== assumedProtocol.transport;
  }

  function sendOverTransport(call: AgentCall, protocolCache: ProtocolCacheEntry): Promise<JsonObject> {
    if (protocolCache.protocol === undefined)
      throw new TransportRejectedError("The server's catalog has not been fetched yet.");
    if (protocolCache.protocol.transport === "sessions") return sessions.request(call);
    if (protocolCache.protocol.transport === "sse") return streamPool.request(call);

    protocolCache.channel ??= new HttpChannel(network, call.target.access.url ?? "", protocolCache.protocol);
    return relayCall(protocolCache.channel, call);
  }

  async function attemptRequest(call: AgentCall, retryCount: number): Promise<JsonObject> {
    const protocolCache = getProtocolCache(call.target);
    const assumedProtocol = protocolCache.protocol;

    try {
      return await sendOverTransport(call, protocolCache);
    } catch (error) {
      // A first session expiry is normal. Any other rejection suggests a protocol change.
      const isNormalSessionExpiry =
        error instanceof SessionExpiredError &&
        retryCount === 0 &&
        assumedProtocol?.transport !== "stateless";
      if (!(error instanceof TransportRejectedError) || isNormalSessionExpiry) throw error;
      throw (await renegotiateProtocol(call, protocolCache, assumedProtocol))
        ? new SessionExpiredError(error.reason)
        : error;
    }
  }

  return {
    fetchCatalog: (target, options) =>
      runWithCredentialRenewal(options.credential, async (credential) => {
        const call = { target, credential, deadline: options.deadline, ...CATALOG_CALL_OPTIONS };
        const { channel, handshakeResult, protocol } = await connectToServer(
          network,
          call,
          getProtocolCache(target).protocol,
        );
        try {
          return { ...(await fetchMcpCatalog(channel, call, handshakeResult)), protocol };
        } finally {
          await channel.close(call);
        }
      }),

    request: (target, request) => sendWithRetry(target, request, attemptRequest),

    async closeIdle(workspace, resolveTarget) {
      await streamPool.closeOrphans(workspace, resolveTarget);
      return sessions.closeIdle(workspace, resolveTarget);
    },

    listOpenWorkspaces: streamPool.listOpenWorkspaces,
    close: streamPool.close,
  };
}

/** Tries Streamable HTTP, then HTTP+SSE (MCP specification, backwards compatibility section). */
async function connectToServer(
  network: GuardedNetwork,
  call: UpstreamCall,
  cachedProtocol: UpstreamProtocol | undefined,
): Promise<NegotiatedConnection> {
  const createChannel = (): HttpChannel => new HttpChannel(network, call.target.access.url ?? "");

  try {
    const { channel, handshakeResult } = await negotiateProtocol(
      createChannel,
      call,
      cachedProtocol?.version,
    );
    const transport = channel.hasSession ? "sessions" : "stateless";
    return { channel, handshakeResult, protocol: { version: handshakeResult.version, transport } };
  } catch (error) {
    if (!isPossibleProtocolMismatch(error) || error.code === "upstream_timeout") throw error;

    return connectOverSse(network, call).catch((sseError: unknown) => {
      const isSseErrorMoreSpecific =
        error instanceof TransportRejectedError && !(sseError instanceof TransportRejectedError);
      throw isSseErrorMoreSpecific || sseError instanceof HttpUnauthorizedError ? sseError : error;
    });
  }
}

async function connectOverSse(network: GuardedNetwork, call: UpstreamCall): Promise<NegotiatedConnection> {
  const sseChannel = new SseChannel(network, call.target.access.url ?? "", call);
  const initializedChannel = await runHandshake(sseChannel, call, () =>
    sseChannel.open().then(() => initializeSession(sseChannel, call)),
  );
  return {
    ...initializedChannel,
    protocol: { version: initializedChannel.handshakeResult.version, transport: "sse" },
  };
}
