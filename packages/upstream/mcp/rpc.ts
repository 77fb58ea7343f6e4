import { randomInt } from "node:crypto";
import {
  Client,
  INTERNAL_ERROR,
  type JSONRPCMessage,
  SdkError,
  SdkErrorCode,
  type StandardSchemaV1,
  type Transport,
} from "@modelcontextprotocol/client";
import { UpstreamRpcError, type UpstreamTransportError } from "#core/errors.ts";
import manifest from "#manifest" with { type: "json" };
import {
  createCancelledError,
  createTimeoutError,
  createUnavailableError,
} from "#upstream/network/errors.ts";
import { createInFlightIndex } from "#util/in-flight.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import { MINUTE, SECOND } from "#util/size-limits.ts";
import {
  createInternalCall,
  type InFlightRequest,
  MODERN_PROTOCOL_VERSION,
  type PendingRequest,
  type UpstreamCall,
  type UpstreamChannel,
} from "./channel.ts";

export const CLIENT_INFO = { name: "toolgate", version: manifest.version };

const CANCELLATION_TIMEOUT_MS = 500;
const HANDSHAKE_METHODS = new Set(["initialize", "server/discover"]);

/**
 * The SDK validates results, drops unknown fields and rewrites errors, but does not modify a result whose
 * type was registered with `acceptResultType`. Each response is therefore wrapped in a result of this type.
 */
const VERBATIM_RESULT_TYPE = "toolgate/verbatim";

const verbatimResponseSchema: StandardSchemaV1<unknown, JsonObject> = {
  "~standard": {
    version: 1,
    vendor: "toolgate",
    validate: (value) => ({ value: isObject(value) && isObject(value.response) ? value.response : {} }),
  },
};

/**
 * Instances share upstream sessions, so each starts its ids at a random value. Some servers parse ids as
 * 32-bit integers.
 */
const MIN_REQUEST_ID = 10 ** 9;
const MAX_REQUEST_ID = 2 ** 31 - 1;
let lastRequestId = randomInt(MIN_REQUEST_ID, MAX_REQUEST_ID);

/** Keyed by the id sent to the server, which the SDK passes to the transport as `relatedRequestId`. */
const pendingRequestsById = createInFlightIndex<RpcRequest>();

class RpcRequest implements PendingRequest {
  readonly id: number;
  readonly call: UpstreamCall;
  readonly channel: UpstreamChannel;
  readonly method: string;
  isSettled = false;
  graceTimer: NodeJS.Timeout | undefined;
  inFlightRequest: InFlightRequest | undefined;
  cancellation: Promise<void> | undefined;
  #onResponse: ((response: JsonObject) => void) | undefined;
  #onFailure: ((failure: UpstreamTransportError) => void) | undefined;

  constructor(channel: UpstreamChannel, call: UpstreamCall, method: string) {
    lastRequestId = lastRequestId === MAX_REQUEST_ID ? MIN_REQUEST_ID : lastRequestId + 1;
    this.id = lastRequestId;
    this.call = call;
    this.channel = channel;
    this.method = method;
  }

  /**
   * The SDK fails a request when the transport's `send` rejects, so the returned promise stays pending unless
   * the request fails.
   */
  send(params: JsonObject | undefined, onResponse: (response: JsonObject) => void): Promise<void> {
    if (this.call.onProgress !== undefined) {
      const meta = isObject(params?._meta) ? params._meta : {};
      params = { ...params, _meta: { ...meta, progressToken: this.id } };
    }

    return new Promise((_resolve, reject) => {
      this.#onResponse = onResponse;
      this.#onFailure = reject;
      const message = { jsonrpc: "2.0", id: this.id, method: this.method, params };
      this.inFlightRequest = this.channel.request(message, this);
    });
  }

  resolve(response: JsonObject): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.#onResponse?.(response);
  }

  reject(failure: UpstreamTransportError): void {
    if (this.isSettled) return;
    this.isSettled = true;
    this.#onFailure?.(failure);
  }

  /** Returns how long the request continues past its timeout, because its response has waited for the budget. */
  getExtensionMs(): number {
    return this.call.signal?.aborted ? 0 : (this.inFlightRequest?.getExtensionMs?.() ?? 0);
  }

  /** Continues after the SDK's timeout, which cannot be extended. */
  waitPastDeadline(): Promise<JsonObject> {
    const { promise, resolve, reject } = Promise.withResolvers<JsonObject>();
    const { signal } = this.call;
    let timer: NodeJS.Timeout | undefined;

    const checkTimeout = (): void => {
      clearTimeout(timer);
      const extensionMs = this.getExtensionMs();
      if (extensionMs > 0) {
        timer = setTimeout(checkTimeout, extensionMs);
      } else {
        this.cancel();
        this.reject(signal?.aborted ? createCancelledError(true) : createTimeoutError(true));
      }
    };

    this.#onResponse = resolve;
    this.#onFailure = reject;
    signal?.addEventListener("abort", checkTimeout);
    checkTimeout();
    return promise.finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", checkTimeout);
    });
  }

  cancel(): void {
    if (this.cancellation !== undefined) return;
    if (!this.inFlightRequest?.sent || this.channel.cancelsOnDisconnect || HANDSHAKE_METHODS.has(this.method))
      return;

    const message = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: this.id } };
    const call = createInternalCall({ ...this.call, deadline: Date.now() + CANCELLATION_TIMEOUT_MS });
    this.cancellation = this.channel.sendMessage(message, call);
  }
}

