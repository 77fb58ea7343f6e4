import type { UpstreamTransportError } from "#core/errors.ts";
import { type ExtensionGetter, type PausableSource, ReadThrottle } from "#upstream/network/read-throttle.ts";
import type { JsonObject } from "#util/json.ts";
import type { MessageLimits, PendingRequest } from "./channel.ts";
import { handleIncomingText, type MessageSource } from "./inbound.ts";

/** A server may log between calls. One that exceeds this limit is treated as streaming endlessly. */
const MAX_UNSOLICITED_BYTES = 8 * 2 ** 20;

/** The requests that await responses on one stream: a process's stdout, or an HTTP+SSE event stream. */
export class SharedStream implements MessageSource {
  readonly pendingRequests: PendingRequest[] = [];
  readonly throttle: ReadThrottle;
  readonly sendResponse: (response: JsonObject) => void;

  readonly #limits: MessageLimits;
  #unsolicitedBytes = 0;

  constructor(limits: MessageLimits, source: PausableSource, sendResponse: (response: JsonObject) => void) {
    this.throttle = new ReadThrottle(source);
    this.#limits = limits;
    this.sendResponse = sendResponse;
  }

  addRequest(pendingRequest: PendingRequest): ExtensionGetter {
    this.pendingRequests.push(pendingRequest);
    this.#unsolicitedBytes = 0;
    return this.throttle.startRequest(pendingRequest.call);
  }

  removeRequest(pendingRequest: PendingRequest): void {
    const index = this.pendingRequests.indexOf(pendingRequest);
    if (index !== -1) this.pendingRequests.splice(index, 1);
    if (this.pendingRequests.length === 0) this.throttle.endMessage();
  }

  /** A message names its request only once it is parsed, but all requests of a stream have the same principal. */
  countPartialMessage(byteCount: number): void {
    const pendingRequest = this.pendingRequests.find(({ call }) => call.budgetAccount !== undefined);
    this.throttle.countBytes(byteCount, pendingRequest?.call);
  }

  /**
   * Counts `byteCount` if no request is pending. Returns whether the total exceeds `MAX_UNSOLICITED_BYTES`.
   */
  exceedsUnsolicitedLimit(byteCount: number): boolean {
    if (this.pendingRequests.length === 0) this.#unsolicitedBytes += byteCount;
    return this.#unsolicitedBytes > MAX_UNSOLICITED_BYTES;
  }

  handleText(text: string): void {
    this.throttle.runInOrder(() => this.#handleMessage(text));
  }

  #handleMessage(text: string): void {
    // Skip text that is not JSON: servers print banners and logs between messages.
    const isJson = /^\s*(?:\[\s*)?\{\s*"/.test(text);
    const parseError = isJson ? handleIncomingText(text, this.#limits, this) : undefined;
    this.throttle.endMessage();
    if (parseError !== undefined) this.rejectMatchingRequests(text, parseError);
  }

  /** Rejects each pending request whose id appears in `text`, a message that is invalid or too large. */
  rejectMatchingRequests(text: string, failure: UpstreamTransportError): void {
    for (const [, id] of text.matchAll(/"id"\s*:\s*"?(\d+)/g)) {
      this.pendingRequests.find((pendingRequest) => pendingRequest.id === Number(id))?.reject(failure);
    }
  }

  rejectAllRequests(failure: UpstreamTransportError): void {
    this.throttle.runInOrder(() => {
      for (const pendingRequest of this.pendingRequests) pendingRequest.reject(failure);
    });
  }
}
