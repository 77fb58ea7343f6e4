import type { Context as HonoContext } from "hono";
import * as z from "zod";
import { type Gateway, getRequestDeadline, type RequestBindings } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { recordAdminAction } from "#core/pipeline/admin-actions.ts";
import type { Actor } from "#core/policy/caller.ts";
import type { TraceContext } from "#core/ports/telemetry.ts";
import { readBodyText } from "#core/request-body.ts";
import { disposeAfterDelivery, openBudgetAccount } from "#core/result-budget.ts";
import { migrateServerOwners } from "#core/servers/owner-migration.ts";
import { createWorkspaceNotFoundError, loadWorkspace } from "#core/workspaces/workspace.ts";
import { RequestError } from "#util/errors.ts";
import { JsonLimitError, parseJson, stringifyJson } from "#util/json.ts";
import { parseInput } from "#util/validation.ts";
import { authenticateAdminRequest } from "./authentication.ts";
import { runWithChangeTracking } from "./change-tracking.ts";
import type { AdminRoute, MinimumRole } from "./route.ts";

const ROLE_RANK: Record<MinimumRole, number> = { member: 0, auditor: 1, admin: 2, operator: 3 };
const emptyQuerySchema = z.strictObject({});

/** Handles a request to a route with `loadsCatalogs` on another instance of the gateway. */
export type CatalogRequestHandler = (request: Request, bindings: RequestBindings) => Promise<Response>;

/**
 * Authenticates the request, resolves its workspace, checks the role, validates the input, then runs and
 * audits the handler.
 */
export async function dispatchRoute(
  gateway: Gateway,
  route: AdminRoute,
  { req, env }: HonoContext<{ Bindings: RequestBindings }>,
  trace: TraceContext | undefined,
  forwardCatalogRequest?: CatalogRequestHandler,
): Promise<Response> {
  const deadline = getRequestDeadline(gateway, env);
  const sender = await authenticateAdminRequest(gateway, req.raw);
  const actor = sender === "operator" ? sender : { ...sender, trace };
  const { ws: workspaceId = "", ...pathParams } = req.param();
  const workspace =
    route.scope === "workspace"
      ? await migrateServerOwners(gateway.table, await resolveWorkspace(gateway, actor, workspaceId))
      : undefined;

  const target = Object.values(pathParams).join("/") || undefined;
  const audit = { action: route.action ?? "", target, traceId: trace?.traceId };
  const runWithAudit = <Result>(operation: () => Promise<Result>): Promise<Result> =>
    workspace && route.action ? recordAdminAction(gateway, workspace, actor, audit, operation) : operation();

  if (ROLE_RANK[actor === "operator" ? actor : actor.principal.role] < ROLE_RANK[route.access]) {
    const roleDescriptions = {
      operator: "the operator",
      admin: "an admin",
      auditor: "an admin or an auditor",
      member: "a member",
    };
    await runWithAudit(() =>
      Promise.reject(new RequestError("forbidden", `Only ${roleDescriptions[route.access]} may do this.`)),
    );
  }

  const params = route.params && parseInput(route.params, pathParams, "The path");
  const query = parseInput(route.query ?? emptyQuerySchema, normalizeQuery(req.queries()), "The query");
  const bindings = route.loadsCatalogs && forwardCatalogRequest ? memoizeBody(env) : env;
  const parseBody = async (): Promise<unknown> =>
    route.body && parseInput(route.body, parseJsonBody(await readBodyText(req.raw, bindings)));

  // Forwarding buffers the whole body, so it comes after authentication.
  if (route.loadsCatalogs && forwardCatalogRequest) {
    const changesOnlySettings =
      workspace && (await route.changesOnlySettings?.({ gateway, workspace, params }, parseBody));
    if (!changesOnlySettings) return forwardCatalogRequest(req.raw, bindings);
  }
  const body = await parseBody();

  const headers = new Headers({ "Cache-Control": "no-store" });
  const budgetAccount = actor === "operator" ? undefined : openBudgetAccount(gateway, actor, deadline);
  const context = {
    gateway,
    actor,
    workspace,
    params,
    query,
    body,
    request: req.raw,
    deadline,
    budgetAccount,
    headers,
    audit,
  };
  Object.assign(audit, route.getAuditFields?.(body));
  let responseBody: string | undefined;

  try {
    const result = await runWithAudit(() =>
      route.action
        ? runWithChangeTracking(gateway, audit, (trackedGateway) =>
            route.handle({ ...context, gateway: trackedGateway }),
          )
        : route.handle(context),
    );

    if (result instanceof Response) return result;
    if (result === undefined) return new Response(null, { status: route.status ?? 204, headers });

    headers.set("Content-Type", "application/json");
    responseBody = stringifyJson(result);
    return new Response(responseBody, { status: route.status ?? 200, headers });
  } finally {
    if (budgetAccount !== undefined) disposeAfterDelivery(budgetAccount, responseBody, env);
  }
}

/** Returns `bindings` with a `readBody` that can be called more than once. */
function memoizeBody(bindings: RequestBindings): RequestBindings {
  let bodyPromise: Promise<Uint8Array | undefined> | undefined;
  return { ...bindings, readBody: async (maxBytes) => (bodyPromise ??= bindings.readBody?.(maxBytes)) };
}

/** Another workspace's id gets the same error as an id that does not exist. */
async function resolveWorkspace({ table }: Gateway, actor: Actor, id: string): Promise<Workspace> {
  if (actor === "operator") return loadWorkspace(table, id);
  if (actor.workspace.id !== id) throw createWorkspaceNotFoundError(id);
  return actor.workspace;
}

/** HTML forms send blank fields as `name=`, which is treated as absent. */
function normalizeQuery(
  parameters: Record<string, string[] | undefined>,
): Record<string, string | string[] | undefined> {
  const nonEmptyEntries = Object.entries(parameters).filter(([, values = []]) =>
    values.some((value) => value !== ""),
  );
  return Object.fromEntries(
    nonEmptyEntries.map(([name, values = []]) => [name, values.length === 1 ? values[0] : values]),
  );
}

function parseJsonBody(text: string): unknown {
  try {
    return text.trim() === "" ? {} : parseJson(text);
  } catch (error) {
    if (error instanceof JsonLimitError) throw new RequestError("invalid", error.message);

    // The parser's message may quote the body, which may contain a secret.
    const position = /position (\d+)/.exec(String(error))?.[1];
    throw new RequestError(
      "invalid",
      `The body is not valid JSON${position ? ` at position ${position}` : ""}.`,
    );
  }
}
