import type { ToolCallErrorCode } from "#audit/records/error-codes.ts";
import { ToolCallError, UpstreamRpcError, UpstreamTransportError } from "#core/errors.ts";
import type { CallOptions } from "#core/ports/upstream.ts";
import { type JsonObject, parseJson, stringifyJson } from "#util/json.ts";
import { getTotalBytes, type ResultHandle, readChunks, writeChunks } from "./chunks.ts";
import { StillRunningError } from "./errors.ts";
import type { StoredOutcome, StoredResult } from "./store.ts";

export type CallOutcome = JsonObject | ToolCallError | UpstreamRpcError;

export async function writeOutcome(handle: ResultHandle, outcome: CallOutcome): Promise<StoredOutcome> {
  const value = outcome instanceof UpstreamRpcError ? outcome.error : outcome;
  return {
    type: getOutcomeType(outcome),
    chunkEnds: await writeChunks(handle, "outcome", stringifyJson(value)),
  };
}

/** Returns the result of a finished call. Throws its error, or `StillRunningError` if it has not finished. */
export async function readOutcome(
  handle: ResultHandle,
  { status, outcome }: StoredResult,
  { budgetAccount, signal }: CallOptions,
): Promise<JsonObject> {
  if (status === "unstarted") {
    throw new ToolCallError(
      "unavailable",
      "The gateway could not start this call, so it did not run. Try again shortly.",
      { may_have_run: false },
    );
  }
  if (status === "lost")
    throw new UpstreamTransportError("upstream_unavailable", "The gateway stopped during the call.", true);
  if (outcome === undefined) throw new StillRunningError(handle.id);
  // The outcome stays stored, so the caller can ask for it again.
  if ((await budgetAccount?.acquire(getTotalBytes(outcome.chunkEnds), signal)) === false)
    throw new StillRunningError(handle.id);

  const { text } = await readChunks(handle, "outcome", outcome.chunkEnds);
  const value = parseJson(text, Number.POSITIVE_INFINITY);
  if (outcome.type === "rpc-error") throw new UpstreamRpcError(value);
  if (outcome.type !== "refusal") return value;

  const { code, message, ...details }: JsonObject & { code: ToolCallErrorCode; message: string } = value;
  throw new ToolCallError(code, message, details);
}

/** Whether `outcome` is a tool result, as opposed to an error of the protocol or of the gateway. */
export function isToolResult(outcome: StoredOutcome | undefined): outcome is StoredOutcome {
  return outcome?.type === "result" || outcome?.type === "tool-error";
}

function getOutcomeType(outcome: CallOutcome): StoredOutcome["type"] {
  if (outcome instanceof UpstreamRpcError) return "rpc-error";
  if (outcome instanceof ToolCallError) return "refusal";
  return outcome.isError === true ? "tool-error" : "result";
}
