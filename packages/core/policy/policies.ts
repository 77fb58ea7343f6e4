import type { CachedTable } from "#core/caches.ts";
import type { Policy } from "#core/model/schemas.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import type { ReadOptions } from "#storage/snapshots.ts";
import { sha256 } from "#util/ids.ts";
import { type JsonObject, toCanonicalJson } from "#util/json.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import type { PolicyCondition } from "./conditions.ts";
import { createNameMatcher, type NameMatcher } from "./patterns.ts";
import { matchesSubjects, type PrincipalIdentity } from "./principals.ts";

const MAX_CACHED_TOOLS = 100;

/** Heap sizes of a `PrincipalPolicies`. */
const ESTIMATED_BYTES = { principal: 1500, rule: 8 };

/** What a policy is evaluated against: a tool, a prompt or a server's resources. */
export interface PolicyTarget {
  name: string;
  server: string;
  readOnly: boolean;
  /** The arguments that a `set` policy can fix. Defaults to all. */
  fixableArguments?: readonly string[];
  /** For an MCP App's resource: an accessible tool that renders in it. Whatever allows that tool allows its app. */
  appTool?: Pick<PolicyTarget, "name" | "readOnly">;
}

export interface CompiledPolicy {
  policy: Policy & { id: string };
  matches: NameMatcher;
  condition?: PolicyCondition;
}

/** The policies that apply to one principal. */
export interface PrincipalPolicies {
  principal: PrincipalIdentity;
  rules: CompiledPolicy[];
  hasFixedArguments: boolean;
  /** A cache key: under one rules snapshot, principals with equal signatures see the same tools. */
  signature: string;
  /** The matching rules of recently called tools, so that a call's cost does not grow with `rules`. */
  rulesByTool: Map<string, CompiledPolicy[]>;
}

export interface PolicyDecision {
  /** `hidden` is denied for all arguments, and is indistinguishable to the caller from a nonexistent tool. */
  effect: "allow" | "approve" | "deny" | "hidden";
  /** The deciding policy's id. Absent when the call is denied because no policy allows it. */
  policy?: string;
  /** Every `approve` policy that applies. */
  approvals: (Policy & { id: string })[];
  /** For `deny`: what the policy's author tells the caller to do instead. */
  message?: string;
  /** For `deny`: an argument that `policy` and `otherPolicy` set to different values. */
  conflict?: { argument: string; otherPolicy: string };
  /** The arguments that `set` policies fix. Absent if there are none. */
  fixedArguments?: JsonObject;
}

export const getCompiledPolicies = memoizeByIdentity((rules: WorkspaceRules) =>
  Promise.all(rules.policies.map(compilePolicy)),
);

export async function getPrincipalPolicies(
  table: CachedTable,
  workspace: Workspace,
  identity: PrincipalIdentity,
  options?: ReadOptions,
): Promise<PrincipalPolicies> {
  const { name, role, groups } = identity;
  const key = `${workspace.id}\n${role}\n${name}\n${groups.join("\n")}`;
  const cacheEntry = table.caches.principalPolicies.get(key);
  if (cacheEntry?.snapshot === workspace.rulesSnapshot) return cacheEntry.policies;

  const principalPolicies = selectPrincipalPolicies(await getCompiledPolicies(workspace.rules), identity);
  if (options?.populateCache === false) return principalPolicies;

  table.caches.principalPolicies.set(
    key,
    { snapshot: workspace.rulesSnapshot, policies: principalPolicies },
    { size: ESTIMATED_BYTES.principal + ESTIMATED_BYTES.rule * principalPolicies.rules.length },
  );
  return principalPolicies;
}

