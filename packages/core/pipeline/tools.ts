import { ToolCallError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Tool } from "#core/model/catalog.ts";
import type { Caller } from "#core/policy/caller.ts";
import { getCompactAccess } from "#core/policy/compact-access.ts";
import { applyToolsetPins } from "#core/policy/scope.ts";
import { findTool } from "#core/servers/lookup.ts";
import { getServerName } from "#core/servers/names.ts";
import { SESSION_PREFIX } from "#core/sessions/sessions.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import { listRootSchemas } from "#util/json-schema.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import type { BaseCallRequest, ResolvedTarget } from "./call-state.ts";
import { runCall } from "./run-call.ts";
import { suggestToolNames } from "./suggestions.ts";

export interface ToolCall extends BaseCallRequest {
  /** A full name or an alias. */
  name: string;
  arguments: JsonObject;
  /**
   * `call-tool` (also used by scripts) and `call-read-tool` forward `arguments` unchanged. `listed` and `unlisted`
   * are direct calls by tool name, on a connection that lists all tools or only pinned tools respectively.
   */
  via: "call-tool" | "call-read-tool" | "listed" | "unlisted";
  /** Runs once the tool is known to be visible to the caller. May throw a `ToolCallError`. */
  validateTool?(tool: Tool): void;
}

export function callTool(gateway: Gateway, caller: Caller, request: ToolCall): Promise<JsonObject> {
  const isDirectCall = request.via === "listed" || request.via === "unlisted";
  const sessionId = isDirectCall ? getSessionIdArgument(request.arguments) : undefined;

  async function resolveTarget(): Promise<ResolvedTarget | undefined> {
    const match = await findTool(gateway.table, caller.workspace, request.name, caller.principal.name);
    if (match === undefined || (match.tool.appOnly && !isDirectCall)) return undefined;

    const { server } = match;
    const tool = applyToolsetPins(caller.scope, match.tool);
    const { args, rationale } = isDirectCall
      ? extractGatewayArguments(tool, request.arguments)
      : { args: request.arguments };
    return {
      server,
      tool,
      name: tool.name,
      readOnly: tool.readOnly,
      pinned: request.via === "unlisted" && tool.pinned,
      validateCall: () => validateToolCall(request, tool, rationale),
      rationale,
      arguments: args,
      method: "tools/call",
      params: { name: tool.definition.name, arguments: args },
    };
  }

  return runCall(gateway, caller, {
    kind: "call",
    name: request.name,
    session: sessionId === undefined ? request.session : { id: sessionId },
    listsAllTools: request.via === "listed",
    rationale: request.rationale,
    rationaleArgument: isDirectCall ? getRationaleArgument(request.arguments) : undefined,
    callOptions: request.callOptions,
    assertResultSize: request.assertResultSize,
    skipResourceLinks: request.skipResourceLinks,
    skipTruncation: request.skipTruncation,
    taskSupport: request.taskSupport,
    resolveTarget,
    createNotFoundError: () => createUnknownToolError(gateway, caller, request.name),
  });
}

/** Returns the gateway's session id from a direct call. Any other `session_id` belongs to the tool. */
export function getSessionIdArgument({ session_id: id }: JsonObject): string | undefined {
  return typeof id === "string" && id.startsWith(SESSION_PREFIX) ? id : undefined;
}

function extractGatewayArguments(
  tool: Tool,
  rawArguments: JsonObject,
): { args: JsonObject; rationale?: string } {
  const args = { ...rawArguments };
  if (getSessionIdArgument(rawArguments) !== undefined) delete args.session_id;

  if (!("rationale" in rawArguments) || declaresRationale(tool.definition.inputSchema)) return { args };

  delete args.rationale;
  return { args, rationale: getRationaleArgument(rawArguments) };
}

function declaresRationale(schema: unknown): boolean {
  return listRootSchemas(schema).some(
    ({ properties, required }) =>
      (isObject(properties) && "rationale" in properties) || [required].flat().includes("rationale"),
  );
}

function getRationaleArgument({ rationale }: JsonObject): string | undefined {
  return typeof rationale === "string" ? rationale : undefined;
}

function validateToolCall(request: ToolCall, tool: Tool, rationale = ""): void {
  if (request.via === "call-read-tool" && !tool.readOnly) {
    throw new ToolCallError(
      "denied",
      `${tool.name} can change data, so it does not run here. Use mcp__call_tool.`,
    );
  }
  if (rationale.length > SIZE_LIMITS.textCharacters) {
    throw new ToolCallError("invalid_arguments", '"rationale" may hold at most 4,000 characters.');
  }
  request.validateTool?.(tool);
}

async function createUnknownToolError(
  gateway: Gateway,
  caller: Caller,
  name: string,
): Promise<ToolCallError> {
  const access = await getCompactAccess(gateway, caller);

  const serverWithoutCatalog = access.unconnected.find(
    (server) => server.catalog === undefined && getServerName(name) === server.name,
  );
  if (serverWithoutCatalog !== undefined) {
    const url = gateway.credentials.getConnectUrl(
      caller.workspace.id,
      serverWithoutCatalog.name,
      caller.principal.name,
    );
    return new ToolCallError(
      "connect_required",
      `Ask the user to connect their ${serverWithoutCatalog.name} account at ${url}, then search again.`,
      { url },
    );
  }

  const suggestions = await suggestToolNames(gateway, caller.workspace, access.tools, name);
  const advice = suggestions.length > 0 ? "Use one of the suggestions, or find" : "Find";
  return new ToolCallError(
    "unknown_tool",
    `There is no tool of that name. Names look like server__tool. ${advice} the tool first and copy its name exactly.`,
    { suggestions },
  );
}
