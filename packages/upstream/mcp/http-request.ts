import type { UpstreamTransportError } from "#core/errors.ts";
import { createUnavailableError } from "#upstream/network/errors.ts";
import { parseScopeChallenge } from "#upstream/network/insufficient-scope.ts";
import { type ExtensionGetter, type PausableSource, ReadThrottle } from "#upstream/network/read-throttle.ts";
import type { HttpTransfer, ResponseHandler, ResponseHead } from "#upstream/network/transfer.ts";
import { isObject, type JsonObject, parseJson } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import { MessageBodyParser } from "./body-parser.ts";
import {
  type InFlightRequest,
  MODERN_PROTOCOL_VERSION,
  type OutgoingMessage,
  type PendingRequest,
  SessionExpiredError,
  TransportRejectedError,
} from "./channel.ts";
import type { HttpChannel } from "./http-channel.ts";
import { createHttpStatusError, isSessionExpiredResponse } from "./http-errors.ts";
import { handleIncomingText, type MessageSource, matchesRequestId } from "./inbound.ts";

const DRAIN_TIMEOUT_MS = 250;
const DEFAULT_RETRY_MS = 0.5 * SECOND;
const MIN_RETRY_MS = 50;

/** One POST and its response, which is either JSON or a resumable event stream. */
export class McpHttpRequest implements InFlightRequest, ResponseHandler, MessageSource, PausableSource {
  readonly pendingRequests: readonly PendingRequest[];
  readonly throttle = new ReadThrottle(this);
  readonly getExtensionMs: ExtensionGetter;

  readonly #channel: HttpChannel;
  readonly #pendingRequest: PendingRequest;
  readonly #opensSession: boolean;
  #transfer: HttpTransfer | undefined;
  #bodyParser: MessageBodyParser;
  #status = 0;
  #errorBody = "";
  #parseError: UpstreamTransportError | undefined;
  #resumption: { lastEventId: string; retryMs: number; timer: NodeJS.Timeout } | undefined;

  constructor(channel: HttpChannel, message: OutgoingMessage, pendingRequest: PendingRequest) {
    this.pendingRequests = [pendingRequest];
    this.getExtensionMs = this.throttle.startRequest(pendingRequest.call);
    this.#channel = channel;
    this.#pendingRequest = pendingRequest;
    this.#opensSession = message.method === "initialize";
    this.#bodyParser = this.#createBodyParser();
    this.#transfer = channel.postMessage(message, pendingRequest.call, this);
  }

  get sent(): boolean {
    return this.#resumption !== undefined || this.#transfer?.sent === true;
  }

  pause(): void {
    this.#transfer?.pause();
  }

  resume(): void {
    this.#transfer?.resume();
  }

