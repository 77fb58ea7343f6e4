import { METHOD_NOT_FOUND, ProtocolErrorCode } from "@modelcontextprotocol/server";
import { ToolCallError, UpstreamRpcError } from "#core/errors.ts";
import { getExtensionSettings, RELATED_TASK_META_KEY, TASKS_EXTENSION } from "#core/model/extensions.ts";
import { type AuthorizedResult, authorizeResult, readResult } from "#core/pipeline/stored-results.ts";
import { StillRunningError } from "#core/results/errors.ts";
import { getPendingInput, saveInputResponse } from "#core/results/input-requests.ts";
import { requestCancellation } from "#core/results/lifecycle.ts";
import { getCreationTime, RESULT_LIFETIME_MS } from "#core/results/result-ids.ts";
import { decryptField } from "#core/results/store.ts";
import { toLegacyToolResult } from "#mcp/legacy.ts";
import type { MethodContext } from "#mcp/method-context.ts";
import { createErrorResult } from "#mcp/tools/define.ts";
import { waitForAuthorizedResult } from "#mcp/tools/get-result.ts";
import { createInvalidParamsError, RpcError } from "#mcp/wire/errors.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";

/** A task is a view of a stored result: its `taskId` is the `result_id`. */

const POLL_INTERVAL_MS = SECOND;

/** A 2026 client declares the Tasks extension. A 2025 client requests a task with the `task` parameter. */
export function getTaskSupport(
  { modern, callOptions }: MethodContext,
  params: JsonObject,
): MethodContext["taskSupport"] {
  if (!modern) return isObject(params.task) ? "requested" : undefined;
  return getExtensionSettings(callOptions.input?.capabilities ?? {}, TASKS_EXTENSION) && "declared";
}

export function createTaskResult({ modern }: MethodContext, taskId: string): JsonObject {
  const task = formatTask(modern, taskId, "working", Date.now());
  return modern ? { resultType: "task", ...task } : { task };
}

export async function handleGetTask(context: MethodContext, params: JsonObject): Promise<JsonObject> {
  const authorizedResult = await authorizeTask(context, params);
  const { handle, storedResult } = authorizedResult;
  const { execution, outcome, isCancelRequested, updatedAt } = storedResult;
  const createTask = (status: string): JsonObject => formatTask(context.modern, handle.id, status, updatedAt);

  if (isCancelRequested) return createTask("cancelled");
  if (execution !== undefined) {
    const input = getPendingInput(handle, storedResult);
    if (input !== undefined) {
      // A 2025 client receives the request itself during `tasks/result`.
      const inputRequests = context.modern ? { [input.key]: input.request } : undefined;
      return { ...createTask("input_required"), inputRequests };
    }

    const message = execution.progress && decryptField(handle, "progress", execution.progress).message;
    return { ...createTask("working"), statusMessage: typeof message === "string" ? message : undefined };
  }

  // A tool error fails a task in protocol 2025-11-25, and completes one in the extension.
  if (!context.modern) return createTask(outcome?.type === "result" ? "completed" : "failed");
  try {
    const result = await readTaskResult(context, authorizedResult);
    return { ...createTask("completed"), result: { ...result, resultType: "complete" } };
  } catch (error) {
    if (error instanceof UpstreamRpcError) return { ...createTask("failed"), error: error.error };
    throw error;
  }
}

/** Protocol 2025-11-25 only. Blocks until the task ends, or for as long as the platform allows a request. */
export async function handleGetTaskResult(context: MethodContext, params: JsonObject): Promise<JsonObject> {
  const taskId = getTaskId(params);
  const authorizedResult = await waitForAuthorizedResult(context, taskId, SIZE_LIMITS.callSeconds);
  const result = toLegacyToolResult(await readTaskResult(context, authorizedResult), undefined);
  const meta = isObject(result._meta) ? result._meta : {};
  return { ...result, _meta: { ...meta, [RELATED_TASK_META_KEY]: { taskId } } };
}

export async function handleCancelTask(context: MethodContext, params: JsonObject): Promise<JsonObject> {
  const { handle } = await authorizeTask(context, params);
  const isCancelled = await requestCancellation(handle);
  if (context.modern) return {};

  if (!isCancelled) throw createInvalidParamsError(`Task "${handle.id}" has already ended.`);
  return formatTask(false, handle.id, "cancelled", Date.now());
}

/** The Tasks extension only. */
export async function handleUpdateTask(context: MethodContext, params: JsonObject): Promise<JsonObject> {
  if (!context.modern) throw new RpcError({ code: METHOD_NOT_FOUND, message: "Method not found" });

  const { handle, storedResult } = await authorizeTask(context, params);
  const inputResponses = context.callOptions.input?.inputResponses;
  if (!isObject(inputResponses)) throw createInvalidParamsError('tasks/update needs "inputResponses".');

  // The extension specifies that a response to an unknown or answered request is ignored.
  const key = getPendingInput(handle, storedResult)?.key;
  const result = key && inputResponses[key];
  if (key !== undefined && isObject(result)) await saveInputResponse(handle, key, { result });
  return {};
}

function authorizeTask(context: MethodContext, params: JsonObject): Promise<AuthorizedResult> {
  if (context.modern && getTaskSupport(context, params) === undefined) {
    const error = {
      code: ProtocolErrorCode.MissingRequiredClientCapability,
      message: `The request must declare the extension "${TASKS_EXTENSION}".`,
      data: { requiredCapabilities: { extensions: { [TASKS_EXTENSION]: {} } } },
    };
    throw new RpcError(error, 400);
  }
  return authorizeResult(context.gateway, context.caller, getTaskId(params));
}

/** Returns what `tools/call` would have returned, so a refusal becomes a tool result. */
async function readTaskResult(
  context: MethodContext,
  authorizedResult: AuthorizedResult,
): Promise<JsonObject> {
  try {
    const result = await readResult(authorizedResult, context.callOptions);
    context.assertResultSize(result);
    return result;
  } catch (error) {
    if (error instanceof ToolCallError && !(error instanceof StillRunningError))
      return createErrorResult(error);
    throw error;
  }
}

function getTaskId({ taskId }: JsonObject): string {
  if (typeof taskId !== "string") throw createInvalidParamsError('The request needs a "taskId".');
  return taskId;
}

function formatTask(modern: boolean, taskId: string, status: string, updatedAt: number): JsonObject {
  return {
    taskId,
    status,
    createdAt: new Date(getCreationTime(taskId)).toISOString(),
    lastUpdatedAt: new Date(updatedAt).toISOString(),
    ...(modern
      ? { ttlMs: RESULT_LIFETIME_MS, pollIntervalMs: POLL_INTERVAL_MS }
      : { ttl: RESULT_LIFETIME_MS, pollInterval: POLL_INTERVAL_MS }),
  };
}
