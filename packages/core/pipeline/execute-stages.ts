import { extendRecord } from "#audit/records/audit-record.ts";
import { ApprovalRejectedError } from "#core/approvals/approvals.ts";
import { ToolCallError, UpstreamRpcError, UpstreamTransportError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import type { LargeResult } from "#core/results/errors.ts";
import { StoreError } from "#storage/errors.ts";
import type { JsonObject } from "#util/json.ts";
import { recordOutcome, toToolCallError } from "./admission.ts";
import type { PreparedCall } from "./call-state.ts";
import { findCallGuardrails } from "./guardrail-stages.ts";
import { getResultLimit, measureLargeResult } from "./large-results.ts";
import {
  type FilterContext,
  filterNotifications,
  filterResponse,
  receiveResponse,
  type UpstreamResponse,
} from "./result-filter.ts";
import { sendTracedRequest } from "./upstream-telemetry.ts";

/** Sends the request and sets `call.mayHaveRun`. */
export async function sendUpstreamRequest(
  call: PreparedCall,
  filterContext: FilterContext,
): Promise<UpstreamResponse> {
  const { gateway, caller, request, target, upstream } = call;
  gateway.telemetry.count("Calls");
  call.mayHaveRun = true;
  let recordExtension: Promise<void> | undefined;

  try {
    return await receiveResponse(
      sendTracedRequest(call, upstream.client, upstream.endpoint, {
        method: target.method,
        params: target.params,
        tool: target.tool,
        credential: upstream.credential,
        principal: caller.principal.name,
        incarnation: caller.principal.incarnation,
        sessionId: getUpstreamSessionId(call),
        ...filterNotifications(filterContext, request.callOptions),
        deadline: call.deadline,
        onDeadlineExtended() {
          recordExtension ??= extendCallRecord(call);
        },
        returnsTask: request.taskSupport === "declared",
      }),
    );
  } catch (error) {
    if (isProvablyNotRun(error) && request.callOptions.resumeTaskId === undefined) call.mayHaveRun = false;
    throw error;
  } finally {
    if (recordExtension !== undefined) await recordExtension;
  }
}

/** Keeps maintenance from closing the record of a call whose result is waiting for the budget. */
async function extendCallRecord(call: PreparedCall): Promise<void> {
  const { gateway, request } = call;
  try {
    const deadline = request.callOptions.budgetAccount?.deadline ?? call.deadline;
    call.record = await extendRecord(gateway.table, call.record, deadline);
  } catch (error) {
    reportUnexpectedError(gateway.telemetry, "An audit record's deadline could not be extended.", error);
  }
}

/** Only the upstream client knows whether a failed request was delivered. It uses the store only before sending. */
function isProvablyNotRun(clientError: unknown): boolean {
  if (clientError instanceof ToolCallError) return clientError.details.may_have_run !== true;
  return clientError instanceof StoreError;
}

export async function filterCallResponse(
  call: PreparedCall,
  filterContext: FilterContext,
  response: UpstreamResponse,
): Promise<JsonObject> {
  const result = await filterResponse(filterContext, response);
  // After `input_required` the client repeats the same call with the input, so it needs the approval again.
  if (result.resultType === "input_required") await call.approval?.release();
  return result;
}

/** Returns the size of `result` if it must be truncated. Throws if it would not fit in the response otherwise. */
export function measureResult(call: PreparedCall, result: JsonObject): LargeResult | undefined {
  const maxResultBytes = getResultLimit(call);
  const largeResult = measureLargeResult(result, maxResultBytes);
  if (maxResultBytes !== undefined && largeResult === undefined) call.request.assertResultSize?.(result);
  return largeResult;
}

/** Returns the id of a task that the upstream client left for the pipeline to poll. */
export function getUpstreamTaskId({ request }: PreparedCall, response: UpstreamResponse): string | undefined {
  if (request.taskSupport !== "declared" || "error" in response) return undefined;
  const { resultType, taskId } = response.result;
  return resultType === "task" && typeof taskId === "string" ? taskId : undefined;
}

export function recordResult(
  { gateway, record, approval, auditFields: { findings } }: PreparedCall,
  result: JsonObject,
): Promise<void> {
  const outcome = result.isError === true ? "tool_error" : "ok";
  return recordOutcome(gateway, record, { outcome, approver: approval?.approver, findings });
}

/** Closes the audit record, releases the approval unless the call may have run, and returns the error to throw. */
export async function recordFailure(
  call: Pick<PreparedCall, "gateway" | "request" | "record"> &
    Partial<Pick<PreparedCall, "approval" | "mayHaveRun" | "auditFields">>,
  error: unknown,
): Promise<Error> {
  const { gateway, request, record, approval, mayHaveRun } = call;
  const approver = error instanceof ApprovalRejectedError ? error.approver : approval?.approver;
  const findings = call.auditFields?.findings;

  if (error instanceof UpstreamRpcError) {
    await recordOutcome(gateway, record, { outcome: "tool_error", approver, findings });
    return error;
  }

  const isCancelled = request.callOptions.signal?.aborted === true;
  const callError = toToolCallError(
    gateway,
    mayHaveRun ? toMayHaveRunError(gateway, error, isCancelled) : error,
  );
  if (!mayHaveRun) await approval?.release();

  await recordOutcome(gateway, record, {
    outcome: isCancelled ? "cancelled" : callError.code,
    approver,
    findings,
  });
  return callError;
}

/** Once the request may have been delivered, every error must tell the caller so with `may_have_run`. */
function toMayHaveRunError({ telemetry }: Gateway, error: unknown, isCancelled: boolean): ToolCallError {
  if (error instanceof ToolCallError) {
    if (error.details.may_have_run === true) return error;
    return new ToolCallError(error.code, error.message, { ...error.details, may_have_run: true });
  }
  if (!isCancelled) reportUnexpectedError(telemetry, "A call failed in the gateway.", error);
  return new UpstreamTransportError("upstream_unavailable", "The call ended without a response.", true);
}

export async function createFilterContext(call: PreparedCall): Promise<FilterContext> {
  const { gateway, caller, request, target } = call;
  return {
    gateway,
    caller,
    server: target.server,
    secrets: call.upstream.credential.secrets,
    guardrails: await findCallGuardrails(call),
    resourceUris: target.resourceUris,
    // A result that may be truncated is checked by `measureResult` instead.
    assertResultSize: getResultLimit(call) === undefined ? request.assertResultSize : undefined,
    linkSessionId: request.skipResourceLinks ? undefined : getUpstreamSessionId(call),
  };
}

function getUpstreamSessionId({ target, sessionId }: PreparedCall): string {
  return target.upstreamSessionId ?? sessionId;
}
