import type { ByteBudget, Reservation } from "./byte-budget.ts";

/** A result of up to this size never uses the budget. */
export const SMALL_RESULT_BYTES = 128 * 1024;

/**
 * Holds the reservation of one large result, from its arrival until its consumer has it. It holds at most one, and
 * must be empty while it waits for another. Calls that run concurrently therefore need an account each.
 */
export class BudgetAccount implements Disposable {
  /** No wait for the budget extends a call beyond this time, in milliseconds since the epoch. */
  readonly deadline: number;

  readonly #budget: ByteBudget;
  readonly #workspace: string;
  readonly #principal: string;
  #reservation: Reservation | undefined;
  #isDisposed = false;

  constructor(budget: ByteBudget, workspace: string, principal: string, deadline: number) {
    this.#budget = budget;
    this.#workspace = workspace;
    this.#principal = principal;
    this.deadline = deadline;
  }

  get isEmpty(): boolean {
    return this.#reservation === undefined;
  }

  /** Reserves `bytes` in the name of this account's owner. The caller releases the result, or passes it to `hold`. */
  reserve(server: string, bytes: number, onGranted: () => void): Reservation {
    const owner = { workspace: this.#workspace, principal: this.#principal, server };
    return this.#budget.reserve(owner, bytes, onGranted);
  }

  /** Replaces the current reservation. A call can outlive its request, so a disposed account releases it at once. */
  hold(reservation: Reservation): void {
    this.release();
    if (this.#isDisposed) reservation.release();
    else this.#reservation = reservation;
  }

  /** Waits until this account holds `bytes`. Returns false if `deadline` passes or `signal` aborts first. */
  async acquire(bytes: number, signal: AbortSignal | undefined): Promise<boolean> {
    if (bytes <= SMALL_RESULT_BYTES) return true;
    if (signal?.aborted) return false;
    this.release();

    const { promise, resolve } = Promise.withResolvers<void>();
    const stopWaiting = (): void => resolve();
    const reservation = this.reserve("", bytes, stopWaiting);
    if (!reservation.isGranted) {
      const timer = setTimeout(stopWaiting, this.deadline - Date.now());
      signal?.addEventListener("abort", stopWaiting);
      await promise;
      clearTimeout(timer);
      signal?.removeEventListener("abort", stopWaiting);
    }

    if (!reservation.isGranted) {
      reservation.release();
      return false;
    }
    this.hold(reservation);
    await reservation.waitForTurn();
    return true;
  }

  release(): void {
    this.#reservation?.release();
    this.#reservation = undefined;
  }

  [Symbol.dispose](): void {
    this.#isDisposed = true;
    this.release();
  }
}
