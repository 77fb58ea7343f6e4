import { SMALL_RESULT_BYTES } from "#util/budget-account.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { createInvalidRequestError } from "./errors.ts";

const EVENT_STREAM = "text/event-stream";
const JSON_MEDIA_RANGES = /application\/json|application\/\*|\*\/\*/i;

/** Notifications are dropped while this many bytes are buffered for a client that is not reading. */
const MAX_BUFFERED_BYTES = 1024 * 1024;

type ResponseBody = string | Buffer | ReadableStream<Uint8Array>;

/** Writes the response to one POST: plain JSON, or a stream if anything must be sent before the result. */
export class ResponseWriter {
  /** Resolves at the first notification, or else when the response ends. */
  readonly response: Promise<Response>;
  readonly headers: Record<string, string> = {};
  /** Whether notifications can be sent. Becomes false once part of a batch has been sent as plain JSON. */
  canStream: boolean;

  readonly #acceptsJson: boolean;
  readonly #acceptsEvents: boolean;
  readonly #respond: (response: Response) => void;
  #stream?: ReadableStreamDefaultController<Uint8Array>;
  #ended = false;
  #hasSentBatchPart = false;

  constructor(accept: string | undefined, supportsStreaming: boolean) {
    this.#acceptsEvents = accept?.toLowerCase().includes(EVENT_STREAM) ?? false;
    this.#acceptsJson = !accept || JSON_MEDIA_RANGES.test(accept);
    if (!this.#acceptsJson && !this.#acceptsEvents) {
      throw createInvalidRequestError(`Accept must allow application/json or ${EVENT_STREAM}.`, 406);
    }

    this.canStream = supportsStreaming && this.#acceptsEvents;

    const { promise, resolve } = Promise.withResolvers<Response>();
    this.response = promise;
    this.#respond = resolve;
  }

  notify(method: string, params: JsonObject): void {
    if (this.canStream) this.#write(() => formatSseEvent(stringifyJson({ jsonrpc: "2.0", method, params })));
  }

  /** Sends a server-to-client request. Requires `canStream`. */
  sendRequest(id: string, method: string, params: JsonObject): void {
    this.#write(() => formatSseEvent(stringifyJson({ jsonrpc: "2.0", id, method, params })));
  }

  /** Prevents idle timeouts in proxies and clients during a long call. Requires response streaming. */
  sendKeepAlive(): void {
    this.#write(() => (this.canStream ? ":\n\n" : " "));
  }

  /**
   * Sends the `bodies` of a batch before its end, as part of one JSON array unless the response is an event stream
   * or `needsEvents` is set. Requires response streaming.
   */
  sendBatchPart(bodies: readonly string[], needsEvents: boolean): void {
    if (this.#ended) return;
    if (this.#stream === undefined) {
      if (this.#acceptsJson && !needsEvents) this.canStream = false;
      this.#openStream();
    }
    this.#stream?.enqueue(Buffer.from(this.#formatBatchPart(bodies)));
    this.#hasSentBatchPart = true;
  }

  /** Sends the `bodies` that `sendBatchPart` has not sent, and ends the response. */
  endBatch(bodies: readonly string[]): void {
    if (this.#hasSentBatchPart) {
      if (bodies.length > 0) this.sendBatchPart(bodies, false);
      this.end(this.canStream ? undefined : "]", 200);
    } else {
      this.end(`[${bodies.join(",")}]`, 200);
    }
  }

  /** A request must get JSON or an event stream. A cancelled one has no response, so the body is empty. */
  endWithoutResponse(): void {
    if (this.#acceptsEvents && this.#stream === undefined) this.#respond(this.#createEventResponse(""));
    this.end(undefined, 200);
  }

  /** If `body` is `undefined`, the POST is only acknowledged, with HTTP 202. */
  end(body: string | undefined, status: number): void {
    if (this.#ended) return;
    this.#ended = true;

    if (this.#stream !== undefined) {
      if (body !== undefined) this.#stream.enqueue(Buffer.from(this.canStream ? formatSseEvent(body) : body));
      this.#stream.close();
    } else if (body === undefined) {
      this.#respond(new Response(null, { status: 202 }));
    } else if (this.#acceptsJson || status !== 200) {
      this.#respond(createJsonResponse(encodeIfLarge(body), status, this.headers));
    } else {
      this.#respond(this.#createEventResponse(encodeIfLarge(formatSseEvent(body))));
    }
  }

  #formatBatchPart(bodies: readonly string[]): string {
    if (this.canStream) return formatSseEvent(`[${bodies.join(",")}]`);
    return (this.#hasSentBatchPart ? "," : "[") + bodies.join(",");
  }

  #write(getText: () => string): void {
    if (this.#ended) return;
    if (this.#stream === undefined) this.#openStream();
    if ((this.#stream?.desiredSize ?? 0) > 0) this.#stream?.enqueue(Buffer.from(getText()));
  }

  #openStream(): void {
    const stream = new ReadableStream<Uint8Array>(
      {
        start: (controller) => {
          this.#stream = controller;
        },
        cancel: () => {
          this.#ended = true;
        },
      },
      new ByteLengthQueuingStrategy({ highWaterMark: MAX_BUFFERED_BYTES }),
    );
    this.#respond(
      this.canStream ? this.#createEventResponse(stream) : createJsonResponse(stream, 200, this.headers),
    );
  }

  #createEventResponse(body: ResponseBody): Response {
    const headers = { "content-type": EVENT_STREAM, "cache-control": "no-cache", "x-accel-buffering": "no" };
    return new Response(body, { headers: { ...headers, ...this.headers } });
  }
}

export function createJsonResponse(
  body: ResponseBody,
  status: number,
  headers?: Record<string, string>,
): Response {
  return new Response(body, { status, headers: { "content-type": "application/json", ...headers } });
}

/** Until a string has been sent, Node retains both the string and its UTF-8 encoding. */
function encodeIfLarge(text: string): string | Buffer {
  return text.length > SMALL_RESULT_BYTES ? Buffer.from(text) : text;
}

function formatSseEvent(json: string): string {
  return `event: message\ndata: ${json}\n\n`;
}
