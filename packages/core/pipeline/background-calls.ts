import { extendRecord } from "#audit/records/audit-record.ts";
import type { ClaimedApproval } from "#core/approvals/approvals.ts";
import type { Caller } from "#core/policy/caller.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { type ResultHandle, writeChunks } from "#core/results/chunks.ts";
import { createTruncatedError, StillRunningError } from "#core/results/errors.ts";
import { abandonCall, QUEUED_LEASE_MS, requestCancellation, waitForResult } from "#core/results/lifecycle.ts";
import { readOutcome } from "#core/results/outcomes.ts";
import { releaseQuota, reserveQuota, updateQuota } from "#core/results/quota.ts";
import { createResultId } from "#core/results/result-ids.ts";
import { getAsyncAfterSeconds, requiresTask } from "#core/results/settings.ts";
import {
  deleteResult,
  encryptField,
  openResult,
  type StoredResult,
  saveResult,
} from "#core/results/store.ts";
import { getUpstreamDeadline } from "#core/servers/targets.ts";
import { ignoreStoreError, StoreError } from "#storage/errors.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import type { CallRequest, PreparedCall, ResolvedCall, ResolvedTarget } from "./call-state.ts";
import { recordFailure } from "./execute-stages.ts";
import { createResultFields, getResultLimit, measureLargeResult } from "./large-results.ts";

/** Reserved before a request's deadline, so that a script can still return the `result_id`. */
export const RESPONSE_MARGIN_MS = SECOND;

/** The data of a `PreparedCall`, without its credential. The executor resolves the rest again. */
export interface SerializedCall
  extends Pick<PreparedCall, "auditFields" | "sessionId" | "deadline" | "mayHaveRun"> {
  caller: Omit<Caller, "workspace" | "scope" | "prefetched">;
  request: Pick<CallRequest, "kind" | "session" | "skipResourceLinks">;
  callOptions: Pick<CallRequest["callOptions"], "meta" | "input" | "resumeTaskId">;
  /** Present if the client can answer input requests. */
  inputCapabilities?: JsonObject;
  target: Omit<ResolvedTarget, "server">;
  approval?: Pick<ClaimedApproval, "id" | "approver">;
}

/** Returns how long the request waits for `call` to finish in the background, or `undefined` to run it inline. */
export function getBackgroundWaitSeconds({ gateway, request, target }: ResolvedCall): number | undefined {
  if (target.tool === undefined) return undefined;
  if (request.taskSupport === "requested") return 0;

  const asyncAfterSeconds = getAsyncAfterSeconds(gateway.platform, target.server, target.tool);
  return asyncAfterSeconds ?? (request.taskSupport && requiresTask(target.tool) ? 0 : undefined);
}

/** A background call is limited by its server's timeout, but not by the request that starts it. */
export function getBackgroundDeadline({ target }: ResolvedCall): number {
  return getUpstreamDeadline(target.server, { deadline: Date.now() + SIZE_LIMITS.callSeconds * SECOND });
}

/**
 * Hands `call` to the executor, which closes its audit record, and waits up to `waitSeconds` for the outcome.
 * Throws `StillRunningError` after that.
 */
export async function runInBackground(call: PreparedCall, waitSeconds: number): Promise<JsonObject> {
  const { callOptions } = call.request;
  const deadline = Math.min(Date.now() + waitSeconds * SECOND, callOptions.deadline - RESPONSE_MARGIN_MS);

  const { handle, queuedResult } = await storeCall(call).catch(async (error: unknown) => {
    throw await recordFailure(call, error);
  });
  const startedResult = await startExecutor(call, handle, queuedResult);
  const storedResult = await waitForResult(handle, startedResult, { ...callOptions, deadline });

  // A caller that cancels or disconnects never learns the `result_id`.
  if (callOptions.signal?.aborted) await requestCancellation(handle).catch(ignoreStoreError);
  return deliverOutcome(call, handle, storedResult);
}

/** Lets the executor poll the task that the server created during the request. The client gets a task at once. */
export async function resumeInBackground(call: PreparedCall, taskId: string): Promise<JsonObject> {
  const deadline = getBackgroundDeadline(call);
  const record = await extendRecord(call.gateway.table, call.record, deadline).catch(
    async (error: unknown) => {
      throw await recordFailure(call, error);
    },
  );
  const callOptions = { ...call.request.callOptions, resumeTaskId: taskId };
  return runInBackground({ ...call, record, deadline, request: { ...call.request, callOptions } }, 0);
}

