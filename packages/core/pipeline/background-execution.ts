import type { RunningRecord } from "#audit/records/audit-record.ts";
import { restoreClaimedApproval } from "#core/approvals/approvals.ts";
import { ToolCallError, UpstreamRpcError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { BackgroundCallId } from "#core/ports/executor.ts";
import type { CallOptions } from "#core/ports/upstream.ts";
import { deleteChunks, getTotalBytes, type ResultHandle, readChunks } from "#core/results/chunks.ts";
import { startHeartbeat } from "#core/results/heartbeat.ts";
import { createStoredInputRelay } from "#core/results/input-requests.ts";
import { claimCall } from "#core/results/lifecycle.ts";
import { type CallOutcome, writeOutcome } from "#core/results/outcomes.ts";
import { updateQuota } from "#core/results/quota.ts";
import { decryptField, openResult, type StoredResult, updateResult } from "#core/results/store.ts";
import { getServerName } from "#core/servers/names.ts";
import { findServer } from "#core/servers/servers.ts";
import { findWorkspace } from "#core/workspaces/workspace.ts";
import { retryOnConflict } from "#storage/conflicts.ts";
import { ignoreStoreError } from "#storage/errors.ts";
import type { Table } from "#storage/table.ts";
import { BudgetAccount } from "#util/budget-account.ts";
import { parseJson } from "#util/json.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import { toToolCallError } from "./admission.ts";
import type { SerializedCall } from "./background-calls.ts";
import type { PreparedCall } from "./call-state.ts";
import { recordFailure } from "./execute-stages.ts";
import { resolveCredential } from "./prepare-stages.ts";
import { executeCall } from "./run-call.ts";

interface ClaimedCall {
  gateway: Gateway;
  workspace: Workspace;
  storedResult: StoredResult;
  serializedCall: SerializedCall;
  record: RunningRecord;
  callOptions: CallOptions;
}

/**
 * Runs the execute stages of a stored call, and stores its outcome. Does nothing if another executor has claimed
 * the call. `deadline` and `signal` are the executor's own limits.
 */
export async function executeBackgroundCall(
  gateway: Gateway,
  id: BackgroundCallId,
  { deadline, signal }: Pick<CallOptions, "deadline" | "signal">,
): Promise<void> {
  const workspace = await findWorkspace(gateway.table, id.workspace);
  if (workspace === undefined) return;

  const handle = await openResult(gateway, workspace, id.resultId);
  const storedResult = await claimCall(handle);
  if (storedResult?.execution === undefined) return;
  await using heartbeat = startHeartbeat(handle, storedResult);

  const { text } = await readChunks(handle, "call", storedResult.execution.callChunkEnds);
  const serializedCall: SerializedCall = parseJson(text, Number.POSITIVE_INFINITY);
  const record = decryptField(handle, "record", storedResult.execution.record);
  const { inputCapabilities } = serializedCall;
  const callDeadline = Math.min(deadline, serializedCall.deadline);
  const callSignal = signal === undefined ? heartbeat.signal : AbortSignal.any([signal, heartbeat.signal]);
  const timeoutSignal = AbortSignal.timeout(Math.max(0, Math.ceil(callDeadline - Date.now())));
  const inputSignal = AbortSignal.any([callSignal, timeoutSignal, heartbeat.disposalSignal]);
  using budgetAccount = new BudgetAccount(
    gateway.resultBudget,
    workspace.id,
    serializedCall.caller.principal.name,
    Math.min(deadline, Date.now() + SIZE_LIMITS.callSeconds * SECOND),
  );
  const callOptions: CallOptions = {
    ...serializedCall.callOptions,
    budgetAccount,
    deadline: callDeadline,
    signal: callSignal,
    onProgress: heartbeat.onProgress,
    inputRelay: inputCapabilities && createStoredInputRelay(handle, inputCapabilities, inputSignal),
  };

  const [callOutcome] = await Promise.all([
    runClaimedCall({ gateway, workspace, storedResult, serializedCall, record, callOptions }),
    deleteChunks(handle, "call").catch(ignoreStoreError),
  ]);
  await storeOutcome(handle, storedResult.owner, callOutcome);
}

/**
 * The tool has run, so each write is retried for longer than the store's adapter would: DynamoDB throttles the
 * chunks of a large result for several seconds.
 */
async function storeOutcome(handle: ResultHandle, owner: string, callOutcome: CallOutcome): Promise<void> {
  const retryWrite = <Result>(write: () => Promise<Result>): Promise<Result> =>
    retryOnConflict(() => write().catch(ignoreStoreError));
  const table: Table = { ...handle.table, put: (item) => retryWrite(() => handle.table.put(item)) };

  const outcome = await writeOutcome({ ...handle, table }, callOutcome);
  await updateQuota(handle, owner, { bytes: getTotalBytes(outcome.chunkEnds) }).catch(ignoreStoreError);
  await retryWrite(() => updateResult(handle, () => ({ status: "finished", execution: undefined, outcome })));
}

async function runClaimedCall(claimedCall: ClaimedCall): Promise<CallOutcome> {
  try {
    return await executeCall(await restoreCall(claimedCall));
  } catch (error) {
    const isExpected = error instanceof ToolCallError || error instanceof UpstreamRpcError;
    return isExpected ? error : toToolCallError(claimedCall.gateway, error);
  }
}

/** Closes the audit record if the call can no longer be sent to the server for which it was authorized. */
async function restoreCall(claimedCall: ClaimedCall): Promise<PreparedCall> {
  const { gateway, workspace, storedResult, record, callOptions } = claimedCall;
  const { auditFields, sessionId, mayHaveRun, caller, request, target, approval } =
    claimedCall.serializedCall;
  const call = {
    auditFields,
    sessionId,
    mayHaveRun,
    gateway,
    record,
    caller: { ...caller, workspace },
    request: { ...request, callOptions, skipTruncation: true },
    deadline: callOptions.deadline,
    approval: approval && restoreClaimedApproval(gateway, workspace.id, approval),
  };

  try {
    const server = await findServer(gateway.table, workspace, getServerName(storedResult.tool));
    if (workspace.status !== "active" || server?.generation !== storedResult.generation)
      throw new ToolCallError("unavailable", "The server or the workspace changed before the call started.");

    const resolvedCall = { ...call, target: { ...target, server } };
    return { ...resolvedCall, upstream: await resolveCredential(resolvedCall) };
  } catch (error) {
    throw await recordFailure(call, error);
  }
}
