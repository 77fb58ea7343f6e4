import type { UpstreamTransportError } from "#core/errors.ts";
import { createUnavailableError } from "#upstream/network/errors.ts";
import { parseScopeChallenge } from "#upstream/network/insufficient-scope.ts";
import type { GuardedNetwork } from "#upstream/network/network.ts";
import type { HttpTransfer } from "#upstream/network/transfer.ts";
import { SECOND } from "#util/size-limits.ts";
import { MessageBodyParser } from "./body-parser.ts";
import {
  BACKLOG_THRESHOLD_BYTES,
  createInternalCall,
  type InFlightRequest,
  type OutgoingMessage,
  type PendingRequest,
  SessionExpiredError,
  shortenDeadline,
  type UpstreamCall,
  waitWithinDeadline,
} from "./channel.ts";
import { HttpChannel } from "./http-channel.ts";
import { createHttpStatusError } from "./http-errors.ts";
import { SharedStream } from "./shared-stream.ts";

const ENDPOINT_TIMEOUT_MS = 10 * SECOND;

/**
 * The HTTP+SSE transport of 2024-11-05. A session is one long-lived GET, so it is local to the instance that
 * opened it.
 */
export class SseChannel extends HttpChannel {
  override readonly respondsOnSharedStream = true;

  readonly #stream: SharedStream;
  #transfer: HttpTransfer | undefined;
  /** The most recent call has the most recent credential. */
  #latestCall: UpstreamCall;
  #bytesSinceMessage = 0;

  constructor(network: GuardedNetwork, url: string, call: UpstreamCall) {
    super(network, url);
    this.#latestCall = createInternalCall(call);
    const source = { pause: () => this.#transfer?.pause(), resume: () => this.#transfer?.resume() };
    this.#stream = new SharedStream(call.messageLimits, source, (response) => {
      void this.sendMessage(response, { ...this.#latestCall, deadline: Number.POSITIVE_INFINITY });
    });
  }

  override get hasSession(): boolean {
    return true;
  }

  get hasBacklog(): boolean {
    return this.#bytesSinceMessage > BACKLOG_THRESHOLD_BYTES;
  }

  /** Opens the stream and waits for the `endpoint` event, which contains the URL for POST requests. */
  open(): Promise<void> {
    const endpointPromise = new Promise<void>((resolve, reject) => this.#openEventStream(resolve, reject));
    return waitWithinDeadline(endpointPromise, shortenDeadline(this.#latestCall, ENDPOINT_TIMEOUT_MS));
  }

  override request(message: OutgoingMessage, pendingRequest: PendingRequest): InFlightRequest {
    if (this.closed) {
      pendingRequest.reject(new SessionExpiredError("The server closed its event stream."));
      return { sent: false, release: () => {} };
    }

    this.#latestCall = createInternalCall(pendingRequest.call);
    const getExtensionMs = this.#stream.addRequest(pendingRequest);
    const postRequest = super.request(message, pendingRequest);

    return {
      getExtensionMs,
      get sent() {
        return postRequest.sent;
      },
      release: (hasResponse) => {
        this.#stream.removeRequest(pendingRequest);
        postRequest.release(hasResponse);
      },
    };
  }

  override async close(): Promise<void> {
    this.#closeWithError(createUnavailableError("The server's event stream was closed.", true));
  }

  #openEventStream(onEndpoint: () => void, onFailure: (failure: UpstreamTransportError) => void): void {
    let baseUrl = this.url;
    const onStreamEnd = (failure: UpstreamTransportError): void => {
      onFailure(failure);
      // The pending requests have already been posted, so they may have run.
      this.#closeWithError(
        failure.code === "upstream_unavailable" ? createUnavailableError(failure.reason, true) : failure,
      );
    };

    const bodyParser = new MessageBodyParser(this.#latestCall.messageLimits.bytes, (text, event) => {
      this.#bytesSinceMessage = 0;
      if (event !== "endpoint") return this.#stream.handleText(text);

      const endpoint = URL.parse(text, baseUrl.href);
      if (endpoint?.origin !== this.url.origin) {
        throw createUnavailableError("The server's HTTP+SSE endpoint is on another origin.", false);
      }
      this.url = endpoint;
      onEndpoint();
    });

    const streamRequest = this.createRequest(this.#latestCall, "GET", { accept: "text/event-stream" });
    this.#transfer = this.network.stream(
      { ...streamRequest, maxBytes: Number.POSITIVE_INFINITY },
      {
        onHead(head) {
          if (head.status >= 300) throw parseScopeChallenge(head) ?? createHttpStatusError(head.status);
          baseUrl = head.url;
        },
        onData: (chunk) => {
          if (this.#stream.exceedsUnsolicitedLimit(chunk.length))
            throw createUnavailableError("The server exceeded the limit on unsolicited data.", false);
          this.#bytesSinceMessage += chunk.length;
          bodyParser.feed(chunk);
          this.#stream.countPartialMessage(chunk.length);
        },
        onEnd: () => onStreamEnd(createUnavailableError("The server closed its event stream.", false)),
        onFailure: onStreamEnd,
      },
    );
  }

  #closeWithError(failure: UpstreamTransportError): void {
    this.closed = true;
    this.#transfer?.stop();
    this.#stream.rejectAllRequests(failure);
  }
}
