import { UpstreamRpcError, UpstreamTransportError } from "#core/errors.ts";
import type { TargetResolver, UpstreamTarget } from "#core/ports/upstream.ts";
import { sha256 } from "#util/ids.ts";
import { type JsonObject, toCanonicalJson } from "#util/json.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import {
  type AgentCall,
  createInternalCall,
  getCapabilitiesKey,
  MODERN_PROTOCOL_VERSION,
  PING_TIMEOUT_MS,
  RequestRejectedError,
  SessionExpiredError,
  shortenDeadline,
  type UpstreamCall,
  type UpstreamChannel,
  waitWithinDeadline,
} from "./channel.ts";
import { relayCall } from "./relay.ts";
import { sendRequest } from "./rpc.ts";

interface ChannelPoolOptions {
  max: number;
  /** Prevents one workspace from exhausting the pool. */
  maxPerWorkspace?: number;
  idleMs: number;
  /** A channel that has been idle for this long is pinged before its next use. */
  healthCheckAfterMs?: number;
  /** Calls with the same owner key share a channel. */
  getOwnerKey(call: AgentCall): string;
  openChannel(call: UpstreamCall): Promise<UpstreamChannel>;
}

/** `when-idle` lets the channel's active calls finish. */
export type ChannelRevocation = "immediate" | "when-idle";
export type RevocationFinder = (target: UpstreamTarget) => Promise<ChannelRevocation | undefined>;

export interface ChannelPool {
  request(call: AgentCall): Promise<JsonObject>;
  /** Closes the channels whose server has been removed or changed. */
  closeOrphans(workspace: string, resolveTarget: TargetResolver): Promise<void>;
  listOpenWorkspaces(): string[];
  /** Starts to close the channels for which `findRevocation` returns a value. */
  closeRevoked(findRevocation: RevocationFinder): Promise<void>;
  close(): Promise<void>;
}

interface PooledChannel {
  key: string;
  target: UpstreamTarget;
  principal: string;
  ready: Promise<UpstreamChannel>;
  /** Set once `ready` has resolved. */
  channel?: UpstreamChannel;
  activeCallCount: number;
  healthCheckDueAt: number;
  idleTimer: NodeJS.Timeout;
}

const getTargetFingerprint = memoizeByIdentity(({ server, access, privateHosts }: UpstreamTarget) =>
  sha256(toCanonicalJson([server.generation, access, access.url && privateHosts])),
);

