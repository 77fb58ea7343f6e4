import type { ChildProcess } from "node:child_process";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import { spawn } from "cross-spawn";
import type { UpstreamTransportError } from "#core/errors.ts";
import type { ServerAccess } from "#core/model/server.ts";
import {
  BACKLOG_THRESHOLD_BYTES,
  ENVELOPE_BYTES,
  type InFlightRequest,
  type MessageLimits,
  type OutgoingMessage,
  type PendingRequest,
  SessionExpiredError,
  type UpstreamChannel,
} from "#upstream/mcp/channel.ts";
import { SharedStream } from "#upstream/mcp/shared-stream.ts";
import { createTooLargeError, createUnavailableError } from "#upstream/network/errors.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import { describeExit, toSpawnError } from "./stdio-errors.ts";

const NEWLINE = 0x0a;
/** Limits the lines parsed per event loop iteration, so that heavy output does not block other calls. */
const MAX_LINES_PER_TICK = 200;
/** Exceeds the longest `env` value, so that a secret in the part that is shown is masked whole. */
const STDERR_TAIL_CHARACTERS = 40_000;
const EXIT_TIMEOUT_MS = 0.5 * SECOND;
const SIGTERM_TIMEOUT_MS = 2 * SECOND;
/** The maximum size of the requests that the process has not yet read from stdin. */
const MAX_BACKLOG_BYTES = 32 * 2 ** 20;

/** The stdio transport: one child process, with newline-delimited JSON-RPC messages on stdin and stdout. */
export class StdioChannel implements UpstreamChannel {
  version: string | undefined;
  closed = false;
  readonly cancelsOnDisconnect = false;
  readonly exited: Promise<void>;

  readonly #process: ChildProcess;
  readonly #stream: SharedStream;
  readonly #limits: MessageLimits;
  #lineChunks: Buffer[] = [];
  #lineBytes = 0;
  #stderrTail = "";

