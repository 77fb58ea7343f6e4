import type { Writable } from "node:stream";
import {
  type APIGatewayProxyResult,
  handle,
  type LambdaContext,
  type LambdaEvent,
  streamHandle,
} from "@hono/aws-lambda";
import type { StreamifyHandler } from "aws-lambda";
import { Hono } from "hono";
import type { Platform, RequestBindings } from "#core/gateway.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import type { LambdaEnvironment } from "./environment.ts";
import { computeInvocationDeadline, type LambdaInvocation } from "./invocation.ts";
import type { MemoryGuard } from "./memory-guard.ts";
import type { LambdaTelemetry } from "./powertools-telemetry.ts";

/** An HTTP API's integration timeout, which includes the cold start. */
const HTTP_API_TIMEOUT_MS = 30 * SECOND;
const HTTP_API_MAX_CALL_SECONDS = 25;

/** Lambda's 6 MB response limit, minus an allowance for the status and headers. */
const MAX_BODY_BYTES = 6 * 1024 * 1024 - 16 * 1024;

/** By UTF-16 code unit: the bytes that JSON's escaping adds to an ASCII character. */
const ESCAPE_OVERHEAD = Uint8Array.from(
  { length: 128 },
  (_, code) => JSON.stringify(String.fromCharCode(code)).length - '"x"'.length,
);

const TEXT_CONTENT_TYPE = /^text\/|json|xml/;

const DOT_SEGMENT = /\/\.\.?(?:\/|$)/;

const TOO_LARGE_RESPONSE = createProblemResponse(
  413,
  "Content Too Large",
  "The response exceeds Lambda's 6 MB limit. Request less data, such as a smaller page.",
);
const AMBIGUOUS_PATH_RESPONSE = createProblemResponse(
  400,
  "Bad Request",
  'A path segment must not be "." or "..".',
);

interface Application {
  fetch(request: Request, bindings: RequestBindings): Response | Promise<Response>;
}

interface LambdaInstance {
  platform: Platform;
  telemetry: LambdaTelemetry;
  guardMemory?: MemoryGuard;
  /** Whether the application reads every body with `readBody`, so that the `Request` needs no costly stream. */
  usesReadBody?: boolean;
}

type HttpApiEvent = Extract<LambdaEvent, { rawPath: string }>;
type BufferedHandler = (event: HttpApiEvent, invocation: LambdaContext) => Promise<APIGatewayProxyResult>;

export function getLambdaPlatform(environment: LambdaEnvironment): Platform {
  const publicUrl = environment.TOOLGATE_PUBLIC_URL;
  return environment.TOOLGATE_FRONT_DOOR === "streaming"
    ? { publicUrl, streams: true, maxCallSeconds: SIZE_LIMITS.callSeconds }
    : {
        publicUrl,
        streams: false,
        maxCallSeconds: HTTP_API_MAX_CALL_SECONDS,
        canSendBody: fitsInLambdaResponse,
        decodesPaths: true,
      };
}

/** Adapts `application` to a REST API if `platform.streams`, and otherwise to an HTTP API. */
export function createApiGatewayHandler(
  application: Application,
  instance: LambdaInstance,
): BufferedHandler | StreamifyHandler {
  return instance.platform.streams
    ? createStreamingHandler(application, instance)
    : createBufferedHandler(application, instance);
}

function createBufferedHandler(
  application: Application,
  { telemetry, guardMemory, usesReadBody }: LambdaInstance,
): BufferedHandler {
  type Bindings = {
    event: Pick<RequestBindings, "readBody">;
    requestContext: { timeEpoch: number };
    lambdaContext: LambdaInvocation;
  };

  const adapter = new Hono<{ Bindings: Bindings }>().all("*", ({ req, env }) => {
    const remainingMs = Math.min(
      env.lambdaContext.getRemainingTimeInMillis(),
      getHttpApiRemainingMs(env.requestContext.timeEpoch),
    );
    return application.fetch(req.raw, {
      deadline: computeInvocationDeadline(remainingMs),
      readBody: env.event.readBody,
    });
  });
  const handleEvent = handle(adapter, { isContentTypeBinary: (type) => !TEXT_CONTENT_TYPE.test(type) });

  return (event, invocation) =>
    telemetry.runInvocation(invocation, async () => {
      // Clients resolve real dot segments, so these were encoded in a path parameter and would address
      // another resource.
      if (DOT_SEGMENT.test(event.rawPath)) return AMBIGUOUS_PATH_RESPONSE;

      guardMemory?.(event.body?.length ?? 0);
      const result = await handleEvent(
        { ...event, rawPath: reencodePath(event.rawPath), ...(usesReadBody && detachBody(event)) },
        invocation,
      );
      return fitsInLambdaResponse(result.body) ? result : TOO_LARGE_RESPONSE;
    });
}

