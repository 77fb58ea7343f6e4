import { Hono, type Context as HonoContext } from "hono";
import { authenticateRequest, parseBearerToken } from "#auth/authenticate.ts";
import { type Gateway, getRequestDeadline, type RequestBindings } from "#core/gateway.ts";
import type { Caller } from "#core/policy/caller.ts";
import { assertSameOrigin } from "#core/policy/origin.ts";
import { type ConnectionScope, findToolset, intersectScopes } from "#core/policy/scope.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { openBudgetAccount } from "#core/result-budget.ts";
import type { SessionRequest } from "#core/sessions/sessions.ts";
import { RequestError } from "#util/errors.ts";
import { isObject } from "#util/json.ts";
import { CLIENT_TAG_HEADER, createClientTag, parseClientTag } from "./client-state.ts";
import { createEndpointState, type EndpointState } from "./endpoint-state.ts";
import { createErrorResponse } from "./error-response.ts";
import { handlePost } from "./handle-post.ts";
import { parseConnectionOptions } from "./modes.ts";
import { getClientName, predictSessionRequest } from "./request-metadata.ts";
import { mayHaveLargeBody, parsePost, readJsonBody } from "./wire/messages.ts";
import { ResponseWriter } from "./wire/response-writer.ts";

type HttpContext = HonoContext<{ Bindings: RequestBindings }>;

const ENDPOINT_PATHS = [
  "/mcp",
  "/w/:workspace/mcp",
  "/w/:workspace/servers/:server/mcp",
  "/w/:workspace/toolsets/:toolset/mcp",
];

/** The MCP endpoint: Streamable HTTP, stateless, for clients of both protocol eras. */
export function createMcpRoutes(gateway: Gateway): Hono<{ Bindings: RequestBindings }> {
  const routes = new Hono<{ Bindings: RequestBindings }>();
  const endpoint = createEndpointState();
  for (const path of ENDPOINT_PATHS.flatMap((basePath) => [basePath, `${basePath}/`])) {
    routes.all(path, (http) => handleHttpRequest(gateway, endpoint, http));
  }
  return routes;
}

async function handleHttpRequest(
  gateway: Gateway,
  endpoint: EndpointState,
  http: HttpContext,
): Promise<Response> {
  const getHeader = (name: string): string | undefined => getRequestHeader(http, name);
  const deadline = getRequestDeadline(gateway, http.env);
  let body: unknown;

  try {
    assertSameOrigin(gateway.platform, getHeader("origin"), http.req.url);
    parseBearerToken(getHeader("authorization"));

    // The body names the session to prefetch with the credential. For a large body, authenticate first.
    if (mayHaveLargeBody(getHeader))
      await authenticateCaller(gateway, http, undefined).catch(rethrowRequestError);
    body = await readJsonBody(http.req.raw, http.env, getHeader).catch((error) => error);
    const caller = await authenticateCaller(gateway, http, predictSessionRequest(body));
    const options = parseConnectionOptions(
      http.req.queries(),
      http.req.param("server"),
      caller.workspace.rules.modes,
    );
    if (body instanceof Error) throw body;

    const { messages, batch, modern } = parsePost(body, getHeader);
    const responseWriter = new ResponseWriter(getHeader("accept"), gateway.platform.streams);
    const tag = parseClientTag(getHeader(CLIENT_TAG_HEADER));
    const client = getClientName(body) || tag?.name || caller.client || getHeader("user-agent");
    if (!modern && isObject(body) && body.method === "initialize")
      responseWriter.headers[CLIENT_TAG_HEADER] = createClientTag(
        client,
        isObject(body.params) ? body.params.capabilities : undefined,
      );

    const addConnectionFields = (sender: Caller): Caller =>
      Object.assign(sender, {
        client,
        scope: resolveScope(sender, options.scope, http.req.param("toolset")),
      });
    const completion = handlePost({
      gateway,
      endpoint,
      caller: addConnectionFields(caller),
      reauthenticate: async (session) =>
        addConnectionFields(await authenticateCaller(gateway, http, session)),
      options,
      tag,
      messages,
      batch,
      modern,
      getHeader,
      deadline,
      responseWriter,
      budgetAccount: openBudgetAccount(gateway, caller, deadline),
      waitForDrain: http.env?.waitForDrain,
      onDisconnect: (listener) => addDisconnectListener(http.req.raw, http.env, listener),
      waitUntil: (task) => {
        const settlement = task.catch((error) =>
          reportUnexpectedError(gateway.telemetry, "A task failed after its response.", error),
        );
        http.env?.waitUntil?.(settlement);
      },
      pendingTasks: [],
    });
    http.env?.waitUntil?.(completion);
    return await responseWriter.response;
  } catch (error) {
    return createErrorResponse(gateway, error, { body, resource: getResourcePath(http), getHeader });
  }
}

async function authenticateCaller(
  gateway: Gateway,
  http: HttpContext,
  session: SessionRequest | undefined,
): Promise<Caller> {
  const authorization = getRequestHeader(http, "authorization");
  const caller = await authenticateRequest(gateway, {
    authorization,
    resource: getResourcePath(http),
    session,
  });

  const requestedWorkspace = http.req.param("workspace") ?? caller.workspace.id;
  if (requestedWorkspace === caller.workspace.id) return caller;
  throw new RequestError("unauthenticated", "This credential is not for this workspace.");
}

function resolveScope(
  caller: Caller,
  urlScope: ConnectionScope,
  toolsetId: string | undefined,
): ConnectionScope {
  if (toolsetId === undefined) return intersectScopes(caller.scope, urlScope);

  const toolset = findToolset(caller.workspace, toolsetId);
  if (toolset === undefined)
    throw new RequestError("not_found", `Toolset "${toolsetId.slice(0, 64)}" does not exist.`);
  return intersectScopes(caller.scope, { ...urlScope, toolsets: [toolset] });
}

/** Ignores store failures, which must be reported with the request id from the body. */
function rethrowRequestError(error: unknown): void {
  if (error instanceof RequestError) throw error;
}

function getRequestHeader({ env, req }: HttpContext, name: string): string | undefined {
  return env?.getHeader === undefined ? req.header(name) : env.getHeader(name);
}

function getResourcePath({ req: { path } }: HttpContext): string {
  return path.endsWith("/") ? path.slice(0, -1) : path;
}

function addDisconnectListener(
  request: Request,
  bindings: RequestBindings | undefined,
  listener: () => void,
): void {
  if (bindings?.onDisconnect !== undefined) bindings.onDisconnect(listener);
  else if (request.signal.aborted) listener();
  else request.signal.addEventListener("abort", listener, { once: true });
}
