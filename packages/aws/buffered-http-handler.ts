import type { HttpRequest, HttpResponse, RequestHandler } from "@smithy/types";
import { Agent, type Dispatcher } from "undici";
import { SECOND } from "#util/size-limits.ts";

const AGENT_OPTIONS = { allowH2: false, keepAliveTimeout: 30 * SECOND, headersTimeout: 0, bodyTimeout: 0 };

/** One connection pool per process, like Node's global agents. */
let agent = new Agent(AGENT_OPTIONS);

/** Later requests use new connections. Requests in flight finish on theirs. */
export function closeIdleBufferedConnections(): void {
  agent.close(() => {});
  agent = new Agent(AGENT_OPTIONS);
}

/**
 * A request handler for an AWS client whose operations have no query string and no stream. It returns each body as
 * one buffer, which costs much less CPU time than a stream. A request fails after `timeoutMs` without data.
 */
export function createBufferedHttpHandler(timeoutMs: number): RequestHandler<HttpRequest, HttpResponse> {
  return { handle: (request) => sendRequest(request, timeoutMs) };
}

function sendRequest(
  { protocol, hostname, port, path, method, headers, body }: HttpRequest,
  timeoutMs: number,
): Promise<{ response: HttpResponse }> {
  const { promise, resolve, reject } = Promise.withResolvers<{ response: HttpResponse }>();
  const response: HttpResponse = { statusCode: 0, headers: {} };
  const chunks: Buffer[] = [];
  let activeController: Dispatcher.DispatchController | undefined;
  let timeoutError: Error | undefined;

  const timer = setTimeout(() => {
    timeoutError = Object.assign(new Error(`No response within ${timeoutMs} ms.`), { name: "TimeoutError" });
    reject(timeoutError);
    activeController?.abort(timeoutError);
  }, timeoutMs);

  const origin = `${protocol}//${hostname}${port ? `:${port}` : ""}`;
  agent.dispatch(
    { origin, path, method, headers, body },
    {
      onRequestStart(controller) {
        activeController = controller;
        // A write that timed out while connecting must not be sent after its caller has moved on.
        if (timeoutError) controller.abort(timeoutError);
      },
      onResponseStart(_controller, statusCode, responseHeaders) {
        response.statusCode = statusCode;
        for (const name in responseHeaders) response.headers[name] = String(responseHeaders[name]);
      },
      onResponseData(_controller, chunk) {
        timer.refresh();
        chunks.push(chunk);
      },
      onResponseEnd() {
        clearTimeout(timer);
        response.body = Buffer.concat(chunks);
        resolve({ response });
      },
      onResponseError(_controller, error) {
        clearTimeout(timer);
        reject(error);
      },
    },
  );
  return promise;
}