/** Creates a per-instance pool that opens channels on demand, replaces stale ones and closes idle ones. */
export function createChannelPool({
  max,
  maxPerWorkspace = max,
  idleMs,
  healthCheckAfterMs = Infinity,
  getOwnerKey,
  openChannel,
}: ChannelPoolOptions): ChannelPool {
  const entriesByKey = new Map<string, PooledChannel>();
  /** Includes replaced channels that still have active calls. Ordered from least to most recently used. */
  const allEntries = new Set<PooledChannel>();

  async function closeEntry(entry: PooledChannel): Promise<void> {
    if (entriesByKey.get(entry.key) === entry) entriesByKey.delete(entry.key);
    allEntries.delete(entry);
    clearTimeout(entry.idleTimer);
    await entry.ready.then(
      (channel) => channel.close(),
      () => {},
    );
  }

  function evictIfFull(workspace: string): void {
    const workspaceEntries = listWorkspaceEntries(workspace);
    if (workspaceEntries.length < maxPerWorkspace && allEntries.size < max) return;

    const evictionCandidates = workspaceEntries.length < maxPerWorkspace ? [...allEntries] : workspaceEntries;
    const idleEntry = evictionCandidates.find(({ activeCallCount }) => activeCallCount === 0);
    if (idleEntry === undefined) {
      throw new RequestRejectedError(
        `All ${evictionCandidates.length} processes or streams that may be open at once are busy.`,
        false,
      );
    }
    void closeEntry(idleEntry);
  }

  function listWorkspaceEntries(workspace: string): PooledChannel[] {
    return [...allEntries].filter(({ target }) => target.workspace === workspace);
  }

  function setPendingChannel(entry: PooledChannel, ready: Promise<UpstreamChannel>): void {
    entry.ready = ready;
    entry.channel = undefined;
    entry.healthCheckDueAt = Infinity;
    ready.then(
      (channel) => {
        entry.channel = channel;
      },
      () => closeEntry(entry),
    );
  }

  function acquireEntry(call: AgentCall): PooledChannel {
    const { target, principal } = call;
    const key = `${target.workspace} ${target.server.name} ${getOwnerKey(call)}${getCapabilitiesKey(call)}`;
    const existingEntry = entriesByKey.get(key);

    if (
      existingEntry !== undefined &&
      matchesTarget(existingEntry, target) &&
      !existingEntry.channel?.closed
    ) {
      const needsHealthCheck =
        existingEntry.activeCallCount === 0 && existingEntry.healthCheckDueAt <= Date.now();
      if (needsHealthCheck)
        setPendingChannel(existingEntry, reopenIfUnresponsive(existingEntry.ready, createInternalCall(call)));
      return existingEntry;
    }

    entriesByKey.delete(key);
    if (existingEntry?.activeCallCount === 0) void closeEntry(existingEntry);
    evictIfFull(target.workspace);

    const idleTimer = setTimeout(() => entry.activeCallCount === 0 && closeEntry(entry), idleMs).unref();
    const ready = openChannel(createInternalCall(call));
    const entry: PooledChannel = {
      key,
      target,
      principal,
      ready,
      activeCallCount: 0,
      healthCheckDueAt: 0,
      idleTimer,
    };
    setPendingChannel(entry, ready);
    entriesByKey.set(key, entry);
    return entry;
  }

  async function reopenIfUnresponsive(
    ready: Promise<UpstreamChannel>,
    call: UpstreamCall,
  ): Promise<UpstreamChannel> {
    const channel = await ready;
    const method = channel.version === MODERN_PROTOCOL_VERSION ? "server/discover" : "ping";
    const isResponsive = await sendRequest(channel, shortenDeadline(call, PING_TIMEOUT_MS), method).then(
      () => true,
      (error) => error instanceof UpstreamRpcError,
    );
    if (isResponsive) return channel;

    void channel.close();
    return openChannel(call);
  }

  /** A stalled partial message blocks all later messages, and holds its buffer until the channel closes. */
  function closeIfBacklogged(entry: PooledChannel): void {
    setTimeout(
      () => entry.activeCallCount === 0 && entry.channel?.hasBacklog && closeEntry(entry),
      PING_TIMEOUT_MS,
    ).unref();
  }

  return {
    async request(call) {
      const entry = acquireEntry(call);
      allEntries.delete(entry);
      allEntries.add(entry);
      entry.activeCallCount += 1;

      try {
        const result = await relayCall(entry.channel ?? (await waitWithinDeadline(entry.ready, call)), call);
        entry.healthCheckDueAt = Date.now() + healthCheckAfterMs;
        return result;
      } catch (error) {
        if (error instanceof SessionExpiredError && entriesByKey.get(entry.key) === entry)
          entriesByKey.delete(entry.key);
        // After a timeout, ping before the next call: a slow tool keeps its server's state, but a hung server
        // is replaced.
        const isTimeout = error instanceof UpstreamTransportError && error.code === "upstream_timeout";
        entry.healthCheckDueAt = isTimeout ? 0 : Date.now() + healthCheckAfterMs;
        if (error instanceof UpstreamTransportError) closeIfBacklogged(entry);
        throw error;
      } finally {
        entry.activeCallCount -= 1;
        if (entriesByKey.get(entry.key) === entry) entry.idleTimer.refresh();
        else if (entry.activeCallCount === 0) void closeEntry(entry);
      }
    },

    listOpenWorkspaces: () => [...new Set(allEntries.values().map(({ target }) => target.workspace))],

    async closeOrphans(workspace, resolveTarget) {
      for (const entry of listWorkspaceEntries(workspace)) {
        const currentUpstream = await resolveTarget(entry.target.server.name, entry.principal);
        const isOrphaned = currentUpstream === undefined || !matchesTarget(entry, currentUpstream.target);
        if (isOrphaned && entry.activeCallCount === 0) await closeEntry(entry);
      }
    },

    async closeRevoked(findRevocation) {
      for (const entry of [...allEntries]) {
        const revocation = await findRevocation(entry.target);
        if (revocation === "immediate" || (revocation === "when-idle" && entry.activeCallCount === 0))
          void closeEntry(entry);
      }
    },

    async close() {
      await Promise.all([...allEntries].map(closeEntry));
    },
  };
}

function matchesTarget(entry: PooledChannel, target: UpstreamTarget): boolean {
  return getTargetFingerprint(entry.target) === getTargetFingerprint(target);
}
