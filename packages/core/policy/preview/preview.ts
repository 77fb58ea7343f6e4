import type { CachedTable } from "#core/caches.ts";
import type {
  AccessChange,
  AccessChangeKind,
  PolicyPreview,
  PrincipalGroup,
} from "#core/model/policy-preview.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import { createNameMatcher } from "#core/policy/patterns.ts";
import {
  getCompiledPolicies,
  type PrincipalPolicies,
  selectPrincipalPolicies,
} from "#core/policy/policies.ts";
import { type Principal, principals } from "#core/policy/principals.ts";
import { countTargets, listTargets, type ServerTarget } from "#core/policy/targets.ts";
import { canUseServer } from "#core/servers/ownership.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { listAllItems } from "#storage/list-all.ts";
import { sha256 } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import {
  filterInTimeSlices,
  isTimeSliceOver,
  mapInTimeSlices,
  startNextTimeSlice,
  startTimeSlice,
  type TimeSlice,
} from "#util/time-slicing.ts";
import { describeChange, type Overrides, summarizePreview } from "./descriptions.ts";
import {
  type ApplicablePolicy,
  compareAccess,
  createPolicySelector,
  findUnconditional,
  isCallable,
} from "./tool-access.ts";

const TIME_LIMIT_MS = 2 * SECOND;
const MAX_PRINCIPALS = 20_000;
const MAX_GROUPS = 20;
const MAX_NAMES = 20;

type Policies = WorkspaceRules["policies"];

/** The changes for one principal. Principals with equal `digest` values have the same changes. */
interface Outcome {
  digest: string;
  changes: AccessChange[];
}

interface Comparison {
  changedIds: ReadonlySet<string>;
  /** What the changed policies' patterns match, before or after. Access to anything else cannot change. */
  targets: readonly ServerTarget[];
  overrides: Overrides;
  timeSlice: TimeSlice;
}

/**
 * Returns whose access to which tools would change if `workspace` had `policies`. Principals to whom the same
 * policies apply are evaluated once. After `timeLimitMs` or `MAX_PRINCIPALS`, the remaining principals are skipped.
 */
export async function previewPolicies(
  table: CachedTable,
  workspace: Workspace,
  policies: Policies,
  timeLimitMs = TIME_LIMIT_MS,
): Promise<PolicyPreview> {
  const [allPrincipals, comparison, rulesBefore, rulesAfter] = await Promise.all([
    listAllItems(table, principals, principals.getPartition(workspace.id), MAX_PRINCIPALS),
    createComparison(table, workspace, policies),
    getCompiledPolicies(workspace.rules),
    getCompiledPolicies({ ...workspace.rules, policies }),
  ]);
  const { changedIds, targets, overrides, timeSlice } = comparison;
  const callers = allPrincipals.filter(({ disabled, role }) => !disabled && role !== "auditor");
  const owners = new Set(targets.map(({ source }) => source.ownerIncarnation));
  const outcomes = new Map<string, Outcome>();
  const deadline = performance.now() + timeLimitMs;

  /** Returns `undefined` if no changed policy applies to `principal`. */
  async function getOutcome(principal: Principal): Promise<Outcome | undefined> {
    const before = selectPrincipalPolicies(rulesBefore, principal);
    const after = selectPrincipalPolicies(rulesAfter, principal);
    if (![...before.rules, ...after.rules].some(({ policy }) => changedIds.has(policy.id))) return undefined;

    const owner = owners.has(principal.incarnation) && principal.name;
    const key = JSON.stringify([owner, describeRules(before), describeRules(after)]);
    const outcome =
      outcomes.get(key) ?? (await compareTargets(comparison, principal, [before, after], deadline));
    outcomes.set(key, outcome);
    return outcome;
  }

  const groups = new Map<string, PrincipalGroup>();
  function addToGroup(name: string, { digest, changes }: Outcome, agentKeysOnly: boolean): void {
    const emptyGroup = { principalCount: 0, principals: [], agentKeysOnly, changes };
    const group = groups.getOrInsert(`${digest} ${agentKeysOnly}`, emptyGroup);
    if (group.principalCount++ < MAX_NAMES) group.principals.push(name);
  }

  const counts = { evaluatedCount: 0, subjectCount: 0, affectedCount: 0 };
  for (const principal of callers) {
    if (isTimeSliceOver(timeSlice)) await startNextTimeSlice(timeSlice);
    const outcome = await getOutcome(principal);
    const agentOutcome =
      principal.role === "admin" ? await getOutcome({ ...principal, role: "member" }) : undefined;
    if (performance.now() >= deadline) break;

    if (outcome?.changes.length) addToGroup(principal.name, outcome, false);
    if (agentOutcome?.changes.length && agentOutcome.digest !== outcome?.digest)
      addToGroup(principal.name, agentOutcome, true);

    counts.evaluatedCount++;
    if (outcome || agentOutcome) counts.subjectCount++;
    if (outcome?.changes.length || agentOutcome?.changes.length) counts.affectedCount++;
  }

  const isComplete = counts.evaluatedCount === callers.length && allPrincipals.length <= MAX_PRINCIPALS;
  const totals = {
    ...counts,
    isComplete,
    principalCount: callers.length,
    targetCount: targets.length,
    overrides,
  };
  return {
    summary: changedIds.size === 0 ? "Nothing changes: this is the stored policy." : summarizePreview(totals),
    affectedCount: counts.affectedCount,
    groups: [...groups.values()]
      .sort((left, right) => right.principalCount - left.principalCount)
      .slice(0, MAX_GROUPS),
    isComplete,
  };
}