function createStreamingHandler(
  application: Application,
  { telemetry, guardMemory }: LambdaInstance,
): StreamifyHandler {
  const adapter = new Hono<{
    Bindings: { context: LambdaInvocation & Pick<RequestBindings, "waitUntil"> };
  }>().all("*", ({ req, env }) =>
    application.fetch(req.raw, {
      deadline: computeInvocationDeadline(env.context.getRemainingTimeInMillis()),
      waitUntil: env.context.waitUntil,
    }),
  );
  const handleEvent = streamHandle(adapter);

  return awslambda.streamifyResponse((event, stream, invocation) => {
    padEmptyBody(stream);
    const tasks: Promise<void>[] = [];
    const context = Object.assign(invocation, { waitUntil: (task: Promise<void>) => void tasks.push(task) });

    return telemetry.runInvocation(invocation, async () => {
      guardMemory?.(event.body?.length ?? 0);
      // The library's types declare a buffered handler's parameters for its streaming handler.
      await Reflect.apply(handleEvent, undefined, [event, stream, context]);
      // Lambda freezes the instance when the handler returns, not when the response stream ends.
      for (const task of tasks) await task;
    });
  });
}

/** Returns the fields that move the body of `event` to `readBody`. */
function detachBody({
  body,
  isBase64Encoded,
  headers,
}: HttpApiEvent): Pick<HttpApiEvent, "body" | "headers"> & Pick<RequestBindings, "readBody"> {
  const encoding = isBase64Encoded ? "base64" : "utf8";
  const byteCount = Buffer.byteLength(body ?? "", encoding);
  return {
    body: null,
    headers: { ...headers, "content-length": String(byteCount) },
    readBody: async (maxBytes) => (byteCount > maxBytes ? undefined : Buffer.from(body ?? "", encoding)),
  };
}

/** An HTTP API decodes even `rawPath`. Parsed as a URL, `/principals/ada#2` would address `ada`. */
function reencodePath(path: string): string {
  return path.replace(/[%?#\\\s]/g, encodeURIComponent);
}

/**
 * A REST API returns 502 if a stream ends right after its status and headers, so an empty body becomes a line
 * feed. `stream` is patched because a `Response` cannot have a body for a 204 or a HEAD request.
 */
function padEmptyBody(stream: Writable): void {
  const { write, end } = stream;
  let isEmpty = true;

  stream.write = (chunk: string | Uint8Array, ...rest: unknown[]): boolean => {
    isEmpty &&= chunk.length === 0;
    return Reflect.apply(write, stream, [chunk, ...rest]);
  };
  stream.end = (...args: unknown[]): Writable => {
    if (isEmpty) stream.write("\n");
    return Reflect.apply(end, stream, args);
  };
}

function createProblemResponse(status: number, title: string, detail: string): APIGatewayProxyResult {
  return {
    statusCode: status,
    headers: { "content-type": "application/problem+json" },
    isBase64Encoded: false,
    body: JSON.stringify({ title, status, detail }),
  };
}

/** Returns infinity for a replayed event, as from the Lambda console, since no HTTP API is waiting. */
function getHttpApiRemainingMs(arrivedAt: number): number {
  const remainingMs = arrivedAt + HTTP_API_TIMEOUT_MS - Date.now();
  return remainingMs > 0 ? remainingMs : Number.POSITIVE_INFINITY;
}

/**
 * `body` is sent as a JSON string, in which one character takes at most six bytes. The escapes are counted, because
 * serializing it would allocate another copy.
 */
function fitsInLambdaResponse(body: string): boolean {
  if (body.length * 6 <= MAX_BODY_BYTES) return true;

  let byteCount = Buffer.byteLength(body) + '""'.length;
  for (let index = 0; index < body.length; index++) byteCount += ESCAPE_OVERHEAD[body.charCodeAt(index)] ?? 0;
  return byteCount <= MAX_BODY_BYTES;
}
