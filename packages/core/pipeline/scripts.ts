import { setMaxListeners } from "node:events";
import { type AuditOutcome, openRecord } from "#audit/records/audit-record.ts";
import { ToolCallError, UpstreamRpcError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Caller } from "#core/policy/caller.ts";
import type { ScriptOutcome } from "#core/ports/sandbox.ts";
import type { CallOptions } from "#core/ports/upstream.ts";
import { openBudgetAccount } from "#core/result-budget.ts";
import { getResultText, getResultValue } from "#core/results/result-value.ts";
import type { SessionRequest } from "#core/sessions/sessions.ts";
import { RequestError } from "#util/errors.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import { abbreviateArguments } from "./abbreviate-arguments.ts";
import { createAuditFields, recordOutcome, toToolCallError } from "./admission.ts";
import { openOrResumeSession, rejectRequest, runWithRateLimit } from "./builtin-requests.ts";
import { createCallScheduler } from "./script-call-scheduler.ts";
import { callTool } from "./tools.ts";

const MAX_UNAWAITED_ERROR_CHARACTERS = 300;

export interface ScriptRequest {
  code: string;
  /** Written to the audit records of the script and of each of its calls. */
  rationale: string;
  session: SessionRequest;
  callOptions: CallOptions;
  /**
   * A script can run for minutes, so each call is checked against the API keys and policies that are current
   * when it is made.
   */
  reauthenticate(session: SessionRequest): Promise<Caller>;
  /** The built-in tools that a script may call, by name. They do their own rate limiting and auditing. */
  builtinTools: ReadonlyMap<string, ScriptBuiltinTool>;
}

export type ScriptBuiltinTool = (
  caller: Caller,
  args: JsonObject,
  callOptions: CallOptions,
) => Promise<JsonObject>;

/** The state of one call of a script. */
type ScriptContext = Omit<ScriptRequest, "code">;

interface StartedCall {
  name: unknown;
  /** Abbreviated. */
  arguments?: JsonObject;
  /** Not the error itself, whose message can be as large as a result. */
  failure?: Pick<ScriptCallError, "code" | "message" | "may_have_run" | "result_id">;
}

/** The error of a failed `call()`. The script can read its message and all of its fields. */
class ScriptCallError extends Error {
  readonly code: AuditOutcome;
  declare readonly may_have_run?: boolean;
  declare readonly result_id?: string;

  constructor(tool: unknown, code: AuditOutcome, message: string, details: JsonObject = {}) {
    super(`${typeof tool === "string" ? tool : "call()"} failed (${code}): ${message}`);
    this.code = code;
    Object.assign(this, details);
  }
}

/**
 * Rate-limits, audits and runs a script. Each of its calls goes through `runCall`. Resolves, or rejects with
 * a `ToolCallError`, only after the outcome of every started call is recorded.
 */
export async function runScript(
  gateway: Gateway,
  caller: Caller,
  { code, ...request }: ScriptRequest,
): Promise<{ sessionId: string; result: unknown; logs: string[] }> {
  const { deadline, signal, meta, inputRelay } = request.callOptions;
  const auditFields = createAuditFields(caller, { kind: "code", rationale: request.rationale });
  const { sessionId, record } = await runWithRateLimit(gateway, caller, auditFields, async () => ({
    sessionId: (await openOrResumeSession(gateway, caller, request.session, auditFields)).id,
    record: await openRecord(gateway, caller.workspace, auditFields, deadline),
  }));

  // Every in-flight call adds a listener to `signal`.
  if (signal !== undefined) setMaxListeners(0, signal);
  const scheduleCall = createCallScheduler();
  const startedCalls: StartedCall[] = [];
  const inFlightCalls = new Map<StartedCall, Promise<void>>();

  function call(name: unknown, argumentsJson: string, delivery: Promise<void>): Promise<unknown> {
    const budgetAccount = openBudgetAccount(gateway, caller, deadline);
    void delivery.then(() => budgetAccount[Symbol.dispose]());
    const scriptContext: ScriptContext = {
      ...request,
      session: { id: sessionId },
      callOptions: { deadline, signal, meta, inputRelay, budgetAccount },
    };
    const startedCall: StartedCall = { name };
    const value = scheduleCall(argumentsJson, (args) => {
      if (isObject(args)) startedCall.arguments = abbreviateArguments(args);
      return serveScriptCall(gateway, caller, scriptContext, name, args);
    })
      .catch((failure: ScriptCallError) => {
        const { code, may_have_run, result_id } = failure;
        // A substring would retain the whole message, and its clone does not.
        const message = structuredClone(failure.message.slice(0, MAX_UNAWAITED_ERROR_CHARACTERS));
        startedCall.failure = { code, message, may_have_run, result_id };
        throw failure;
      })
      .finally(() => inFlightCalls.delete(startedCall));

    startedCalls.push(startedCall);
    // Without its value, so that waiting for all calls does not collect their results.
    inFlightCalls.set(
      startedCall,
      Promise.allSettled([value]).then(() => {}),
    );
    return value;
  }

  let outcome: AuditOutcome = "ok";
  try {
    const owner = { workspace: caller.workspace.id, principal: caller.principal.name };
    const scriptOutcome = await gateway.sandbox({ code, ...owner, deadline, signal, call });
    const unawaitedCalls = [...inFlightCalls.keys()];
    await Promise.all(inFlightCalls.values());

    if (!scriptOutcome.ok)
      throw createCodeFailedError(scriptOutcome, listExecutedCalls(startedCalls), sessionId);
    return {
      sessionId,
      result: scriptOutcome.result,
      logs: [...scriptOutcome.logs, ...formatUnawaitedErrors(unawaitedCalls)],
    };
  } catch (error) {
    const callError = toToolCallError(gateway, error);
    outcome = signal?.aborted ? "cancelled" : callError.code;
    throw callError;
  } finally {
    await recordOutcome(gateway, record, { outcome });
  }
}