async function createComparison(
  table: CachedTable,
  workspace: Workspace,
  policies: Policies,
): Promise<Comparison> {
  const versions = Map.groupBy([...workspace.rules.policies, ...policies], toCanonicalJson);
  const changedPolicies = [...versions.values()].filter((copies) => copies.length === 1).flat();
  const matchesPatterns = createNameMatcher(changedPolicies.flatMap(({ tools }) => tools));
  const allTargets = listTargets((await loadAllServers(table, workspace)).values());
  const timeSlice = startTimeSlice();

  return {
    changedIds: new Set(changedPolicies.map(({ id }) => id)),
    targets: await filterInTimeSlices(allTargets, ({ name }) => matchesPatterns(name), timeSlice),
    overrides: {
      allowedBy: new Set(),
      deniedBy: new Set(),
      hasUnallowedTools: false,
      hasEquivalentRules: false,
    },
    timeSlice,
  };
}

/** Principals for whom this returns equal values have the same applicable policies for every tool. */
function describeRules({ principal, rules }: PrincipalPolicies): unknown[] {
  return rules.map(({ policy, condition }) => {
    if (!condition?.principalFields.length) return policy.id;

    const fields = condition.readsTool ? condition.principalFields.map((field) => principal[field]) : [];
    return [policy.id, condition.evaluatePartially({ principal }) ?? fields];
  });
}

/** The result is incomplete if `deadline`, a `performance.now()` value, has passed. */
async function compareTargets(
  comparison: Comparison,
  principal: Principal,
  [before, after]: [PrincipalPolicies, PrincipalPolicies],
  deadline: number,
): Promise<Outcome> {
  const targetsByKind = new Map<AccessChangeKind, ServerTarget[]>();
  const [selectBefore, selectAfter] = [createPolicySelector(before), createPolicySelector(after)];

  function compareTarget(target: ServerTarget): void {
    if (performance.now() >= deadline || !canUseServer(principal, target.source)) return;

    const policiesBefore = selectBefore(target);
    const policiesAfter = selectAfter(target);
    const kinds = compareAccess(policiesBefore, policiesAfter);
    for (const kind of kinds) targetsByKind.getOrInsert(kind, []).push(target);
    if (kinds.length === 0) recordOverride(comparison, policiesBefore, policiesAfter);
  }
  await mapInTimeSlices(comparison.targets, compareTarget, comparison.timeSlice);

  const entries = [...targetsByKind];
  return {
    digest: sha256(JSON.stringify(entries.map(([kind, targets]) => [kind, targets.map(({ name }) => name)]))),
    changes: entries.map(([kind, targets]) => toAccessChange(kind, targets)),
  };
}

/** Records why the changed policies, if one applies, made no difference to a tool. */
function recordOverride(
  { changedIds, overrides }: Comparison,
  before: readonly ApplicablePolicy[],
  after: readonly ApplicablePolicy[],
): void {
  const changedPolicies = [...before, ...after].filter(({ id }) => changedIds.has(id));
  if (changedPolicies.length === 0) return;

  const otherPolicies = after.filter(({ id }) => !changedIds.has(id));
  const denyPolicy = findUnconditional(otherPolicies, "deny");
  const allowPolicy = findUnconditional(otherPolicies, "allow");

  if (denyPolicy) overrides.deniedBy.add(denyPolicy.id);
  else if (!after.some(({ effect }) => effect === "allow")) overrides.hasUnallowedTools = true;
  else if (allowPolicy && isCallable(after) && changedPolicies.every(({ effect }) => effect === "allow"))
    overrides.allowedBy.add(allowPolicy.id);
  else overrides.hasEquivalentRules = true;
}

function toAccessChange(kind: AccessChangeKind, targets: readonly ServerTarget[]): AccessChange {
  const change = {
    kind,
    ...countTargets(targets),
    names: targets.slice(0, MAX_NAMES).map(({ name }) => name),
  };
  return { ...change, description: describeChange(change) };
}
