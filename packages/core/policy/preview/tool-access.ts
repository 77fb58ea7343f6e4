import type { AccessChangeKind } from "#core/model/policy-preview.ts";
import type { Policy } from "#core/model/schemas.ts";
import type { PolicyCondition } from "#core/policy/conditions.ts";
import { getMatchingRules, type PolicyTarget, type PrincipalPolicies } from "#core/policy/policies.ts";
import { createTrackedTool } from "#core/policy/tracked-tool.ts";
import { toResourcesName } from "#core/servers/names.ts";
import { toCanonicalJson } from "#util/json.ts";

/** A policy that applies to a tool. `when` is present only if the outcome depends on the arguments. */
export type ApplicablePolicy = Policy & { id: string };

/** Returns a function that lists the policies that apply to a target for at least some arguments. */
export function createPolicySelector(
  principalPolicies: PrincipalPolicies,
): (target: PolicyTarget) => ApplicablePolicy[] {
  const { principal } = principalPolicies;
  const results = new Map<string, boolean | undefined>();

  /** An undecided condition throws, which is slow, so a result is reused unless it depends on the tool's name. */
  function evaluateCondition(
    id: string,
    condition: PolicyCondition,
    target: PolicyTarget,
  ): boolean | undefined {
    const { server, readOnly } = target;
    const key = condition.readsTool ? `${id} ${server} ${readOnly}` : id;
    if (results.has(key)) return results.get(key);

    const { tool, fieldsRead } = createTrackedTool(target);
    const result = condition.evaluatePartially({ tool, principal });
    if (!fieldsRead.name) results.set(key, result);
    return result;
  }

  return (target) =>
    getMatchingRules(principalPolicies, target).flatMap(({ policy, condition }) => {
      if (policy.effect === "set" && target.name === toResourcesName(target.server)) return [];
      if (condition === undefined) return policy;

      const isMet = condition.readsArguments ? evaluateCondition(policy.id, condition, target) : true;
      if (isMet === undefined) return policy;
      return isMet ? { ...policy, when: undefined } : [];
    });
}

/** Returns how the calls to one tool differ between the policies `before` and `after`. */
export function compareAccess(
  before: readonly ApplicablePolicy[],
  after: readonly ApplicablePolicy[],
): AccessChangeKind[] {
  if (!isCallable(after)) return isCallable(before) ? ["loses"] : [];
  if (!isCallable(before)) return [getArgumentConditions(after).length > 0 ? "gains_conditionally" : "gains"];

  const hasChanged = (getValues: (policies: readonly ApplicablePolicy[]) => string[]): boolean =>
    new Set(getValues(before)).symmetricDifference(new Set(getValues(after))).size > 0;

  const kinds: AccessChangeKind[] = [];
  if (hasChanged(getArgumentConditions)) kinds.push("argument_conditions");
  if (hasChanged(getApprovalRules)) {
    if (getApprovalRules(before).length === 0) kinds.push("approval_added");
    else kinds.push(getApprovalRules(after).length === 0 ? "approval_removed" : "approval_rules");
  }
  if (hasChanged(getFixedArguments)) kinds.push("fixed_arguments");
  return kinds;
}

export function isCallable(policies: readonly ApplicablePolicy[]): boolean {
  return (
    policies.some(({ effect }) => effect === "allow") &&
    findUnconditional(policies, "deny") === undefined &&
    !hasConflictingArguments(policies)
  );
}

export function findUnconditional(
  policies: readonly ApplicablePolicy[],
  effect: Policy["effect"],
): ApplicablePolicy | undefined {
  return policies.find((policy) => policy.effect === effect && policy.when === undefined);
}

/** An unconditional `allow` makes the conditions of the others irrelevant. */
function getArgumentConditions(policies: readonly ApplicablePolicy[]): string[] {
  const effects = findUnconditional(policies, "allow") ? ["deny"] : ["allow", "deny"];
  return policies.flatMap(({ effect, when }) => (effects.includes(effect) ? `${effect} ${when}` : []));
}

function getApprovalRules(policies: readonly ApplicablePolicy[]): string[] {
  return policies.flatMap(({ effect, when, approvers = ["role:admin"] }) =>
    effect === "approve" ? JSON.stringify([when, approvers.toSorted()]) : [],
  );
}

function getFixedArguments(policies: readonly ApplicablePolicy[]): string[] {
  return policies.flatMap((policy) => Object.entries(policy.arguments ?? {}).map(toCanonicalJson));
}

/** Two policies that set one argument to different values deny every call. */
function hasConflictingArguments(policies: readonly ApplicablePolicy[]): boolean {
  const names = policies.flatMap((policy) => Object.keys(policy.arguments ?? {}));
  return names.length > 1 && new Set(getFixedArguments(policies)).size > new Set(names).size;
}