  release(hasResponse: boolean): void {
    this.throttle.endMessage();
    clearTimeout(this.#resumption?.timer);
    if (hasResponse) this.#transfer?.stopAfterTimeout(DRAIN_TIMEOUT_MS);
    else this.#transfer?.stop();
  }

  sendResponse(response: JsonObject): void {
    void this.#channel.sendMessage(response, this.#pendingRequest.call);
  }

  onHead(head: ResponseHead): void {
    const { status, headers } = head;
    this.#status = status;
    this.throttle.readHead(head);
    if (status >= 300 && this.#resumption !== undefined) throw createMissingResponseError();

    const scopeError = parseScopeChallenge(head);
    if (scopeError !== undefined) this.#pendingRequest.reject(scopeError);

    const sessionId = headers["mcp-session-id"];
    if (this.#opensSession && status < 300) this.#channel.sessionId = [sessionId].flat()[0] || undefined;
  }

  onData(chunk: Buffer): void {
    if (this.#pendingRequest.isSettled) return;
    // An error body is often plain text, for which the parser emits no message.
    if (this.#status >= 300) this.#errorBody ||= chunk.toString("utf8", 0, 1024);
    this.#bodyParser.feed(chunk);
    if (!this.#pendingRequest.isSettled) this.throttle.countBytes(chunk.length, this.#pendingRequest.call);
  }

  onEnd(): void {
    if (!this.#pendingRequest.isSettled) this.#bodyParser.end();
    if (!this.#pendingRequest.isSettled) this.throttle.runInOrder(() => this.#handleEnd());
  }

  onFailure(failure: UpstreamTransportError): void {
    this.throttle.runInOrder(() => this.#handleFailure(failure));
  }

  #handleEnd(): void {
    if (this.#pendingRequest.isSettled) return;

    if (this.#status >= 300) this.#handleHttpError();
    else if (!this.#channel.respondsOnSharedStream && !this.#scheduleResumption())
      this.#pendingRequest.reject(this.#parseError ?? createMissingResponseError());
  }

  #handleFailure(failure: UpstreamTransportError): void {
    if (this.#pendingRequest.isSettled) return;

    const wasInterrupted =
      failure.code === "upstream_unavailable" && this.#status >= 200 && this.#status < 300;
    if (wasInterrupted && this.#scheduleResumption()) return;
    // Even if the resumption could not connect, the server received the original request.
    const isResumptionFailure = this.#resumption !== undefined && failure.code === "upstream_unavailable";
    this.#pendingRequest.reject(isResumptionFailure ? createMissingResponseError() : failure);
  }

  #createBodyParser(): MessageBodyParser {
    return new MessageBodyParser(this.#pendingRequest.call.messageLimits.bytes, (text, event) => {
      if (this.#status >= 300) {
        this.#errorBody = text;
      } else if (event === "endpoint") {
        this.#pendingRequest.reject(new TransportRejectedError("The server uses the HTTP+SSE transport."));
      } else {
        this.throttle.runInOrder(() => this.#handleMessage(text));
      }
    });
  }

  #handleMessage(text: string): void {
    const parseError = handleIncomingText(text, this.#pendingRequest.call.messageLimits, this);
    this.throttle.endMessage();
    if (parseError === undefined) return;

    // A stream may contain keep-alives that are not JSON, so a parse error is fatal only if `text` contains the
    // request id.
    this.#parseError ??= parseError;
    if (parseError.code === "result_too_large" || text.includes(`${this.#pendingRequest.id}`))
      this.#pendingRequest.reject(parseError);
  }

  #handleHttpError(): void {
    const body = parseObjectOrEmpty(this.#errorBody);
    const error = isObject(body.error) ? body.error : undefined;

    if (isSessionExpiredResponse(this.#status, this.#errorBody, error, this.#channel.hasSession)) {
      this.#pendingRequest.reject(
        new SessionExpiredError(
          `The server does not accept the session or the protocol version (HTTP ${this.#status}).`,
        ),
      );
    } else if (
      this.#status !== 401 &&
      error !== undefined &&
      matchesRequestId(this.#pendingRequest, body.id)
    ) {
      this.throttle.transferReservation(this.#pendingRequest.call);
      this.#pendingRequest.resolve(body);
    } else {
      this.#pendingRequest.reject(createHttpStatusError(this.#status));
    }
  }

  /** In the 2025 versions, a server may close a stream and continue it on a GET with `Last-Event-ID`. */
  #scheduleResumption(): boolean {
    const lastEventId = this.#bodyParser.lastEventId ?? this.#resumption?.lastEventId;
    if (lastEventId === undefined || this.#channel.version === MODERN_PROTOCOL_VERSION) return false;

    const retryMs = this.#bodyParser.retryMs ?? this.#resumption?.retryMs ?? DEFAULT_RETRY_MS;
    const delayMs = Math.min(
      Math.max(retryMs, MIN_RETRY_MS),
      this.#pendingRequest.call.deadline - Date.now(),
    );
    const timer = setTimeout(() => {
      this.#status = 0;
      this.#bodyParser = this.#createBodyParser();
      this.#transfer = this.#channel.openStream(this.#pendingRequest.call, this, lastEventId);
    }, delayMs);

    this.throttle.endMessage();
    this.#resumption = { lastEventId, retryMs, timer };
    return true;
  }
}

function createMissingResponseError(): UpstreamTransportError {
  return createUnavailableError("The server's HTTP response contains no MCP response to the request.", true);
}

function parseObjectOrEmpty(text: string): JsonObject {
  try {
    const value: unknown = parseJson(text);
    return isObject(value) ? value : {};
  } catch {
    return {};
  }
}
