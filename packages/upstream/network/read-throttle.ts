import type { CallOptions, UpstreamTarget } from "#core/ports/upstream.ts";
import { SMALL_RESULT_BYTES } from "#util/budget-account.ts";
import type { Reservation } from "#util/byte-budget.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import type { ResponseHead } from "./transfer.ts";

/** Past its deadline, a call that has waited for the budget times out once its server is silent for this long. */
const MAX_SILENCE_MS = 5 * SECOND;
const RECHECK_INTERVAL_MS = SECOND;

export interface ThrottledCall
  extends Pick<CallOptions, "deadline" | "budgetAccount" | "onDeadlineExtended"> {
  target: UpstreamTarget;
}

export interface PausableSource {
  pause(): void;
  resume(): void;
}

/** Called at a request's timeout. Returns the milliseconds until it must be called again, or 0 to time out. */
export type ExtensionGetter = () => number;

/**
 * Applies backpressure to one stream of messages from a server. Once a message exceeds `SMALL_RESULT_BYTES`, the
 * stream is paused until the budget grants the message's largest possible size, so a message that is being read
 * never waits a second time.
 */
export class ReadThrottle {
  readonly #source: PausableSource;
  #messageBytes = 0;
  #declaredBytes: number | undefined;
  #reservation: Reservation | undefined;
  /** The tasks that wait for a large message's turn. */
  #backlog: (() => void)[] | undefined;
  #pausedAt: number | undefined;
  #totalPausedMs = 0;
  #lastReadAt = 0;

  constructor(source: PausableSource) {
    this.#source = source;
  }

  /** Releases the call's previous response, because a holder must not wait for the budget. */
  startRequest(call: ThrottledCall): ExtensionGetter {
    call.budgetAccount?.release();
    const earlierPausedMs = this.#getPausedMs();
    return () => this.#getExtensionMs(call, this.#getPausedMs() - earlierPausedMs);
  }

  /** With a `Content-Length`, a large body is paused at its first chunk, and reserves only its size. */
  readHead({ headers }: ResponseHead): void {
    const length = headers["content-length"];
    if (typeof length === "string" && headers["content-encoding"] === undefined)
      this.#declaredBytes = Number(length);
  }

  /** Counts bytes of the incomplete message, which is attributed to `call`. */
  countBytes(byteCount: number, call: ThrottledCall | undefined): void {
    this.#messageBytes += byteCount;
    if (this.#totalPausedMs > 0) this.#lastReadAt = Date.now();
    if (this.#backlog !== undefined || this.#reservation !== undefined) return;
    if ((this.#declaredBytes ?? this.#messageBytes) <= SMALL_RESULT_BYTES) return;

    const maxBytes = Math.min(this.#declaredBytes ?? Number.POSITIVE_INFINITY, SIZE_LIMITS.resultBytes);
    this.#reservation = call?.budgetAccount?.reserve(call.target.server.name, maxBytes, () => this.#resume());
    if (this.#reservation?.isGranted === false) this.#pause();
  }

  /**
   * Runs `task`, which handles a complete message or the end of the stream. A large message waits for its turn, and
   * later tasks run after it. `task` must not throw.
   */
  runInOrder(task: () => void): void {
    if (this.#backlog !== undefined) {
      this.#backlog.push(task);
    } else if (this.#reservation?.isGranted) {
      this.#backlog = [task];
      this.#pause();
      this.#reservation.shrink(this.#messageBytes);
      void this.#reservation.waitForTurn().then(() => this.#runBacklog());
    } else {
      task();
    }
  }

  /** Passes the current message's reservation to the call whose response it is. */
  transferReservation({ budgetAccount }: ThrottledCall): void {
    if (budgetAccount === undefined || !this.#reservation?.isGranted) return;
    budgetAccount.hold(this.#reservation);
    this.#reservation = undefined;
  }

  /** Called when the current message is complete or abandoned. */
  endMessage(): void {
    this.#messageBytes = 0;
    this.#declaredBytes = undefined;
    this.#reservation?.release();
    this.#reservation = undefined;
    this.#resume();
  }

  #runBacklog(): void {
    for (const task of this.#backlog ?? []) task();
    this.#backlog = undefined;
    this.#resume();
  }

  #pause(): void {
    this.#pausedAt ??= Date.now();
    this.#source.pause();
  }

  #resume(): void {
    if (this.#pausedAt === undefined) return;
    this.#totalPausedMs = this.#getPausedMs();
    this.#pausedAt = undefined;
    this.#lastReadAt = Date.now();
    // undici cannot resume a response from within its parser's callback.
    queueMicrotask(() => this.#pausedAt === undefined && this.#source.resume());
  }

  #getPausedMs(): number {
    return this.#totalPausedMs + (this.#pausedAt === undefined ? 0 : Date.now() - this.#pausedAt);
  }

  /** The time for which the stream was paused does not count towards the server's timeout. */
  #getExtensionMs({ deadline, budgetAccount, onDeadlineExtended }: ThrottledCall, pausedMs: number): number {
    const isPaused = this.#pausedAt !== undefined;
    if (budgetAccount === undefined || (!isPaused && pausedMs === 0)) return 0;

    const now = Date.now();
    const timeoutAt = isPaused
      ? now + RECHECK_INTERVAL_MS
      : Math.min(deadline + pausedMs, this.#lastReadAt + MAX_SILENCE_MS);
    const extensionMs = Math.max(0, Math.min(timeoutAt, budgetAccount.deadline) - now);
    if (extensionMs > 0) onDeadlineExtended?.();
    return extensionMs;
  }
}