export function selectPrincipalPolicies(
  allRules: readonly CompiledPolicy[],
  identity: PrincipalIdentity,
): PrincipalPolicies {
  const { name, role, groups } = identity;

  // An auditor cannot call tools, regardless of policies.
  const rules = (role === "auditor" ? [] : allRules).filter(
    ({ policy }) => matchesSubjects(identity, policy.who) && !matchesSubjects(identity, policy.except ?? []),
  );
  const principalFields = new Set(
    rules.flatMap(({ condition }) => (condition?.readsArguments === false ? condition.principalFields : [])),
  );
  const signature = sha256(
    JSON.stringify([
      rules.map(({ policy }) => policy.id),
      [...principalFields].map((field) => identity[field]),
    ]),
  );

  return {
    principal: { name, role, groups },
    rules,
    hasFixedArguments: rules.some(({ policy }) => policy.effect === "set"),
    signature,
    rulesByTool: new Map(),
  };
}

export function isVisible(principalPolicies: PrincipalPolicies, tool: PolicyTarget): boolean {
  return getHiddenDecision(getMatchingRules(principalPolicies, tool)) === undefined;
}

/** A call needs an `allow` and no `deny`. An `approve` policy only makes an allowed call need approval. */
export function evaluatePolicies(
  principalPolicies: PrincipalPolicies,
  tool: PolicyTarget,
  args: JsonObject,
): PolicyDecision {
  const ownRules = getCachedMatchingRules(principalPolicies, tool);
  const rules = tool.appTool
    ? [...ownRules, ...getUnconditionalAllowRules(principalPolicies, { ...tool, ...tool.appTool })]
    : ownRules;
  const hiddenDecision = getHiddenDecision(rules);
  if (hiddenDecision !== undefined) return hiddenDecision;

  const fixed = principalPolicies.hasFixedArguments ? collectFixedArguments(rules, tool) : {};
  if (fixed.denial !== undefined) return fixed.denial;

  const { fixedArguments } = fixed;
  const call = { args: setFixedArguments(args, fixedArguments), startedAt: performance.now() };
  const policies = rules
    .filter((rule) => !rule.condition?.readsArguments || isConditionMet(rule, principalPolicies, tool, call))
    .map(({ policy }) => policy);
  const denyPolicy = policies.find(({ effect }) => effect === "deny");
  const allowPolicy = policies.find(({ effect }) => effect === "allow");
  if (denyPolicy !== undefined || allowPolicy === undefined) {
    // Without a `deny`, the call is denied because it meets the condition of no `allow`.
    const causes =
      denyPolicy === undefined
        ? rules.map(({ policy }) => policy).filter(({ effect }) => effect === "allow")
        : policies.filter(({ effect }) => effect === "deny");
    return { effect: "deny", policy: denyPolicy?.id, message: joinPolicyMessages(causes), approvals: [] };
  }

  const approvals = policies.filter(({ effect }) => effect === "approve");
  return {
    effect: approvals.length > 0 ? "approve" : "allow",
    policy: (approvals[0] ?? allowPolicy).id,
    approvals,
    fixedArguments,
  };
}

export function joinPolicyMessages(policies: readonly Policy[]): string | undefined {
  return [...new Set(policies.flatMap(({ message }) => message ?? []))].join(" ") || undefined;
}

export function getFixedArgumentNames(principalPolicies: PrincipalPolicies, tool: PolicyTarget): string[] {
  return getMatchingRules(principalPolicies, tool).flatMap(({ policy }) =>
    Object.keys(policy.arguments ?? {}),
  );
}

/** The fixed values come last, so they also win on a server that matches argument names case-insensitively. */
export function setFixedArguments(args: JsonObject, fixedArguments: JsonObject | undefined): JsonObject {
  return fixedArguments === undefined
    ? args
    : { ...omitFixedArguments(args, fixedArguments), ...fixedArguments };
}

export function omitFixedArguments(args: JsonObject, fixedArguments: JsonObject | undefined): JsonObject {
  if (fixedArguments === undefined) return args;
  return Object.fromEntries(Object.entries(args).filter(([name]) => !Object.hasOwn(fixedArguments, name)));
}

