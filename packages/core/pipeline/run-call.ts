import { ToolCallError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Caller } from "#core/policy/caller.ts";
import { refundRateLimit } from "#core/policy/rate-limits.ts";
import type { JsonObject } from "#util/json.ts";
import { createAuditFields } from "./admission.ts";
import { getBackgroundWaitSeconds, resumeInBackground, runInBackground } from "./background-calls.ts";
import { runWithRateLimit } from "./builtin-requests.ts";
import type { AuthorizedCall, CallRequest, PreparedCall, ReceivedCall } from "./call-state.ts";
import {
  createFilterContext,
  filterCallResponse,
  getUpstreamTaskId,
  measureResult,
  recordFailure,
  recordResult,
  sendUpstreamRequest,
} from "./execute-stages.ts";
import { applyArgumentGuardrails } from "./guardrail-stages.ts";
import { storeLargeResult } from "./large-results.ts";
import {
  assertNotDenied,
  assertStoreMetDeadline,
  claimRequiredApproval,
  enforceSessionRequirement,
  rateLimitAndRecord,
  resolveCallSession,
  resolveCredential,
  resolveVisibleTarget,
} from "./prepare-stages.ts";
import { recordDeniedArguments, recordSelectedArguments } from "./record-arguments.ts";

/**
 * Runs a tool call, a prompt request or a resource read on behalf of `caller`. Returns the filtered upstream
 * result, or throws the server's `UpstreamRpcError` or a `ToolCallError`. Nothing is sent upstream until every
 * check has passed and the audit record is durable.
 */
export async function runCall(gateway: Gateway, caller: Caller, request: CallRequest): Promise<JsonObject> {
  const auditFields = createAuditFields(caller, {
    kind: request.kind,
    tool: request.name,
    rationale: request.rationale,
  });
  const call = await prepareCall({ gateway, caller, request, auditFields });
  const waitSeconds = getBackgroundWaitSeconds(call);
  return waitSeconds === undefined ? executeCall(call) : runInBackground(call, waitSeconds);
}

/** Session → resolve target → fixed arguments → policy → guardrails → rate limit and record → credential → approval. */
async function prepareCall(receivedCall: ReceivedCall): Promise<PreparedCall> {
  const { gateway, caller, auditFields } = receivedCall;

  // A rejected call is rate-limited and audited too.
  const authorizedCall = await authorizeCall(receivedCall).catch((error: unknown) =>
    runWithRateLimit(gateway, caller, auditFields, () => Promise.reject(error)),
  );
  const call = await rateLimitAndRecord(authorizedCall);

  try {
    assertStoreMetDeadline(call);
    // The credential comes first, so that an unconnected account does not consume an approval.
    const upstream = await resolveCredential(call);
    const approval = await claimRequiredApproval(call);
    return { ...call, upstream, approval, mayHaveRun: false };
  } catch (error) {
    // Any other error is reported as `unavailable`: the gateway failed, so the call does not count.
    if (!(error instanceof ToolCallError)) await refundRateLimit(gateway.table, call.record.rateLimitWindows);
    throw await recordFailure(call, error);
  }
}

async function authorizeCall(call: ReceivedCall): Promise<AuthorizedCall> {
  const session = await resolveCallSession(call);
  const { target, decision } = await resolveVisibleTarget(call);
  target.validateCall?.();
  await enforceSessionRequirement(call, session, target);

  const decidedCall = { ...call, sessionId: session.draft.session.id, target, decision };
  if (decision.effect === "deny") await recordDeniedArguments(decidedCall);
  assertNotDenied(call, target, decision);

  const guardedCall = await applyArgumentGuardrails(decidedCall);
  recordSelectedArguments(guardedCall);
  return guardedCall;
}

/** Upstream request → result filters → record outcome → store if large. */
export async function executeCall(call: PreparedCall): Promise<JsonObject> {
  async function failCall(error: unknown): Promise<never> {
    throw await recordFailure(call, error);
  }

  const filterContext = await createFilterContext(call).catch(failCall);
  const response = await sendUpstreamRequest(call, filterContext).catch(failCall);
  const taskId = getUpstreamTaskId(call, response);
  if (taskId !== undefined) return resumeInBackground(call, taskId);

  const result = await filterCallResponse(call, filterContext, response).catch(failCall);
  const largeResult = await Promise.try(measureResult, call, result).catch(failCall);
  await recordResult(call, result);
  if (largeResult !== undefined) throw await storeLargeResult(call, largeResult);
  return result;
}
