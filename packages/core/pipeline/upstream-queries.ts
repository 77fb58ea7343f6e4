import type { Gateway } from "#core/gateway.ts";
import { filterWithoutServices } from "#core/guardrails/enforcement.ts";
import { findGuardrails, type GuardedRequest } from "#core/guardrails/guardrails.ts";
import type { Server } from "#core/model/server.ts";
import type { Caller } from "#core/policy/caller.ts";
import type { CallOptions } from "#core/ports/upstream.ts";
import { openBudgetAccount } from "#core/result-budget.ts";
import { trackCredential } from "#core/servers/credential-masking.ts";
import { toResourcesName } from "#core/servers/names.ts";
import { decryptTarget, getUpstreamClient, getUpstreamDeadline } from "#core/servers/targets.ts";
import { resolveSession, type SessionRequest } from "#core/sessions/sessions.ts";
import type { JsonObject } from "#util/json.ts";
import { filterNotifications, filterResponse, receiveResponse } from "./result-filter.ts";
import { sendTracedRequest } from "./upstream-telemetry.ts";

/** The caller and the request on whose behalf an upstream server is contacted. */
export interface RequestContext {
  gateway: Gateway;
  caller: Caller;
  callOptions: CallOptions;
  session: SessionRequest;
}

/**
 * Sends a list or completion request to `server`. It runs no tool, so it is neither rate-limited nor audited.
 * Policies must be evaluated before calling this. `name` selects the guardrails.
 */
export async function queryUpstream(
  requestContext: RequestContext,
  server: Server,
  method: "resources/list" | "resources/templates/list" | "skills/list" | "completion/complete",
  params: JsonObject,
  name = toResourcesName(server.name),
): Promise<JsonObject> {
  const { gateway, caller, callOptions, session } = requestContext;
  const { workspace, principal } = caller;
  const target = await decryptTarget(gateway.keyring, workspace, server);
  const credential = trackCredential(
    target.access,
    await gateway.credentials.getCallCredential(workspace, target, principal.name),
  );

  // No record marks the workspace, and maintenance must close the upstream session that this may open.
  await gateway.markActive(workspace.id);

  const { meta } = callOptions;
  const guardrails = await findQueryGuardrails(requestContext, server, name);
  const filterContext = { gateway, caller, server, guardrails, secrets: credential.secrets };
  // One request can query several servers concurrently.
  using budgetAccount = openBudgetAccount(gateway, caller, callOptions.deadline);
  const pendingResult = sendTracedRequest(requestContext, getUpstreamClient(gateway, server), target, {
    method,
    params,
    credential,
    principal: principal.name,
    incarnation: principal.incarnation,
    sessionId: (await resolveSession(gateway.table, caller, session)).session.id,
    deadline: getUpstreamDeadline(server, callOptions),
    signal: callOptions.signal,
    budgetAccount,
    meta: meta && guardrails ? filterWithoutServices(guardrails, "arguments", meta) : meta,
    // The capabilities select the upstream session in which the client's calls run.
    inputRelay: filterNotifications(filterContext, callOptions).inputRelay,
  });
  return await filterResponse(filterContext, await receiveResponse(pendingResult));
}

/** A query has no audit record, so its findings are discarded. */
export function findQueryGuardrails(
  { gateway, caller, callOptions }: RequestContext,
  server: Server,
  name: string,
): Promise<GuardedRequest | undefined> {
  return findGuardrails(gateway, caller, {
    server: server.name,
    tool: name,
    deadline: callOptions.deadline,
    auditFields: {},
  });
}
