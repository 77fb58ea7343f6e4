import type { UpstreamTransportError } from "#core/errors.ts";
import { createTooLargeError, createUnavailableError } from "#upstream/network/errors.ts";
import type { ReadThrottle } from "#upstream/network/read-throttle.ts";
import {
  isObject,
  JsonLimitError,
  JsonNestingError,
  type JsonObject,
  parseJson,
  stringifyJson,
} from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import type { MessageLimits, PendingRequest } from "./channel.ts";
import {
  createUnsupportedInputError,
  findInputRelay,
  isInputMethod,
  respondToServerRequest,
} from "./input-requests.ts";

/**
 * A server often completes a call after its request for input is rejected. If it is silent for this long, the
 * call fails.
 */
const GRACE_PERIOD_MS = 1.5 * SECOND;

/** A stream of incoming messages, and the requests that await a response on it. */
export interface MessageSource {
  pendingRequests: readonly PendingRequest[];
  throttle: ReadThrottle;
  /** Responds to a server-to-client request. */
  sendResponse(response: JsonObject): void;
}

/**
 * Parses and dispatches one JSON text from a server. Returns an error, without throwing, if it is invalid or
 * too large.
 */
export function handleIncomingText(
  text: string,
  limits: MessageLimits,
  source: MessageSource,
): UpstreamTransportError | undefined {
  let payload: unknown;
  try {
    payload = parseJson(text, limits.depth);
  } catch (error) {
    return createUnavailableError(`The server's response is ${describeParseError(error, limits)}.`, true);
  }

  // A UTF-16 code unit takes at most three UTF-8 bytes, so most texts skip `byteLength`.
  const mayBeTooLarge = text.length * 3 > limits.bytes && Buffer.byteLength(text) > limits.bytes;

  for (const message of Array.isArray(payload) ? payload : [payload]) {
    if (!isObject(message)) continue;
    if (mayBeTooLarge && Buffer.byteLength(stringifyJson(message.result ?? message)) > limits.bytes) {
      return createTooLargeError(limits.bytes);
    }

    if ("result" in message || "error" in message) handleResponse(message, source);
    else if (typeof message.method !== "string") continue;
    else if (message.id === undefined || message.id === null) handleNotification(message, source);
    else handleServerRequest(message.method, message, source);
  }
  return undefined;
}

/** Some servers return a numeric id as a string. */
export function matchesRequestId(pendingRequest: PendingRequest, id: unknown): boolean {
  return id === pendingRequest.id || id === String(pendingRequest.id);
}

function describeParseError(error: unknown, { depth }: MessageLimits): string {
  if (error instanceof JsonNestingError) return `nested over ${depth - 1} levels deep`;
  return error instanceof JsonLimitError
    ? "over the limit of 2 million objects and arrays"
    : "not valid JSON";
}

function handleResponse(response: JsonObject, { pendingRequests, throttle }: MessageSource): void {
  // JSON-RPC uses a null id in the error response to a request that could not be parsed.
  const isErrorWithoutId = (response.id ?? null) === null && isObject(response.error);
  const pendingRequest = isErrorWithoutId
    ? getSolePendingRequest(pendingRequests)
    : pendingRequests.find((request) => matchesRequestId(request, response.id));
  if (pendingRequest === undefined || pendingRequest.isSettled) return;
  throttle.transferReservation(pendingRequest.call);
  pendingRequest.resolve(response);
}

function handleNotification({ method, params }: JsonObject, { pendingRequests }: MessageSource): void {
  if (!isObject(params)) return;

  if (method === "notifications/progress") {
    const { progressToken, ...progress } = params;
    const pendingRequest = pendingRequests.find((request) => matchesRequestId(request, progressToken));
    if (pendingRequest === undefined || pendingRequest.isSettled) return;
    clearTimeout(pendingRequest.graceTimer);
    pendingRequest.call.onProgress?.(progress);
  } else if (method === "notifications/message") {
    getSolePendingRequest(pendingRequests)?.call.onLog?.(params);
  }
}

function handleServerRequest(method: string, message: JsonObject, source: MessageSource): void {
  // A request on a shared stream does not name its call. All of that stream's calls have the same principal.
  const call = source.pendingRequests.findLast(
    (request) => !request.isSettled && findInputRelay(request.call, method),
  )?.call;
  if (respondToServerRequest(method, message, call, source.sendResponse.bind(source))) return;

  const pendingRequest = getSolePendingRequest(source.pendingRequests);
  if (!isInputMethod(method) || pendingRequest === undefined) return;

  clearTimeout(pendingRequest.graceTimer);
  pendingRequest.graceTimer = setTimeout(() => {
    pendingRequest.cancel();
    pendingRequest.reject(createUnsupportedInputError(method));
  }, GRACE_PERIOD_MS);
}

/** A message without a request id can be attributed only when exactly one request is pending. */
function getSolePendingRequest(pendingRequests: readonly PendingRequest[]): PendingRequest | undefined {
  return pendingRequests.length === 1 && !pendingRequests[0]?.isSettled ? pendingRequests[0] : undefined;
}