  constructor({ command = "", args = [], env, cwd }: ServerAccess, limits: MessageLimits) {
    this.#limits = limits;
    const source = {
      pause: () => this.#process.stdout?.pause(),
      resume: () => this.#process.stdout?.resume(),
    };
    this.#stream = new SharedStream(limits, source, (response) => void this.sendMessage(response));

    try {
      // A separate process group lets one signal also stop the children of a launcher such as npx.
      this.#process = spawn(command, args, {
        env: { ...getDefaultEnvironment(), ...env },
        cwd,
        detached: process.platform !== "win32",
      });
    } catch (error) {
      throw toSpawnError(error, cwd);
    }

    // A write error is reported to its callback, and process exit by the events below.
    this.#process.stdin?.on("error", () => {});
    this.#process.stdout?.on("data", (chunk: Buffer) => this.#handleOutput(chunk));
    this.#process.stderr?.setEncoding("utf8").on("data", (chunk: string) => {
      this.#stderrTail = (this.#stderrTail + chunk).slice(-STDERR_TAIL_CHARACTERS);
    });

    this.exited = new Promise((resolve) => {
      const handleExit = (error: UpstreamTransportError): void => {
        this.closed = true;
        this.#stream.rejectAllRequests(error);
        resolve();
      };
      this.#process.on("error", (error) => handleExit(toSpawnError(error, cwd)));
      this.#process.on("close", (code, signal) =>
        handleExit(createUnavailableError(describeExit(code, signal, this.#stderrTail), true)),
      );
    });

    this.#process.on("exit", () => {
      this.closed = true;
      // Its children may outlive it and keep the pipes open, which delays the `close` event.
      this.#sendSignal("SIGKILL");
      setTimeout(() => this.#destroyPipes(), EXIT_TIMEOUT_MS).unref();
    });
  }

  /** Can contain secrets. */
  get stderrTail(): string {
    return this.#stderrTail;
  }

  get hasBacklog(): boolean {
    return this.#lineBytes + this.#backlogBytes > BACKLOG_THRESHOLD_BYTES;
  }

  request(message: OutgoingMessage, pending: PendingRequest): InFlightRequest {
    const release = (): void => this.#stream.removeRequest(pending);
    if (!this.#canWrite()) {
      pending.reject(new SessionExpiredError("The command has exited, or has stopped reading its input."));
      return { sent: false, release };
    }

    const getExtensionMs = this.#stream.addRequest(pending);
    this.#process.stdin?.write(`${stringifyJson(message)}\n`, (error) => {
      // During the handshake, the exit status is more informative than the broken pipe error.
      const isAfterHandshake = message.method !== "initialize" && message.method !== "server/discover";
      if (error && isAfterHandshake)
        pending.reject(new SessionExpiredError("The command has stopped reading its input."));
    });
    return { sent: true, release, getExtensionMs };
  }

  async sendMessage(message: OutgoingMessage | JsonObject): Promise<void> {
    if (this.#canWrite()) this.#process.stdin?.write(`${stringifyJson(message)}\n`);
  }

  /** Follows the MCP specification's shutdown sequence: close stdin, then SIGTERM, then SIGKILL. */
  async close(): Promise<void> {
    this.closed = true;
    this.#process.stdin?.end();

    const sigtermTimer = setTimeout(() => this.#sendSignal("SIGTERM"), EXIT_TIMEOUT_MS);
    const sigkillTimer = setTimeout(() => this.#sendSignal("SIGKILL"), EXIT_TIMEOUT_MS + SIGTERM_TIMEOUT_MS);
    await this.exited;
    clearTimeout(sigtermTimer);
    clearTimeout(sigkillTimer);
  }

  get #backlogBytes(): number {
    return this.#process.stdin?.writableLength ?? 0;
  }

  #canWrite(): boolean {
    return !this.closed && this.#backlogBytes <= MAX_BACKLOG_BYTES;
  }

  #handleOutput(chunk: Buffer): void {
    const { stdout } = this.#process;
    const consumedBytes = this.#consumeLines(chunk);

    if (this.#stream.exceedsUnsolicitedLimit(consumedBytes)) {
      stdout?.destroy();
      void this.close();
    } else if (consumedBytes < chunk.length) {
      stdout?.pause().unshift(chunk.subarray(consumedBytes));
      setImmediate(() => stdout?.resume());
    }
  }

  /** Returns the number of bytes consumed from `chunk`. */
  #consumeLines(chunk: Buffer): number {
    let start = 0;
    for (let lineCount = 0; lineCount < MAX_LINES_PER_TICK; lineCount++) {
      const end = chunk.indexOf(NEWLINE, start);
      if (end === -1) {
        if (start < chunk.length) {
          this.#appendToLine(chunk.subarray(start));
          this.#stream.countPartialMessage(chunk.length - start);
        }
        return chunk.length;
      }
      this.#appendToLine(chunk.subarray(start, end));
      const isWithinLimit = this.#lineBytes <= this.#limits.bytes + ENVELOPE_BYTES;
      const line = Buffer.concat(this.#lineChunks).toString();

      this.#lineChunks = [];
      this.#lineBytes = 0;
      start = end + 1;
      this.#stream.handleText(isWithinLimit ? line.trimStart() : "");
    }
    return start;
  }

  /** An oversized line is only scanned for the id of the request to reject, which may be at either end. */
  #appendToLine(part: Buffer): void {
    this.#lineChunks.push(part);
    this.#lineBytes += part.length;
    if (this.#lineBytes <= this.#limits.bytes + ENVELOPE_BYTES) return;

    const unscannedBytes = Buffer.concat(this.#lineChunks);
    this.#stream.rejectMatchingRequests(
      unscannedBytes.toString("latin1"),
      createTooLargeError(this.#limits.bytes),
    );
    this.#lineChunks = [Buffer.from(unscannedBytes.subarray(-64))];
  }

  #sendSignal(signal: NodeJS.Signals): void {
    const { pid } = this.#process;
    try {
      if (pid !== undefined) process.kill(-pid, signal);
    } catch {
      // The process group no longer exists, or this is Windows, which has no process groups.
      this.#process.kill(signal);
    }
  }

  #destroyPipes(): void {
    this.#process.stdout?.destroy();
    this.#process.stderr?.destroy();
  }
}
