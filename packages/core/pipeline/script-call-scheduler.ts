import pLimit from "p-limit";
import { ByteBudget } from "#util/byte-budget.ts";
import { parseJson } from "#util/json.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";

type CallScheduler = (argumentsJson: string, run: (args: unknown) => Promise<unknown>) => Promise<unknown>;

/**
 * Limits the number and the argument size of one script's concurrent calls. Arguments wait as text, because parsed
 * and serialized for a server they take several times as much memory.
 */
export function createCallScheduler(): CallScheduler {
  const runWithConcurrencyLimit = pLimit(SIZE_LIMITS.scriptConcurrentCalls);
  const budget = new ByteBudget(SIZE_LIMITS.scriptConcurrentArgumentBytes);
  let callCount = 0;

  return (argumentsJson, run) =>
    runWithConcurrencyLimit(async () => {
      const { promise: grant, resolve } = Promise.withResolvers<void>();
      // Each call is an owner of its own, so only the capacity applies.
      const owner = { workspace: String(callCount++), principal: "", server: "" };
      const reservation = budget.reserve(owner, argumentsJson.length, resolve);
      try {
        if (!reservation.isGranted) await grant;
        return await run(parseJson(argumentsJson));
      } finally {
        reservation.release();
      }
    });
}
