import type { JSONRPCMessage, JSONRPCRequest } from "@modelcontextprotocol/server";
import { UpstreamTransportError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { disposeAfterDelivery, holdsLargeBody } from "#core/result-budget.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import { yieldToEventLoop } from "#util/time-slicing.ts";
import { createCallOptions } from "./call-options.ts";
import { cancelRequest, watchForCancellation } from "./cancellation.ts";
import { pickInputCapabilities } from "./input/capabilities.ts";
import { deliverClientResponse, runWithInputRelay } from "./input/relay.ts";
import type { MethodContext } from "./method-context.ts";
import { dispatchMethod } from "./methods/dispatch.ts";
import type { PostContext } from "./post-context.ts";
import { getConversationId } from "./request-metadata.ts";
import { toRpcErrorFromCallError } from "./wire/errors.ts";
import { isRequest } from "./wire/messages.ts";
import type { DispatchedRequest, RpcResponse } from "./wire/transport.ts";

const KEEP_ALIVE_MS = 15 * SECOND;
const MAX_BATCH_BYTES = 2 * SIZE_LIMITS.resultBytes;

/** Reserves space for the JSON-RPC envelope and the SSE framing around a result. */
const ENVELOPE_PADDING = " ".repeat(1024);

/** The state of one POST while its messages are served. */
interface PostProgress {
  /** The serialized responses that have not been sent. */
  bodies: string[];
  /** The total length of the responses so far, sent or not. */
  totalLength: number;
  /** The HTTP status of the last response. */
  status: number;
  isOverSizeLimit: boolean;
  isDisconnected: boolean;
  currentRequest?: DispatchedRequest;
}

/** Serves the messages of one POST sequentially, and ends the response once every outcome is recorded. */
export async function handlePost(post: PostContext): Promise<void> {
  const { responseWriter, gateway } = post;
  const keepAliveTimer = gateway.platform.streams
    ? setInterval(() => responseWriter.sendKeepAlive(), KEEP_ALIVE_MS)
    : undefined;
  const progress: PostProgress = {
    bodies: [],
    totalLength: 0,
    status: 200,
    isOverSizeLimit: false,
    isDisconnected: false,
  };

  try {
    post.onDisconnect(() => {
      progress.isDisconnected = true;
      progress.currentRequest?.cancel();
    });

    for (const message of post.messages) {
      if (post.batch) await prepareNextMessage(post, progress);
      if (progress.isDisconnected) break;
      await (isRequest(message) ? handleRequest(post, message, progress) : handleNotification(post, message));
    }
    if (post.pendingTasks.length > 0) await Promise.all(post.pendingTasks);
  } catch (error) {
    reportUnexpectedError(gateway.telemetry, "A message could not be handled.", error);
  } finally {
    clearInterval(keepAliveTimer);
    // The disconnect listener retains `progress` until the client has read the response.
    const bodies = progress.bodies.splice(0);
    disposeAfterDelivery(post.budgetAccount, bodies.at(-1), post);

    if (progress.totalLength === 0 && post.messages.some(isRequest)) responseWriter.endWithoutResponse();
    else if (post.batch && progress.totalLength > 0) responseWriter.endBatch(bodies);
    else responseWriter.end(bodies[0], progress.status);
  }
}

/** Sends a batch's large result at once, because its reservation must be released before the next one is made. */
async function prepareNextMessage(post: PostContext, { bodies }: PostProgress): Promise<void> {
  if (post.gateway.platform.streams && holdsLargeBody(post.budgetAccount, bodies.at(-1))) {
    const drain = post.waitForDrain?.();
    const needsEvents = pickInputCapabilities(post.tag?.capabilities) !== undefined;
    post.responseWriter.sendBatchPart(bodies.splice(0), needsEvents);
    await drain;
  }
  post.budgetAccount.release();
  await yieldToEventLoop();
}

async function handleRequest(
  post: PostContext,
  message: JSONRPCRequest,
  progress: PostProgress,
): Promise<void> {
  const serializeTooLargeError = (mayHaveRun: boolean): string =>
    serializeResponse(message, toRpcErrorFromCallError(createTooLargeError(progress, mayHaveRun)));
  if (progress.isOverSizeLimit) return appendBody(progress, serializeTooLargeError(false));

  progress.currentRequest = dispatchRequest(post, message, progress);
  const stopWatching = post.modern ? undefined : watchForCancellation(post, message, progress.currentRequest);
  const response = await progress.currentRequest.response;
  progress.currentRequest = undefined;
  stopWatching?.();
  if (response === undefined) return;

  // The pipeline checks the size of upstream results. This covers the rest, such as lists and errors.
  const body = serializeResponse(message, response);
  progress.isOverSizeLimit = !fitsInResponse(post.gateway, progress, () => body);
  appendBody(progress, progress.isOverSizeLimit ? serializeTooLargeError(true) : body);
  progress.status = "status" in response ? response.status : 200;
}

function appendBody(progress: PostProgress, body: string): void {
  progress.bodies.push(body);
  progress.totalLength += body.length;
}

function dispatchRequest(
  post: PostContext,
  message: JSONRPCRequest,
  progress: PostProgress,
): DispatchedRequest {
  const { gateway, caller, modern, getHeader, options, reauthenticate } = post;
  const transports = post.endpoint.transports;

  return (modern ? transports.modern : transports.legacy).dispatch(
    message,
    ({ method, params = {} }, sdkContext) =>
      runWithInputRelay(post, sdkContext, (inputRelay) => {
        const context: MethodContext = {
          gateway,
          caller,
          modern,
          getHeader,
          reauthenticate,
          callOptions: createCallOptions(post, sdkContext, inputRelay),
          conversation: getConversationId(params),
          assertResultSize(result: JsonObject) {
            if (!fitsInResponse(gateway, progress, () => stringifyJson(result) + ENVELOPE_PADDING))
              throw createTooLargeError(progress, true);
          },
        };
        return dispatchMethod(context, method, params, options);
      }),
  );
}

/** Handles responses to input requests and `notifications/cancelled`. Other notifications are dropped. */
async function handleNotification(post: PostContext, message: JSONRPCMessage): Promise<void> {
  if (!("method" in message)) return deliverClientResponse(post, message);
  if (message.method === "notifications/cancelled") {
    await cancelRequest(post, message.params?.requestId);
  }
}

function fitsInResponse(
  { platform }: Gateway,
  { bodies, totalLength }: PostProgress,
  getNextBody: () => string,
): boolean {
  if (platform.canSendBody === undefined && totalLength === 0) return true;

  const body = getNextBody();
  return (
    totalLength + body.length <= MAX_BATCH_BYTES && (platform.canSendBody?.(bodies.join(",") + body) ?? true)
  );
}

function createTooLargeError({ totalLength }: PostProgress, mayHaveRun: boolean): UpstreamTransportError {
  const subject = totalLength === 0 ? "The result is" : "The results of this batch together are";
  return new UpstreamTransportError(
    "result_too_large",
    `${subject} more than one response can carry.`,
    mayHaveRun,
  );
}

function serializeResponse({ id }: JSONRPCRequest, response: RpcResponse): string {
  const jsonrpc = "2.0";
  return stringifyJson(
    "result" in response ? { jsonrpc, id, result: response.result } : { jsonrpc, id, error: response.error },
  );
}