/** Returns the call's value, or throws a `ScriptCallError`. */
async function serveScriptCall(
  gateway: Gateway,
  caller: Caller,
  scriptContext: ScriptContext,
  name: unknown,
  args: unknown,
): Promise<unknown> {
  const result = await dispatchScriptCall(gateway, caller, scriptContext, name, args ?? {}).catch(
    (error: unknown) => {
      if (error instanceof UpstreamRpcError) {
        throw new ScriptCallError(name, "tool_error", String(error.error.message), { error: error.error });
      }
      const { code, message, details } =
        error instanceof ToolCallError ? error : toToolCallError(gateway, error);
      throw new ScriptCallError(name, code, message, details);
    },
  );

  if (result.isError === true)
    throw new ScriptCallError(
      name,
      "tool_error",
      getResultText(result) ?? "The tool returned no error message.",
    );
  return getResultValue(result);
}

async function dispatchScriptCall(
  gateway: Gateway,
  originalCaller: Caller,
  { reauthenticate, builtinTools, ...scriptContext }: ScriptContext,
  name: unknown,
  args: unknown,
): Promise<JsonObject> {
  const tool = typeof name === "string" ? name : undefined;
  const rejectCall = (callError: ToolCallError) =>
    rejectRequest(gateway, originalCaller, { ...scriptContext, kind: "call", tool }, callError);

  if (tool === undefined || !isObject(args)) {
    return rejectCall(
      new ToolCallError("invalid_arguments", 'Write call("server__tool", { argument: value }).'),
    );
  }

  const caller = await reauthenticate(scriptContext.session).catch((error: unknown) => {
    if (error instanceof RequestError) return rejectCall(new ToolCallError("denied", error.message));
    throw error;
  });

  const builtinTool = builtinTools.get(tool);
  if (builtinTool !== undefined)
    return builtinTool(caller, { ...args, session_id: scriptContext.session.id }, scriptContext.callOptions);

  return callTool(gateway, caller, {
    ...scriptContext,
    name: tool,
    arguments: args,
    via: "call-tool",
    skipTruncation: true,
  });
}

/** `position` also counts rejected calls, so it identifies one of several calls to the same tool. */
function listExecutedCalls(startedCalls: readonly StartedCall[]): JsonObject[] {
  return startedCalls.flatMap(({ failure, ...startedCall }, index): JsonObject[] => {
    const call = { position: index + 1, ...startedCall };
    if (failure === undefined) return [{ ...call, outcome: "ok" }];
    if (failure.code === "still_running")
      return [{ ...call, outcome: failure.code, result_id: failure.result_id }];
    if (failure.may_have_run) return [{ ...call, outcome: failure.code, may_have_run: true }];
    return failure.code === "tool_error" ? [{ ...call, outcome: failure.code }] : [];
  });
}

/** These log lines are the only way for the agent to learn that a call failed after its script returned. */
function formatUnawaitedErrors(unawaitedCalls: readonly StartedCall[]): string[] {
  return unawaitedCalls.flatMap(({ failure }) =>
    failure === undefined ? [] : `Not awaited: ${failure.message}`,
  );
}

function createCodeFailedError(
  { message, line, cause, logs }: Extract<ScriptOutcome, { ok: false }>,
  calls: JsonObject[],
  sessionId: string,
): ToolCallError {
  const linePrefix = line === undefined ? "" : `At line ${line}: `;
  const advice = calls.length === 0 ? "No call ran." : 'Those under "calls" already ran: do not repeat them.';
  // An upstream error has no size bound, so it is omitted: `message` already includes its beginning.
  const causeFields =
    cause instanceof ScriptCallError && cause.code !== "tool_error" ? { ...cause } : undefined;

  return new ToolCallError("code_failed", `${linePrefix}${message.replace(/\.?$/, ".")} ${advice}`, {
    line,
    cause: causeFields,
    logs,
    calls,
    session_id: sessionId,
  });
}
