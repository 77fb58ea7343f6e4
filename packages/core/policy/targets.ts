import type { Server } from "#core/model/server.ts";
import { toResourcesName } from "#core/servers/names.ts";
import type { PolicyTarget } from "./policies.ts";

export interface ServerTarget extends PolicyTarget {
  type: "tool" | "prompt" | "resources";
  source: Server;
}

/** Lists everything in `servers` that a rule's patterns can match. Prompts and resources count as read-only. */
export function listTargets(servers: Iterable<Server>): ServerTarget[] {
  return [...servers].flatMap((source) => {
    const createTarget = (type: ServerTarget["type"], name: string, readOnly = true): ServerTarget => ({
      type,
      name,
      server: source.name,
      readOnly,
      source,
    });
    return [
      ...source.tools.map(({ name, readOnly }) => createTarget("tool", name, readOnly === true)),
      ...source.prompts.map((name) => createTarget("prompt", name)),
      ...(source.hasResources ? [createTarget("resources", toResourcesName(source.name))] : []),
    ];
  });
}

export function countTargets(
  targets: readonly ServerTarget[],
): Record<"toolCount" | "promptCount" | "resourceCount", number> {
  const { tool = [], prompt = [], resources = [] } = Object.groupBy(targets, ({ type }) => type);
  return { toolCount: tool.length, promptCount: prompt.length, resourceCount: resources.length };
}
