import { BudgetAccount, SMALL_RESULT_BYTES } from "#util/budget-account.ts";
import { ByteBudget } from "#util/byte-budget.ts";
import type { Gateway, RequestBindings } from "./gateway.ts";
import type { Caller } from "./policy/caller.ts";

const MAX_BUDGET_BYTES = 48 * 2 ** 20;

/** While it is parsed and serialized, a result takes several times its size. */
const MEMORY_SHARE = 1 / 16;

/** Creates the budget for large results in flight, for a process that may use `memoryBytes`. */
export function createResultBudget(memoryBytes: number): ByteBudget {
  return new ByteBudget(Math.min(MAX_BUDGET_BYTES, memoryBytes * MEMORY_SHARE));
}

export function openBudgetAccount(
  { resultBudget }: Gateway,
  { workspace, principal }: Caller,
  deadline: number,
): BudgetAccount {
  return new BudgetAccount(resultBudget, workspace.id, principal.name, deadline);
}

/** Whether `account` holds a reservation for `body`, and not for a result that was filtered or truncated. */
export function holdsLargeBody(account: BudgetAccount, body: string | undefined): boolean {
  return !account.isEmpty && body !== undefined && Buffer.byteLength(body) > SMALL_RESULT_BYTES;
}

/** Keeps the reservation for `body`, which is about to be written, until the client has read it. */
export function disposeAfterDelivery(
  account: BudgetAccount,
  body: string | undefined,
  bindings: Pick<RequestBindings, "waitForDrain"> | undefined,
): void {
  if (bindings?.waitForDrain === undefined || !holdsLargeBody(account, body)) account[Symbol.dispose]();
  else void bindings.waitForDrain().then(() => account[Symbol.dispose]());
}
