import type { CachedTable } from "#core/caches.ts";
import type { Policy, RateLimit } from "#core/model/schemas.ts";
import type { Toolset } from "#core/model/toolset.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { RequestError } from "#util/errors.ts";
import { stringifyJson } from "#util/json.ts";
import { filterInTimeSlices, startTimeSlice } from "#util/time-slicing.ts";
import { type RuleContext, validateToolPatterns } from "./pattern-validation.ts";
import { createNameMatcher } from "./patterns.ts";
import { countTargets, listTargets } from "./targets.ts";

const MAX_FIXED_ARGUMENT_BYTES = 8192;

export async function validatePolicy(context: RuleContext, policy: Policy): Promise<void> {
  if (policy.approvers !== undefined && policy.effect !== "approve") {
    throw new RequestError("invalid", 'approvers: only a policy whose effect is "approve" has approvers.');
  }
  if (policy.effect === "set") validateFixedArguments(policy.arguments);
  else if (policy.arguments !== undefined) {
    throw new RequestError("invalid", 'arguments: only a policy whose effect is "set" has arguments.');
  }
  if (policy.when !== undefined) {
    const { validateCondition } = await import("./conditions.ts");
    if (validateCondition(policy.when).readsArguments && policy.effect === "set") {
      throw new RequestError(
        "invalid",
        'when: a policy whose effect is "set" applies before conditions read args, so it can use only tool and principal.',
      );
    }
  }
  await validateToolPatterns(context, policy.tools);
}

function validateFixedArguments(args: Policy["arguments"] = {}): void {
  if (Object.keys(args).length === 0) {
    throw new RequestError(
      "invalid",
      'arguments: a policy whose effect is "set" needs at least one argument.',
    );
  }
  if (Buffer.byteLength(stringifyJson(args)) > MAX_FIXED_ARGUMENT_BYTES) {
    throw new RequestError(
      "invalid",
      `arguments: expected at most ${MAX_FIXED_ARGUMENT_BYTES} bytes of JSON.`,
    );
  }
}

export async function validateToolset(context: RuleContext, { tools, pinned }: Toolset): Promise<void> {
  await validateToolPatterns(context, tools);
  if (Array.isArray(pinned)) await validateToolPatterns(context, pinned, "pinned");
}

export function validateRateLimit(context: RuleContext, limit: RateLimit): Promise<void> {
  return validateToolPatterns(context, limit.tools ?? []);
}

/**
 * Returns a function that counts the tools, prompts and server resources that match `patterns`, so that a
 * typo is noticed. It omits those for which the condition `when` is false, whoever calls with whatever arguments.
 */
export async function createMatchCounter(
  table: CachedTable,
  workspace: Workspace,
): Promise<(patterns: readonly string[], when?: string) => Promise<MatchCounts>> {
  const targets = listTargets((await loadAllServers(table, workspace)).values());
  const timeSlice = startTimeSlice();

  return async (patterns, when) => {
    const matchesPatterns = createNameMatcher(patterns);
    const condition =
      when === undefined ? undefined : (await import("./conditions.ts")).compileCondition(when);
    const matches = await filterInTimeSlices(
      targets,
      (tool) =>
        matchesPatterns(tool.name) &&
        !(condition?.readsTool && condition.evaluatePartially({ tool }) === false),
      timeSlice,
    );
    const { toolCount, promptCount, resourceCount } = countTargets(matches);
    return { matches: toolCount, matchesPrompts: promptCount, matchesResources: resourceCount };
  };
}

export interface MatchCounts {
  matches: number;
  matchesPrompts: number;
  matchesResources: number;
}
