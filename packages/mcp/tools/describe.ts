import * as z from "zod";
import { ToolCallError } from "#core/errors.ts";
import { serveWithoutSession } from "#core/pipeline/builtin-requests.ts";
import { createConnectLinks } from "#core/pipeline/search.ts";
import {
  type CompactAccess,
  getCompactAccess,
  listAccessibleServerNames,
  restrictToServers,
} from "#core/policy/compact-access.ts";
import { resolveAlias } from "#core/servers/lookup.ts";
import { getServerName, normalizeServerName } from "#core/servers/names.ts";
import { isToolSelected, listSelectedToolNames } from "#core/servers/target-lists.ts";
import type { MethodContext } from "#mcp/method-context.ts";
import { getSessionRequest, nameListSchema, parseIfJsonString, sessionIdSchema } from "./arguments.ts";
import { createTextResult, defineGatewayTool } from "./define.ts";
import { createToolPage, toShortEntry, toToolEntry } from "./entries.ts";

const MAX_ECHOED_NAME_CHARACTERS = 256;

interface ToolSelection {
  /** Full names. */
  toolNames: string[];
  notFound: string[];
  unconnected: string[];
}

export const describeToolsTool = defineGatewayTool({
  name: "mcp__describe_tools",
  description: "Get tool definitions.",
  readOnly: true,
  kind: "describe",
  arguments: {
    names: nameListSchema.optional(),
    servers: nameListSchema.optional(),
    brief: z.preprocess(parseIfJsonString, z.boolean()).meta({ type: "boolean" }).optional(),
    session_id: sessionIdSchema,
    cursor: z.string().optional(),
  },

  async run(context, args) {
    const { gateway, caller } = context;
    const request = { kind: "describe", session: getSessionRequest(context, args) } as const;

    const text = await serveWithoutSession(gateway, caller, request, async () => {
      const { toolNames, notFound, unconnected } = await selectTools(context, args.names, args.servers);
      return createToolPage(context, toolNames, args.cursor, {
        toToolEntry: (tool) =>
          args.brief
            ? toShortEntry(tool)
            : { ...toToolEntry(tool), outputSchema: tool.definition.outputSchema },
        fields: {
          not_found: notFound.map((name) => name.slice(0, MAX_ECHOED_NAME_CHARACTERS)),
          connect: createConnectLinks(gateway, caller.workspace.id, unconnected, caller.principal.name),
        },
      });
    });
    return createTextResult(text);
  },
});

async function selectTools(
  context: MethodContext,
  names: string[] = [],
  servers: string[] = [],
): Promise<ToolSelection> {
  if (names.length === 0 && servers.length === 0) {
    throw new ToolCallError("invalid_arguments", 'Give "names" (of tools), "servers", or both.');
  }

  const fullAccess = await getCompactAccess(context.gateway, context.caller);
  const access =
    servers.length === 0 ? fullAccess : restrictToServers(fullAccess, servers.map(normalizeServerName));
  if (names.length > 0) return selectByName(context, access, names);

  const unconnected = access.unconnected.map(({ name }) => name);
  const knownServers = new Set([...listAccessibleServerNames(access), ...unconnected]);
  return {
    toolNames: listSelectedToolNames(access.tools),
    notFound: servers.filter((server) => !knownServers.has(normalizeServerName(server))),
    unconnected,
  };
}

async function selectByName(
  { gateway, caller }: MethodContext,
  access: CompactAccess,
  names: string[],
): Promise<ToolSelection> {
  const toolNames = new Set<string>();
  const notFound = new Set<string>();
  const unconnected = new Set<string>();

  for (const requestedName of names) {
    const name = await resolveAlias(gateway.table, caller.workspace, requestedName);
    if (isToolSelected(access.tools, name)) toolNames.add(name);
    else if (access.unconnected.some((server) => server.name === getServerName(name)))
      unconnected.add(getServerName(name));
    else notFound.add(requestedName);
  }
  return { toolNames: [...toolNames], notFound: [...notFound], unconnected: [...unconnected] };
}
