import { StringDecoder } from "node:string_decoder";
import { createParser, type EventSourceParser } from "eventsource-parser";
import { createTooLargeError } from "#upstream/network/errors.ts";
import { ENVELOPE_BYTES } from "./channel.ts";

/**
 * Splits an HTTP body into messages. Servers send wrong `Content-Type` headers, so the first character
 * decides between JSON and an event stream. Throws when a message exceeds `maxBytes`.
 */
export class MessageBodyParser {
  lastEventId: string | undefined;
  /** The SSE `retry` field: the delay before the stream may be resumed. */
  retryMs: number | undefined;

  readonly #maxBytes: number;
  readonly #onMessage: (text: string, event?: string) => void;
  readonly #decoder = new StringDecoder();
  #jsonText: string | undefined;
  #byteCount = 0;
  #eventParser: EventSourceParser | undefined;

  constructor(maxBytes: number, onMessage: (text: string, event?: string) => void) {
    this.#maxBytes = maxBytes;
    this.#onMessage = onMessage;
  }

  feed(chunk: Buffer): void {
    let text = this.#decoder.write(chunk);

    if (this.#jsonText === undefined && this.#eventParser === undefined) {
      // `trimStart` also removes a byte order mark.
      text = text.trimStart();
      if (text === "") return;
      if (text.startsWith("{") || text.startsWith("[")) this.#jsonText = "";
      else this.#eventParser = this.#createParser();
    }

    if (this.#eventParser !== undefined) {
      this.#eventParser.feed(text);
      return;
    }
    this.#byteCount += chunk.length;
    if (this.#byteCount > this.#maxBytes + ENVELOPE_BYTES) throw createTooLargeError(this.#maxBytes);
    this.#jsonText += text;
  }

  end(): void {
    const jsonText = this.#jsonText;
    // The connection's handler can outlive the request, and would retain the text.
    this.#jsonText = undefined;
    if (jsonText !== undefined) this.#onMessage(jsonText);
    // Some servers omit the blank line after the last event.
    else this.#eventParser?.feed("\n\n");
  }

  #createParser(): EventSourceParser {
    return createParser({
      maxBufferSize: this.#maxBytes + ENVELOPE_BYTES,
      onEvent: ({ id, event, data }) => {
        this.lastEventId = id || this.lastEventId;
        if (data !== "") this.#onMessage(data, event);
      },
      onRetry: (retryMs) => {
        this.retryMs = retryMs;
      },
      onError: ({ type }) => {
        if (type === "max-buffer-size-exceeded") throw createTooLargeError(this.#maxBytes);
      },
    });
  }
}
