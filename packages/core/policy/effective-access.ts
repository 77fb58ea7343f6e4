import type { Gateway } from "#core/gateway.ts";
import type { Server, ToolSummary } from "#core/model/server.ts";
import type { SelectedRange, TargetSelection } from "#core/model/target-list.ts";
import { listSelectedRanges, listSelectedTools } from "#core/servers/target-lists.ts";
import { setWithinBudget } from "#util/cache-size.ts";
import {
  type AccessContext,
  type CompactAccess,
  loadAccessInputs,
  resolveCompactAccess,
} from "./compact-access.ts";
import { applyToolsetPins, type ConnectionScope } from "./scope.ts";

/** Heap sizes, including what the modes memoize for an access. */
const ESTIMATED_BYTES = { access: 2000, server: 600, tool: 60 };

interface AccessibleServer {
  server: Server;
  tools: ToolSummary[];
  /** Full names. */
  prompts: string[];
  /** Whether policy allows reading this server's resources, including linked ones that it does not list. */
  resources: boolean;
}

/** A `CompactAccess` expanded for listing. Shared between requests, so it can key a `WeakMap` cache. */
export interface EffectiveAccess {
  /** Keyed and sorted by server name. */
  servers: ReadonlyMap<string, AccessibleServer>;
  /** The full names of the tools that the built-in tools offer, keyed by server name. Excludes app-only tools. */
  readonly tools: ReadonlyMap<string, ReadonlySet<string>>;
  /** Servers that need the caller to connect an account first. They are not in `servers` or `tools`. */
  unconnected: readonly Server[];
  toolsIfConnected: TargetSelection;
}

/** Returns the access from which every mode lists. A search or a lookup needs only `getCompactAccess`. */
export async function getEffectiveAccess(gateway: Gateway, context: AccessContext): Promise<EffectiveAccess> {
  const { table } = gateway;
  const inputs = await loadAccessInputs(gateway, context);
  const compactAccess = await resolveCompactAccess(table, inputs);

  let access = table.caches.effectiveAccess.get(inputs.key);
  if (access === undefined) {
    access = expandAccess(compactAccess, context.scope);
    const { serverCount, toolCount } = context.workspace;
    const size =
      ESTIMATED_BYTES.access + ESTIMATED_BYTES.server * serverCount + ESTIMATED_BYTES.tool * toolCount;
    setWithinBudget(table.caches.effectiveAccess, inputs.key, access, size);
  }
  return access;
}

function expandAccess(
  { targets, unconnected, toolsIfConnected }: CompactAccess,
  scope: ConnectionScope | undefined,
): EffectiveAccess {
  const servers = listSelectedRanges(targets).map((range) => toAccessibleServer(range, scope));
  let tools: EffectiveAccess["tools"] | undefined;

  return {
    servers: new Map(servers.map((entry) => [entry.server.name, entry])),
    unconnected,
    toolsIfConnected,
    // Lazy, because it costs more than all the rest, and connecting a client does not need it.
    get tools() {
      tools ??= new Map(servers.map((entry) => [entry.server.name, getOfferedToolNames(entry)]));
      return tools;
    },
  };
}

function toAccessibleServer(range: SelectedRange, scope: ConnectionScope | undefined): AccessibleServer {
  const { server, start, end, mask } = range;
  const tools = listSelectedTools(range);
  return {
    server,
    tools: scope?.toolsets ? tools.map((tool) => applyToolsetPins(scope, tool)) : tools,
    prompts: server.prompts.filter((_, offset) => mask.has(start + server.tools.length + offset)),
    resources: mask.has(end - 1),
  };
}

function getOfferedToolNames({ tools }: AccessibleServer): Set<string> {
  return new Set(tools.filter(({ appOnly }) => !appOnly).map(({ name }) => name));
}