function collectFixedArguments(
  rules: readonly CompiledPolicy[],
  { fixableArguments }: PolicyTarget,
): { fixedArguments?: JsonObject; denial?: PolicyDecision } {
  const assignments = new Map<string, { value: unknown; policy: CompiledPolicy["policy"] }>();

  for (const { policy } of rules) {
    for (const [argument, value] of Object.entries(policy.arguments ?? {})) {
      if (fixableArguments?.includes(argument) === false) continue;

      const first = assignments.getOrInsert(argument, { value, policy });
      if (first.value === value || toCanonicalJson(first.value) === toCanonicalJson(value)) continue;

      const conflict = { argument, otherPolicy: policy.id };
      const message = joinPolicyMessages([first.policy, policy]);
      return { denial: { effect: "deny", policy: first.policy.id, conflict, message, approvals: [] } };
    }
  }
  if (assignments.size === 0) return {};
  return {
    fixedArguments: Object.fromEntries(assignments.entries().map(([name, { value }]) => [name, value])),
  };
}

/** Whether a condition on `tool` reads `args`, so that the types of the arguments affect the decision. */
export function hasArgumentCondition(principalPolicies: PrincipalPolicies, tool: PolicyTarget): boolean {
  return getCachedMatchingRules(principalPolicies, tool).some(({ condition }) => condition?.readsArguments);
}

/** Returns the `allow` rules of `tool` without their conditions, which describe the tool's own arguments. */
function getUnconditionalAllowRules(
  principalPolicies: PrincipalPolicies,
  tool: PolicyTarget,
): CompiledPolicy[] {
  return getCachedMatchingRules(principalPolicies, tool)
    .filter(({ policy }) => policy.effect === "allow")
    .map(({ policy, matches }) => ({ policy, matches }));
}

function getHiddenDecision(rules: readonly CompiledPolicy[]): PolicyDecision | undefined {
  const denyRule = rules.find(
    ({ policy, condition }) => policy.effect === "deny" && !condition?.readsArguments,
  );
  if (denyRule === undefined && rules.some(({ policy }) => policy.effect === "allow")) return undefined;
  return { effect: "hidden", policy: denyRule?.policy.id, approvals: [] };
}

/** Returns the rules that apply to `tool`, including those whose condition depends on the arguments. */
export function getMatchingRules(principalPolicies: PrincipalPolicies, tool: PolicyTarget): CompiledPolicy[] {
  return principalPolicies.rules.filter(
    (rule) =>
      rule.matches(tool.name) &&
      (rule.condition?.readsArguments || isConditionMet(rule, principalPolicies, tool)),
  );
}

function getCachedMatchingRules(principalPolicies: PrincipalPolicies, tool: PolicyTarget): CompiledPolicy[] {
  const key = tool.readOnly ? `${tool.name} read` : tool.name;
  let rules = principalPolicies.rulesByTool.get(key);
  if (rules === undefined) {
    if (principalPolicies.rulesByTool.size >= MAX_CACHED_TOOLS) principalPolicies.rulesByTool.clear();
    rules = getMatchingRules(principalPolicies, tool);
    principalPolicies.rulesByTool.set(key, rules);
  }
  return rules;
}

/** Fails closed: a condition that errors is false in an `allow` policy and true in any other. */
export function isConditionMet(
  { policy, condition }: CompiledPolicy,
  { principal }: PrincipalPolicies,
  tool: PolicyTarget,
  call?: { args: JsonObject; startedAt: number },
): boolean {
  if (condition === undefined) return true;

  return (
    condition.evaluate({ args: call?.args, tool, principal }, call?.startedAt) ?? policy.effect !== "allow"
  );
}

async function compilePolicy(policy: CompiledPolicy["policy"]): Promise<CompiledPolicy> {
  const rule = { policy, matches: createNameMatcher(policy.tools) };
  if (policy.when === undefined) return rule;

  const { compileCondition } = await import("./conditions.ts");
  return { ...rule, condition: compileCondition(policy.when) };
}
