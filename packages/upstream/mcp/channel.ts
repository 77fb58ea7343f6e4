import { UpstreamTransportError } from "#core/errors.ts";
import { APPS_CLIENT_CAPABILITY } from "#core/model/extensions.ts";
import type {
  CallOptions,
  UpstreamCredential,
  UpstreamRequest,
  UpstreamTarget,
} from "#core/ports/upstream.ts";
import { createCancelledError, createTimeoutError } from "#upstream/network/errors.ts";
import type { ExtensionGetter } from "#upstream/network/read-throttle.ts";
import { type JsonObject, toCanonicalJson } from "#util/json.ts";
import { MINUTE, SECOND, SIZE_LIMITS } from "#util/size-limits.ts";

export const MODERN_PROTOCOL_VERSION = "2026-07-28";

/** An upstream session, stream or process is closed after this long without a call. */
export const IDLE_TIMEOUT_MS = 30 * MINUTE;

/** Timeout of a liveness check. */
export const PING_TIMEOUT_MS = 2 * SECOND;

/** A channel reports `hasBacklog` when it buffers more than this many bytes of incomplete messages. */
export const BACKLOG_THRESHOLD_BYTES = 64 * 1024;

/** Maximum size and nesting depth of one message from a server. */
export interface MessageLimits {
  bytes: number;
  depth: number;
}

/** `depth` has one extra level for the JSON-RPC envelope. */
export const RESULT_LIMITS: MessageLimits = {
  bytes: SIZE_LIMITS.resultBytes,
  depth: SIZE_LIMITS.jsonDepth + 1,
};

/**
 * Higher than `RESULT_LIMITS`, so that one oversized definition is reported by name and does not fail the
 * whole list.
 */
export const CATALOG_LIMITS: MessageLimits = { bytes: 32 * 2 ** 20, depth: 1000 };

/** The options of a catalog fetch. Some servers list a tool only for a client that can answer its requests. */
export const CATALOG_CALL_OPTIONS = {
  messageLimits: CATALOG_LIMITS,
  inputCapabilities: { elicitation: { form: {}, url: {} }, sampling: {} },
};

/** Allowance for the JSON-RPC envelope around a result that is exactly at the size limit. */
export const ENVELOPE_BYTES = 64 * 1024;

/** The target, credential, limits and deadline of an upstream request. */
export interface UpstreamCall extends CallOptions, Pick<UpstreamRequest, "tool"> {
  target: UpstreamTarget;
  credential: UpstreamCredential;
  messageLimits: MessageLimits;
  /** The `elicitation` and `sampling` capabilities to declare if this call opens a session. */
  inputCapabilities?: JsonObject;
}

/** A call made by an agent, as opposed to a catalog fetch. */
export type AgentCall = UpstreamCall & UpstreamRequest;

/** A JSON-RPC request that awaits its response. */
export interface PendingRequest {
  /** The JSON-RPC id sent to the server. Also used as the progress token. */
  readonly id: number;
  readonly call: UpstreamCall;
  readonly isSettled: boolean;
  /** Started when a server-to-client request is rejected. Fails this request if the server stays silent. */
  graceTimer?: NodeJS.Timeout;
  resolve(response: JsonObject): void;
  reject(failure: UpstreamTransportError): void;
  /** Sends `notifications/cancelled` to the server. */
  cancel(): void;
}

/** The transport-level state of a request. */
export interface InFlightRequest {
  /** Whether the server may have received the request. */
  readonly sent: boolean;
  readonly getExtensionMs?: ExtensionGetter;
  /** Releases the request's socket and timers. */
  release(hasResponse: boolean): void;
}

export interface OutgoingMessage {
  method?: string;
  params?: JsonObject;
}

/** Carries the messages of one upstream session over Streamable HTTP, HTTP+SSE or stdio. */
export interface UpstreamChannel {
  /** The negotiated protocol version. Absent until the `initialize` response. */
  version: string | undefined;
  /** Whether releasing an in-flight request signals cancellation, in place of `notifications/cancelled`. */
  readonly cancelsOnDisconnect: boolean;
  readonly closed: boolean;
  /**
   * Whether part of a large message is buffered, because the server has not finished writing or reading it.
   */
  readonly hasBacklog?: boolean;
  request(message: OutgoingMessage, pendingRequest: PendingRequest): InFlightRequest;
  /** Sends a notification or a response, best effort. Never rejects. */
  sendMessage(message: OutgoingMessage | JsonObject, call: UpstreamCall): Promise<void>;
  /** Never rejects. Terminating an HTTP session requires `call`, for its credential. */
  close(call?: UpstreamCall): Promise<void>;
}

/** The server rejected the request before processing it. It may use another protocol version or transport. */
export class TransportRejectedError extends UpstreamTransportError {
  constructor(reason: string) {
    super("upstream_unavailable", reason, false);
  }
}

/** The server rejected the session or protocol version. Nothing ran, so a retry on a new channel is safe. */
export class SessionExpiredError extends TransportRejectedError {}

/** The server is healthy but cannot serve this request. Not counted as a failure by the circuit breaker. */
export class RequestRejectedError extends UpstreamTransportError {
  constructor(reason: string, mayHaveRun: boolean) {
    super("upstream_unavailable", reason, mayHaveRun);
  }
}

/** Returns the capabilities that the gateway declares to a server. */
export function getClientCapabilities(
  inputCapabilities: JsonObject | undefined,
  extensions?: JsonObject,
): JsonObject {
  return { ...inputCapabilities, extensions: { ...APPS_CLIENT_CAPABILITY, ...extensions } };
}

/**
 * A 2025 server reads its client's capabilities once, so clients with different ones need separate sessions.
 * Returns the suffix of a session's key, which is empty for a client without them.
 */
export function getCapabilitiesKey({ inputCapabilities }: UpstreamCall): string {
  return inputCapabilities === undefined ? "" : ` ${toCanonicalJson(inputCapabilities)}`;
}

/** Copies the call without its abort signal and callbacks, so that the client cannot observe or cancel it. */
export function createInternalCall({
  target,
  credential,
  messageLimits,
  deadline,
  inputCapabilities,
}: UpstreamCall): UpstreamCall {
  return { target, credential, messageLimits, deadline, inputCapabilities };
}

/** Returns an internal call limited to `timeoutMs` or half the remaining time, for a step that may hang. */
export function shortenDeadline(call: UpstreamCall, timeoutMs: number): UpstreamCall {
  const now = Date.now();
  return { ...createInternalCall(call), deadline: now + Math.min(timeoutMs, (call.deadline - now) / 2) };
}

/** Awaits a promise that several calls share, and rejects when this call times out or is cancelled. */
export function waitWithinDeadline<Value>(
  sharedPromise: Promise<Value>,
  { deadline, signal }: UpstreamCall,
): Promise<Value> {
  let removeListeners = (): void => {};

  return new Promise<Value>((resolve, reject) => {
    const onAbort = (): void => reject(createCancelledError(false));
    const timer = setTimeout(() => reject(createTimeoutError(false)), deadline - Date.now());
    signal?.addEventListener("abort", onAbort);
    removeListeners = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", onAbort);
    };
    sharedPromise.then(resolve, reject);
  }).finally(() => removeListeners());
}
