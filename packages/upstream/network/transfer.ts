import type { Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import type { Dispatcher } from "undici";
import { UpstreamTransportError } from "#core/errors.ts";
import {
  createTimeoutError,
  createTooLargeError,
  createUnavailableError,
  toConnectionError,
} from "./errors.ts";
import type { HttpPools } from "./pools.ts";
import type { ExtensionGetter, PausableSource, ThrottledCall } from "./read-throttle.ts";

const MAX_REDIRECTS = 5;
const REDIRECT_STATUSES = new Set([301, 302, 303, 307, 308]);
const DECODER_FACTORIES = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

/** Limits the input that is buffered for a decoder that is slower than the connection. */
const MAX_UNDECODED_BYTES = 64 * 2 ** 20;

export interface OutboundRequest {
  url: URL;
  method: string;
  /** Lower-case names. These headers are also sent after a cross-origin redirect. */
  headers: Readonly<Record<string, string>>;
  /** Headers sent only to the origin of `url`. An entry of the same name in `headers` takes precedence. */
  credentials?: Readonly<Record<string, string>>;
  body?: string | Uint8Array;
  /** Set when `body` may contain a secret. A redirect that would resend it to another origin then fails. */
  hasSecretBody?: boolean;
  /** Returns a redirect response without following it. */
  manualRedirects?: boolean;
  privateHosts: readonly string[];
  /** Milliseconds since the epoch. */
  deadline: number;
  /** Maximum size of the response body, after decompression. */
  maxBytes: number;
  /** For an `HttpSender`: the call to which a large body is charged. */
  call?: ThrottledCall;
}

export interface ResponseHead {
  status: number;
  /** Lower-case names. */
  headers: Record<string, string | string[] | undefined>;
  /** The final URL, after redirects. */
  url: URL;
}

export interface BufferedResponse extends ResponseHead {
  body: Buffer;
}

/**
 * Resolves to the buffered response for any status, or rejects with an `UpstreamTransportError` whose
 * `may_have_run` is exact.
 */
export type HttpSender = (request: OutboundRequest, signal?: AbortSignal) => Promise<BufferedResponse>;

/**
 * Receives a streamed response. An exception from a callback stops the transfer and is passed to `onFailure`.
 */
export interface ResponseHandler {
  onHead(head: ResponseHead): void;
  onData(chunk: Buffer): void;
  onEnd(): void;
  onFailure(failure: UpstreamTransportError): void;
  getExtensionMs?: ExtensionGetter;
}

/**
 * One request and its redirects. Implemented as an undici handler, because streams and abort signals would
 * dominate its CPU cost.
 */
export class HttpTransfer implements Dispatcher.DispatchHandler, PausableSource {
  /** Whether the server may have processed the request. */
  sent = false;

  readonly #pools: HttpPools;
  readonly #responseHandler: ResponseHandler;
  #request: OutboundRequest;
  #timer: NodeJS.Timeout | undefined;
  #controller: Dispatcher.DispatchController | undefined;
  #isFinished = false;
  #redirectCount = 0;
  #mayHaveRun = false;
  #redirectRequest: OutboundRequest | undefined;
  #receivedBytes = 0;
  #createDecoder: (() => Transform) | undefined;
  #decoder: Transform | undefined;

  constructor(pools: HttpPools, request: OutboundRequest, responseHandler: ResponseHandler) {
    this.#pools = pools;
    this.#request = request;
    this.#responseHandler = responseHandler;

    const timeoutMs = request.deadline - Date.now();
    if (Number.isFinite(timeoutMs)) this.#timer = setTimeout(() => this.#handleTimeout(), timeoutMs);
    this.#dispatch();
  }

  pause(): void {
    this.#decoder?.pause();
    this.#controller?.pause();
  }

  resume(): void {
    if (this.#isFinished) return;
    this.#decoder?.resume();
    this.#controller?.resume();
  }

  /** Closes the connection unless the response is complete. The response handler gets no further callbacks. */
  stop(): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    clearTimeout(this.#timer);
    this.#decoder?.destroy();
    this.#controller?.abort(new Error("Stopped"));
  }

  /** Allows an unneeded response `timeoutMs` to finish, so that its connection can be reused. */
  stopAfterTimeout(timeoutMs: number): void {
    if (this.#isFinished) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.stop(), timeoutMs).unref();
  }

  /** undici calls this with a connected socket, just before it writes. */
  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#isFinished) controller.abort(new Error("Stopped"));
    else this.sent = true;
  }

  onResponseStart(_controller: unknown, status: number, headers: ResponseHead["headers"]): void {
    if (status < 200) return;

    try {
      if (
        REDIRECT_STATUSES.has(status) &&
        typeof headers.location === "string" &&
        !this.#request.manualRedirects
      ) {
        this.#redirectRequest = this.#createRedirectRequest(status, headers.location);
        return;
      }

      const encoding = headers["content-encoding"];
      if (typeof encoding === "string") this.#createDecoder = DECODER_FACTORIES.get(encoding.toLowerCase());
      this.#responseHandler.onHead({ status, headers, url: this.#request.url });
    } catch (error) {
      this.#handleError(error);
    }
  }

  onResponseData(_controller: unknown, chunk: Buffer): void {
    if (this.#isFinished) return;

    // The decoder is created at the first chunk, because an empty body is invalid in every encoding.
    if (this.#createDecoder !== undefined)
      this.#decoder ??= this.#attachDecoderListeners(this.#createDecoder());
    if (this.#decoder === undefined) this.#handleChunk(chunk);
    else if (this.#decoder.writableLength > MAX_UNDECODED_BYTES)
      this.#handleError(createTooLargeError(MAX_UNDECODED_BYTES));
    else this.#decoder.write(chunk);
  }

  onResponseEnd(): void {
    if (this.#isFinished) return;
    this.#controller = undefined;

    if (this.#redirectRequest !== undefined) {
      this.#request = this.#redirectRequest;
      this.#redirectRequest = undefined;
      this.sent = this.#mayHaveRun;
      this.#dispatch();
    } else if (this.#decoder !== undefined) {
      this.#decoder.end();
    } else {
      this.#handleEnd();
    }
  }

  onResponseError(_controller: unknown, error: Error): void {
    this.#controller = undefined;
    this.#handleError(toConnectionError(error, this.sent));
  }

  #dispatch(): void {
    const { url, method, body, privateHosts } = this.#request;
    const dispatchOptions = {
      path: url.pathname + url.search,
      method,
      headers: mergeRequestHeaders(this.#request),
      body,
    };

    try {
      if (url.protocol !== "http:" && url.protocol !== "https:") {
        throw createUnavailableError("Only http and https URLs are supported.", false);
      }
      this.#pools.getPool(url, privateHosts).dispatch(dispatchOptions, this);
    } catch (error) {
      this.#handleError(toConnectionError(error, this.sent));
    }
  }

  #createRedirectRequest(status: number, location: string): OutboundRequest {
    const currentRequest = this.#request;
    // After a 302 or 303 the server may have processed the request, so it must not be repeated.
    const preservesMethod =
      (status !== 302 && status !== 303) ||
      currentRequest.method === "GET" ||
      currentRequest.method === "HEAD";
    this.#mayHaveRun ||= !preservesMethod;
    const createRedirectError = (detail: string): UpstreamTransportError =>
      createUnavailableError(`The server redirects ${detail}.`, this.#mayHaveRun);

    this.#redirectCount += 1;
    if (this.#redirectCount > MAX_REDIRECTS) throw createRedirectError(`more than ${MAX_REDIRECTS} times`);

    const url = URL.parse(location, currentRequest.url.href);
    if (url === null) throw createRedirectError("to an invalid URL");

    const isCrossOrigin = url.origin !== currentRequest.url.origin;
    if (currentRequest.url.protocol === "https:" && url.protocol !== "https:")
      throw createRedirectError("away from https");
    if (isCrossOrigin && preservesMethod && currentRequest.hasSecretBody)
      throw createRedirectError("to another origin");

    const nextRequest = {
      ...currentRequest,
      url,
      credentials: isCrossOrigin ? undefined : currentRequest.credentials,
    };
    if (preservesMethod) return nextRequest;

    const { "content-type": _, ...headers } = currentRequest.headers;
    return { ...nextRequest, method: "GET", headers, body: undefined, hasSecretBody: false };
  }

  #attachDecoderListeners(decoder: Transform): Transform {
    return decoder
      .on("data", (chunk: Buffer) => this.#handleChunk(chunk))
      .on("end", () => this.#handleEnd())
      .on("error", () =>
        this.#handleError(createUnavailableError("The server's response cannot be decompressed.", true)),
      );
  }

  #handleChunk(chunk: Buffer): void {
    if (this.#isFinished) return;

    try {
      this.#receivedBytes += chunk.length;
      if (this.#receivedBytes > this.#request.maxBytes) throw createTooLargeError(this.#request.maxBytes);
      if (this.#redirectRequest === undefined) this.#responseHandler.onData(chunk);
    } catch (error) {
      this.#handleError(error);
    }
  }

  #handleEnd(): void {
    if (this.#isFinished) return;

    try {
      this.#responseHandler.onEnd();
      this.stop();
    } catch (error) {
      this.#handleError(error);
    }
  }

  #handleTimeout(): void {
    const extensionMs = this.#responseHandler.getExtensionMs?.() ?? 0;
    if (extensionMs > 0) this.#timer = setTimeout(() => this.#handleTimeout(), extensionMs);
    else this.#handleError(createTimeoutError(this.sent));
  }

  #handleError(error: unknown): void {
    if (this.#isFinished) return;
    this.stop();
    this.#responseHandler.onFailure(
      error instanceof UpstreamTransportError ? error : toConnectionError(error, this.sent),
    );
  }
}

function mergeRequestHeaders({ headers, credentials }: OutboundRequest): Record<string, string> {
  // Some firewalls reject a request without a User-Agent.
  const mergedHeaders: Record<string, string> = { "user-agent": "toolgate" };
  for (const name in credentials) mergedHeaders[name.toLowerCase()] = credentials[name] ?? "";
  return Object.assign(mergedHeaders, headers);
}
