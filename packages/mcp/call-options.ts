import {
  BAGGAGE_META_KEY,
  CLIENT_CAPABILITIES_META_KEY,
  LOG_LEVEL_META_KEY,
  TRACEPARENT_META_KEY,
  TRACESTATE_META_KEY,
} from "@modelcontextprotocol/server";
import type { CallOptions, InputRelay } from "#core/ports/upstream.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import { findLogLevel, LOG_LEVELS, type LogLevel } from "./client-state.ts";
import type { PostContext } from "./post-context.ts";
import type { SdkRequestContext } from "./wire/transport.ts";

/** The only keys of the client's `_meta` that are forwarded upstream. */
const TRACE_CONTEXT_KEYS = [TRACEPARENT_META_KEY, TRACESTATE_META_KEY, BAGGAGE_META_KEY];

/** Collects the side channels of a call: cancellation, trace context, input, progress and logs. */
export function createCallOptions(
  post: PostContext,
  sdkContext: SdkRequestContext,
  inputRelay: InputRelay | undefined,
): CallOptions {
  const { responseWriter, deadline, budgetAccount } = post;
  const callOptions: CallOptions = { deadline, signal: sdkContext.signal, inputRelay, budgetAccount };
  const meta: JsonObject = sdkContext._meta ?? {};
  const envelope: JsonObject = sdkContext.envelope ?? {};

  const traceKeys = TRACE_CONTEXT_KEYS.filter((key) => typeof meta[key] === "string");
  if (traceKeys.length > 0) callOptions.meta = Object.fromEntries(traceKeys.map((key) => [key, meta[key]]));

  const capabilities = envelope[CLIENT_CAPABILITIES_META_KEY];
  if (post.modern && isObject(capabilities)) {
    const { inputResponses, requestState } = sdkContext;
    callOptions.input = { capabilities, inputResponses, requestState: requestState() };
  }

  if (!responseWriter.canStream) return callOptions;

  const { progressToken } = meta;
  if (progressToken !== undefined) {
    callOptions.onProgress = (progress) =>
      responseWriter.notify("notifications/progress", { ...progress, progressToken });
  }

  // In protocol 2026-07-28 a client receives log messages only for a request that specifies a level.
  const level = LOG_LEVELS.find((candidate) => candidate === envelope[LOG_LEVEL_META_KEY]);
  if (level !== undefined) callOptions.meta = { ...callOptions.meta, [LOG_LEVEL_META_KEY]: level };
  if (!post.modern || level !== undefined) callOptions.onLog = createLogRelay(post, level);
  return callOptions;
}

/** The level set by a 2025 client is read from the store only when the first log message arrives. */
function createLogRelay(
  { gateway, caller, tag, responseWriter, pendingTasks }: PostContext,
  requestLevel: LogLevel | undefined,
): CallOptions["onLog"] {
  let threshold: Promise<LogLevel | undefined> | undefined;

  return (message) => {
    if (threshold === undefined) {
      threshold = requestLevel
        ? Promise.resolve(requestLevel)
        : findLogLevel(gateway.table, caller, tag).catch(() => undefined);
      pendingTasks.push(threshold);
    }

    const severity = getSeverity(message.level);
    void threshold.then((minLevel = "debug") => {
      if (severity >= getSeverity(minLevel)) responseWriter.notify("notifications/message", message);
    });
  };
}

function getSeverity(level: unknown): number {
  const levels: readonly unknown[] = LOG_LEVELS;
  return levels.indexOf(level);
}
