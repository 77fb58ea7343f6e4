import { ToolCallError, UpstreamTransportError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Caller } from "#core/policy/caller.ts";
import { getCompactAccess } from "#core/policy/compact-access.ts";
import type { CallOptions } from "#core/ports/upstream.ts";
import { getTotalBytes, type ResultHandle, readChunks } from "#core/results/chunks.ts";
import { createTruncatedError, createUnknownResultError } from "#core/results/errors.ts";
import { refreshResult, waitForResult } from "#core/results/lifecycle.ts";
import { isToolResult, readOutcome } from "#core/results/outcomes.ts";
import { updateQuota } from "#core/results/quota.ts";
import { isResultId } from "#core/results/result-ids.ts";
import { getMaxResultBytes } from "#core/results/settings.ts";
import { openResult, type StoredResult } from "#core/results/store.ts";
import { findTool } from "#core/servers/lookup.ts";
import { isToolSelected } from "#core/servers/target-lists.ts";
import { ignoreStoreError } from "#storage/errors.ts";
import { RequestError } from "#util/errors.ts";
import type { JsonObject } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import { createAuditFields } from "./admission.ts";
import { RESPONSE_MARGIN_MS } from "./background-calls.ts";
import { runWithRateLimit } from "./builtin-requests.ts";
import { measureLargeResult } from "./large-results.ts";

export const GET_RESULT_TOOL_NAME = "mcp__get_result";

/** A page holds at least one character, and at most what clients accept as the output of a tool. */
const PAGE_BYTES = { min: 4, max: 48 * 1024 };

/** A stored result that the caller may read. */
export interface AuthorizedResult {
  handle: ResultHandle;
  storedResult: StoredResult;
  maxResultBytes: number | undefined;
}

export interface ResultWait {
  seconds: number;
  callOptions: CallOptions;
  /** Returns the caller as of now, since access can be revoked during the wait. Throws `RequestError`. */
  reauthenticate(): Promise<Caller>;
}

/**
 * Rate-limits and authorizes a read of the result `id`, and optionally waits for its call to end. The call has
 * its own audit record, so only a rejection is written to the audit log.
 */
export function authorizeResult(
  gateway: Gateway,
  caller: Caller,
  id: string,
  wait?: ResultWait,
): Promise<AuthorizedResult> {
  const auditFields = createAuditFields(caller, { kind: "describe", tool: GET_RESULT_TOOL_NAME });

  return runWithRateLimit(gateway, caller, auditFields, async () => {
    const handle = await openResult(gateway, caller.workspace, id);
    const initialResult = isResultId(id) ? await refreshResult(handle) : undefined;
    if (initialResult?.owner !== caller.principal.incarnation) throw createUnknownResultError();

    const authorizedResult = await checkToolAccess(gateway, caller, handle, initialResult);
    if (wait === undefined || initialResult.execution === undefined) return authorizedResult;

    const { seconds, callOptions, reauthenticate } = wait;
    const deadline = Math.min(Date.now() + seconds * SECOND, callOptions.deadline - RESPONSE_MARGIN_MS);
    const storedResult = await waitForResult(handle, initialResult, { ...callOptions, deadline });
    const currentCaller = await reauthenticate().catch((error: unknown) => {
      throw error instanceof RequestError ? new ToolCallError("denied", error.message) : error;
    });
    return checkToolAccess(gateway, currentCaller, handle, storedResult);
  });
}

/** Returns the tool's result. Throws the call's error, `still_running` or `result_truncated`. */
export async function readResult(
  authorizedResult: AuthorizedResult,
  callOptions: CallOptions,
): Promise<JsonObject> {
  const { handle, storedResult, maxResultBytes } = authorizedResult;
  await markDelivered(authorizedResult);
  const result = await readOutcome(handle, storedResult, callOptions);

  // The client would send its responses with a retry of this read, instead of a retry of the call.
  if (result.resultType === "input_required") {
    const reason = "The server asked for input after the request had ended, so it could not be relayed.";
    throw new UpstreamTransportError("upstream_unavailable", reason, true);
  }
  const largeResult = measureLargeResult(result, maxResultBytes);
  if (largeResult !== undefined) throw createTruncatedError(largeResult, handle.id);
  return result;
}

/** Returns the part of the result's JSON that starts at the byte `offset`. The last page has no `nextOffset`. */
export async function readResultPage(
  authorizedResult: AuthorizedResult,
  offset: number,
  callOptions: CallOptions,
): Promise<{ text: string; nextOffset?: number }> {
  const { handle, storedResult, maxResultBytes = PAGE_BYTES.max } = authorizedResult;
  // Throws, because the call has failed or is still running.
  if (!isToolResult(storedResult.outcome)) await readResult(authorizedResult, callOptions);

  const chunkEnds = storedResult.outcome?.chunkEnds ?? [];
  const totalBytes = getTotalBytes(chunkEnds);
  if (offset > totalBytes)
    throw new ToolCallError(
      "invalid_arguments",
      `"offset" is ${offset}, but the result has ${totalBytes} bytes.`,
    );

  const pageBytes = Math.max(PAGE_BYTES.min, Math.min(PAGE_BYTES.max, maxResultBytes));
  const { text, end } = await readChunks(handle, "outcome", chunkEnds, {
    start: offset,
    end: offset + pageBytes,
  });
  if (end < totalBytes) return { text, nextOffset: end };

  await markDelivered(authorizedResult);
  return { text };
}

async function checkToolAccess(
  gateway: Gateway,
  caller: Caller,
  handle: ResultHandle,
  storedResult: StoredResult,
): Promise<AuthorizedResult> {
  const match = await findTool(gateway.table, caller.workspace, storedResult.tool);
  const access = await getCompactAccess(gateway, caller);
  // Unlike `tools`, `targets` includes the tools that only an app calls.
  const isAccessible = isToolSelected(access.targets, storedResult.tool);
  if (match?.server.generation !== storedResult.generation || !isAccessible)
    throw new ToolCallError("denied", "You no longer have access to the tool that produced this result.");

  return {
    handle,
    storedResult,
    maxResultBytes: getMaxResultBytes(caller.workspace, match.server, match.tool),
  };
}

async function markDelivered({ handle, storedResult: { owner, outcome } }: AuthorizedResult): Promise<void> {
  if (outcome === undefined) return;
  const entry = { bytes: getTotalBytes(outcome.chunkEnds), isDelivered: true } as const;
  await updateQuota(handle, owner, entry).catch(ignoreStoreError);
}