async function storeCall(call: PreparedCall): Promise<{ handle: ResultHandle; queuedResult: StoredResult }> {
  const { gateway, caller, record } = call;
  const owner = caller.principal.incarnation;
  const handle = await openResult(gateway, caller.workspace, createResultId());
  // The size of the largest result is reserved, so a call that has run can always store its result.
  await reserveQuota(handle, owner, { bytes: SIZE_LIMITS.resultBytes, runningUntil: call.deadline });

  try {
    const execution = {
      callChunkEnds: await writeChunks(handle, "call", stringifyJson(serializeCall(call))),
      record: encryptField(handle, "record", {
        record: record.record,
        item: { ...record.item, value: "" },
        startedAt: record.startedAt,
      }),
      leaseUntil: Date.now() + QUEUED_LEASE_MS,
      hasUpstreamTask: call.mayHaveRun,
    };
    const queuedResult: StoredResult = { ...createResultFields(call), status: "queued", execution };
    await saveResult(handle, queuedResult);
    return { handle, queuedResult };
  } catch (error) {
    await discardResult(handle, owner);
    throw error;
  }
}

function serializeCall(call: PreparedCall): SerializedCall {
  const { auditFields, sessionId, deadline, mayHaveRun, approval } = call;
  const { workspace: _workspace, scope: _scope, prefetched: _prefetched, ...caller } = call.caller;
  const { server: _server, ...target } = call.target;
  const { kind, session, skipResourceLinks, callOptions } = call.request;
  const { meta, input, inputRelay, resumeTaskId } = callOptions;
  const isRetry = input?.inputResponses !== undefined || input?.requestState !== undefined;

  return {
    auditFields,
    sessionId,
    deadline,
    mayHaveRun,
    approval,
    caller,
    // `params` has the arguments too, and only the prepare stages read this copy.
    target: { ...target, arguments: {} },
    request: { kind, session, skipResourceLinks },
    inputCapabilities:
      inputRelay?.capabilities ?? (resumeTaskId === undefined ? undefined : input?.capabilities),
    // Without `input`, the gateway collects input through the relay, so the server can ask at any time.
    callOptions: { meta, input: inputRelay === undefined || isRetry ? input : undefined, resumeTaskId },
  };
}

/** A failed handover may still have been delivered, so the call ends only if no executor has claimed it. */
async function startExecutor(
  { gateway, approval }: PreparedCall,
  handle: ResultHandle,
  queuedResult: StoredResult,
): Promise<StoredResult> {
  try {
    await gateway.executor.start({ workspace: handle.workspace, resultId: handle.id });
    return queuedResult;
  } catch (error) {
    reportUnexpectedError(gateway.telemetry, "A background call could not be started.", error);
    const result = await abandonCall(handle, ({ status }) => status === "queued").catch(ignoreStoreError);
    if (result?.status === "unstarted") await approval?.release();
    return result ?? queuedResult;
  }
}

/** An outcome that the caller receives whole is deleted, because nobody else knows its `result_id`. */
async function deliverOutcome(
  call: PreparedCall,
  handle: ResultHandle,
  storedResult: StoredResult,
): Promise<JsonObject> {
  const { owner } = storedResult;
  const result = await readOutcome(handle, storedResult, call.request.callOptions).catch(
    async (error: unknown) => {
      if (error instanceof StillRunningError || error instanceof StoreError)
        throw new StillRunningError(handle.id);
      await discardResult(handle, owner);
      throw error;
    },
  );

  const largeResult = measureLargeResult(result, getResultLimit(call));
  if (largeResult !== undefined) {
    await updateQuota(handle, owner, { bytes: largeResult.totalBytes, isDelivered: true }).catch(
      ignoreStoreError,
    );
    throw createTruncatedError(largeResult, handle.id);
  }

  await discardResult(handle, owner);
  call.request.assertResultSize?.(result);
  return result;
}

/** If this fails, the items expire. */
async function discardResult(handle: ResultHandle, owner: string): Promise<void> {
  await Promise.all([deleteResult(handle), releaseQuota(handle, owner)]).catch(ignoreStoreError);
}