/** Creates a transport without a connection of its own: each request is sent on its own `channel`. */
function createTransport(): Transport {
  const transport: Transport = {
    // Any `sessionId`, even an empty one, makes the SDK skip its handshake. See handshake.ts.
    sessionId: "",
    start: async () => {},
    close: async () => {},

    send(message: JSONRPCMessage, options) {
      const request = pendingRequestsById[options?.relatedRequestId ?? ""];
      if (request === undefined || !("method" in message)) return Promise.resolve();

      if (!("id" in message)) {
        if (request.getExtensionMs() === 0) request.cancel();
        return Promise.resolve();
      }
      return request.send(message.params, (response) =>
        transport.onmessage?.({
          jsonrpc: "2.0",
          id: message.id,
          result: { resultType: VERBATIM_RESULT_TYPE, response },
        }),
      );
    },
  };
  return transport;
}

/**
 * Keyed by `isModern`. One SDK client per protocol era serves every server, so a session costs only the
 * memory of its id.
 */
const sdkClients = new Map<boolean, { client: Client; methods: Set<string> }>();

async function createSdkClient(isModern: boolean): Promise<{ client: Client; methods: Set<string> }> {
  const client = new Client(CLIENT_INFO);
  const discover = { supportedVersions: [MODERN_PROTOCOL_VERSION], capabilities: {} };
  await client.connect(createTransport(), {
    prior: isModern ? { kind: "modern", discover } : { kind: "legacy" },
  });

  const sdkClient = { client, methods: new Set<string>() };
  sdkClients.set(isModern, sdkClient);
  return sdkClient;
}

/** Sends one request, and returns the server's result or throws its error, both unmodified. */
export async function sendRequest(
  channel: UpstreamChannel,
  call: UpstreamCall,
  method: string,
  params?: JsonObject,
): Promise<JsonObject> {
  const isModern = channel.version === MODERN_PROTOCOL_VERSION;
  const { client, methods } = sdkClients.get(isModern) ?? (await createSdkClient(isModern));
  if (!methods.has(method)) {
    methods.add(method);
    client.acceptResultType(method, VERBATIM_RESULT_TYPE);
  }

  // Node keeps one timer list per duration, so long timeouts are rounded down to whole seconds.
  const remainingMs = call.deadline - Date.now();
  const timeoutMs = remainingMs > MINUTE ? remainingMs - (remainingMs % SECOND) : remainingMs;
  if (timeoutMs <= 0) throw createTimeoutError(false);

  const request = new RpcRequest(channel, call, method);
  let response: JsonObject | undefined;
  pendingRequestsById[request.id] = request;

  try {
    const options = { relatedRequestId: request.id, timeout: timeoutMs, signal: call.signal };
    response = await client.request({ method, params }, verbatimResponseSchema, options);
  } catch (error) {
    if (!(error instanceof SdkError)) throw error;
    const wasSent = request.inFlightRequest?.sent ?? false;
    if (call.signal?.aborted) throw createCancelledError(wasSent);
    if (error.code !== SdkErrorCode.RequestTimeout)
      throw createUnavailableError(`The server's protocol version does not support ${method}.`, wasSent);
    if (!wasSent || request.isSettled) throw createTimeoutError(wasSent);
    response = await request.waitPastDeadline();
  } finally {
    delete pendingRequestsById[request.id];
    request.isSettled = true;
    clearTimeout(request.graceTimer);
    request.inFlightRequest?.release(response !== undefined);
    if (request.cancellation !== undefined) await request.cancellation;
  }
  return unwrapResponse(response, isModern);
}

function unwrapResponse({ result, error }: JsonObject, isModern: boolean): JsonObject {
  // Some servers send both `result` and `error`, with one of them null.
  if (error !== undefined && error !== null) throw new UpstreamRpcError(normalizeRpcError(error));
  if (result === null) return {};
  if (!isObject(result)) throw createUnavailableError("The server's result is not a JSON object.", true);
  if (isModern && result.resultType === "complete") delete result.resultType;
  return result;
}

/**
 * Clients discard an error without an integer `code` or a string `message`, and would then wait indefinitely.
 */
export function normalizeRpcError(error: unknown): JsonObject {
  const fields = isObject(error) ? error : { message: error };
  return {
    ...fields,
    code: Number.isSafeInteger(fields.code) ? fields.code : INTERNAL_ERROR,
    message: typeof fields.message === "string" ? fields.message : "The server returned an error.",
  };
}
