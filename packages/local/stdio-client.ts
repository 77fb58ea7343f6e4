import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { CommandStartError, UpstreamTransportError } from "#core/errors.ts";
import type { RawCatalog, UpstreamClient, UpstreamCredential, UpstreamTarget } from "#core/ports/upstream.ts";
import {
  CATALOG_CALL_OPTIONS,
  IDLE_TIMEOUT_MS,
  MODERN_PROTOCOL_VERSION,
  TransportRejectedError,
  type UpstreamCall,
} from "#upstream/mcp/channel.ts";
import { createChannelPool, type RevocationFinder } from "#upstream/mcp/connection-pool.ts";
import {
  type InitializedChannel,
  initializeSession,
  isPossibleProtocolMismatch,
  negotiateProtocol,
  runHandshake,
} from "#upstream/mcp/handshake.ts";
import { fetchMcpCatalog } from "#upstream/mcp/list-catalog.ts";
import { sendWithRetry } from "#upstream/mcp/relay.ts";
import { RequestError } from "#util/errors.ts";
import { StdioChannel } from "./stdio-channel.ts";
import { formatStderr } from "./stdio-errors.ts";

const MAX_PROCESSES = 64;
const MAX_CONCURRENT_FETCHES = 8;
const REVOCATION_CHECK_INTERVAL_MS = 1000;

interface CommandClientOptions {
  max?: number;
  idleMs?: number;
  /** Polled for each process that serves calls. Must not reject. */
  findRevocation?: RevocationFinder;
}

/** Creates the client for stdio servers. Each principal and each catalog fetch has its own process. */
export function createCommandClient({
  max = MAX_PROCESSES,
  idleMs = IDLE_TIMEOUT_MS,
  findRevocation,
}: CommandClientOptions = {}): UpstreamClient {
  const limitFetches = pLimit(MAX_CONCURRENT_FETCHES);
  const runningChannels = new Set<StdioChannel>();
  const processPool = createChannelPool({
    max,
    idleMs,
    getOwnerKey: ({ principal, incarnation }) => `${incarnation} ${principal}`,
    openChannel: async (call) => (await startWithKnownVersion(call)).channel,
  });
  let isClosed = false;
  let isPolling = false;

  /** Runs only while there are processes, so that an idle gateway reads nothing. */
  async function pollRevocations(): Promise<void> {
    if (findRevocation === undefined || isPolling) return;
    isPolling = true;
    while (runningChannels.size > 0) {
      await sleep(REVOCATION_CHECK_INTERVAL_MS, undefined, { ref: false });
      await processPool.closeRevoked(findRevocation);
    }
    isPolling = false;
  }

  /** Does not throw `UpstreamTransportError`, which would be recorded as a failure of the server. */
  function assertNotClosed(): void {
    if (isClosed) throw new RequestError("conflict", "The gateway is stopping.");
  }

  function spawnChannel({ target, messageLimits }: UpstreamCall): StdioChannel {
    assertNotClosed();
    const channel = new StdioChannel(target.access, messageLimits);
    runningChannels.add(channel);
    void channel.exited.then(() => runningChannels.delete(channel));
    void pollRevocations();
    return channel;
  }

  async function startAndNegotiate(
    call: UpstreamCall,
    createChannel = (): StdioChannel => spawnChannel(call),
  ): Promise<InitializedChannel<StdioChannel>> {
    try {
      return await negotiateProtocol(createChannel, call, getStoredProtocolVersion(call));
    } catch (error) {
      // Some servers exit, or reject all requests, if the first message is not `initialize`.
      if (!isPossibleProtocolMismatch(error) || error.code === "upstream_timeout") throw error;
      return runHandshake(createChannel(), call, initializeSession);
    }
  }

  /** Throws `CommandStartError` if the command fails after it has written to standard error. */
  async function fetchCommandCatalog(call: UpstreamCall): Promise<RawCatalog> {
    let lastChannel: StdioChannel | undefined;
    try {
      const { channel, handshakeResult } = await startAndNegotiate(call, () => {
        lastChannel = spawnChannel(call);
        return lastChannel;
      });
      try {
        const catalog = await fetchMcpCatalog(channel, call, handshakeResult);
        return { ...catalog, protocol: { version: handshakeResult.version } };
      } finally {
        await channel.close();
      }
    } catch (error) {
      const stderr = formatStderr(call.target.access, lastChannel?.stderrTail ?? "");
      throw error instanceof UpstreamTransportError && stderr !== ""
        ? new CommandStartError(error.reason, stderr)
        : error;
    }
  }

  /** Starts a server with its stored protocol version, and negotiates again only if the server rejects it. */
  async function startWithKnownVersion(call: UpstreamCall): Promise<InitializedChannel<StdioChannel>> {
    const version = getStoredProtocolVersion(call);
    if (version === undefined || version === MODERN_PROTOCOL_VERSION) return startAndNegotiate(call);

    try {
      return await runHandshake(spawnChannel(call), call, initializeSession);
    } catch (error) {
      if (error instanceof TransportRejectedError) return startAndNegotiate(call);
      throw error;
    }
  }

  return {
    fetchCatalog: (target, { credential, deadline }) =>
      limitFetches(() =>
        fetchCommandCatalog({
          target: addCredentialToEnv(target, credential),
          credential,
          deadline,
          ...CATALOG_CALL_OPTIONS,
        }),
      ).finally(assertNotClosed),

    request: (target, request) =>
      sendWithRetry(target, request, (call) =>
        processPool.request({ ...call, target: addCredentialToEnv(target, call.credential) }),
      ),

    async closeIdle(workspace, resolveTarget) {
      await processPool.closeOrphans(workspace, async (server, principal) => {
        const upstream = await resolveTarget(server, principal);
        return upstream && { ...upstream, target: addCredentialToEnv(upstream.target, upstream.credential) };
      });
      // An idle process is stopped by a timer of its own.
      return Number.POSITIVE_INFINITY;
    },

    listOpenWorkspaces: processPool.listOpenWorkspaces,

    async close() {
      isClosed = true;
      await Promise.all([processPool.close(), ...[...runningChannels].map((channel) => channel.close())]);
    },
  };
}

function getStoredProtocolVersion({ target }: UpstreamCall): string | undefined {
  const version = target.server.protocol?.version;
  return typeof version === "string" ? version : undefined;
}

/** A command's credential "headers" are variables. The pool replaces a process whose `env` has changed. */
function addCredentialToEnv(target: UpstreamTarget, { headers }: UpstreamCredential): UpstreamTarget {
  const { access } = target;
  if (access.auth.type !== "user-token") return target;
  return { ...target, access: { ...access, env: { ...access.env, ...headers } } };
}
