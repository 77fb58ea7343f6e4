import type { CachedTable } from "#core/caches.ts";
import type { TargetList } from "#core/model/target-list.ts";
import { getServerName } from "#core/servers/names.ts";
import { Bitset } from "#util/bitset.ts";
import { isTimeSliceOver, startNextTimeSlice, startTimeSlice, type TimeSlice } from "#util/time-slicing.ts";
import { matchesLiterals } from "#util/wildcards.ts";
import { createNameMatcher } from "./patterns.ts";
import { type CompiledPolicy, isConditionMet, type PrincipalPolicies } from "./policies.ts";
import type { ConnectionScope } from "./scope.ts";
import { createTrackedTool, type ToolFieldsRead, type TrackedTool } from "./tracked-tool.ts";

/** A cache entry's key and objects, besides the bits. */
export const MASK_OVERHEAD_BYTES = 500;

interface MaskContext {
  cache: CachedTable["caches"]["targetMasks"];
  list: TargetList;
  /** Identifies the policies and toolsets. */
  rulesSnapshot: string;
  timeSlice: TimeSlice;
}

/**
 * Returns the targets of `list` for which both `isVisible` and `isInScope` hold. Each rule's targets are computed
 * once for all callers, unless its condition reads `principal`.
 */
export async function computeVisibleTargets(
  { caches }: CachedTable,
  rulesSnapshot: string,
  list: TargetList,
  policies: PrincipalPolicies,
  scope: ConnectionScope,
): Promise<Bitset> {
  const context = { cache: caches.targetMasks, list, rulesSnapshot, timeSlice: startTimeSlice() };
  const [allowed, denied] = [new Bitset(list.names.length), new Bitset(list.names.length)];
  const probe = createTrackedTool({ name: "", readOnly: true });

  for (const rule of policies.rules) {
    const { effect } = rule.policy;
    const affectsVisibility = effect === "allow" || (effect === "deny" && !rule.condition?.readsArguments);
    if (affectsVisibility && !isExcludedByPrincipal(rule, policies, probe))
      (effect === "allow" ? allowed : denied).addAll(await getRuleTargets(context, policies, rule));
    if (isTimeSliceOver(context.timeSlice)) await startNextTimeSlice(context.timeSlice);
  }
  return applyScope(context, allowed.difference(denied), scope);
}

/** Whether the condition fails without reading `tool`, as `"sales" in principal.groups && …` does for most callers. */
function isExcludedByPrincipal(
  rule: CompiledPolicy,
  policies: PrincipalPolicies,
  probe: TrackedTool,
): boolean {
  if (rule.condition?.readsArguments !== false || rule.condition.principalFields.length === 0) return false;

  const { tool, fieldsRead } = probe;
  fieldsRead.name = fieldsRead.server = fieldsRead.readOnly = false;
  return (
    !isConditionMet(rule, policies, tool) && !(fieldsRead.name || fieldsRead.server || fieldsRead.readOnly)
  );
}

async function applyScope(context: MaskContext, targets: Bitset, scope: ConnectionScope): Promise<Bitset> {
  const { list, rulesSnapshot } = context;
  let result = scope.readOnly ? targets.intersection(list.readOnly) : targets;

  for (const { id, tools } of scope.toolsets ?? []) {
    const key = `toolset ${rulesSnapshot} ${id}`;
    result = result.intersection(await getCachedMask(context, key, () => matchPatterns(context, tools)));
  }
  if (scope.server === undefined) return result;

  const { start = 0, end = 0 } = list.ranges.get(scope.server) ?? {};
  return new Bitset(result.length).addAll(result, start, end);
}

async function getRuleTargets(
  context: MaskContext,
  policies: PrincipalPolicies,
  rule: CompiledPolicy,
): Promise<Bitset> {
  const { policy, condition } = rule;
  const key = `${context.rulesSnapshot} ${policy.id}`;
  const matches = await getCachedMask(context, `policy ${key}`, () => matchPatterns(context, policy.tools));
  if (condition === undefined || condition.readsArguments) return matches;

  const evaluate = (): Promise<Bitset> => filterByCondition(context, matches, policies, rule);
  return condition.principalFields.length > 0 ? evaluate() : getCachedMask(context, `when ${key}`, evaluate);
}

function getCachedMask(
  { cache, list }: MaskContext,
  name: string,
  computeMask: () => Promise<Bitset>,
): Promise<Bitset> {
  const key = `${list.id} ${name}`;
  let mask = cache.get(key);
  if (mask === undefined) {
    mask = computeMask();
    cache.set(key, mask, { size: MASK_OVERHEAD_BYTES + name.length + list.readOnly.byteLength });
  }
  return mask;
}

/** A pattern that starts with a server's name is matched against only that server's targets. */
async function matchPatterns(context: MaskContext, patterns: readonly string[]): Promise<Bitset> {
  const { list, timeSlice } = context;
  const mask = new Bitset(list.names.length);
  const patternsByServer = Map.groupBy(patterns, (pattern) => getServerName(pattern.split("*")[0] ?? ""));

  for (const pattern of patternsByServer.get("") ?? [])
    mask.addAll(await getCachedMask(context, `pattern ${pattern}`, () => matchAllNames(context, pattern)));

  for (const [server, serverPatterns] of patternsByServer) {
    const { start = 0, end = 0 } = list.ranges.get(server) ?? {};
    const matches = createNameMatcher(serverPatterns);
    for (let index = start; index < end; index++) {
      if (matches(list.names[index] ?? "")) mask.add(index);
      if (isTimeSliceOver(timeSlice)) await startNextTimeSlice(timeSlice);
    }
  }
  return mask;
}

async function matchAllNames({ list, timeSlice }: MaskContext, pattern: string): Promise<Bitset> {
  const mask = new Bitset(list.names.length);
  const literals = pattern.split("*");

  for (const { start, end } of list.ranges.values()) {
    for (let index = start; index < end; index++)
      if (matchesLiterals(literals, list.names[index] ?? "")) mask.add(index);
    if (isTimeSliceOver(timeSlice)) await startNextTimeSlice(timeSlice);
  }
  return mask;
}

/**
 * A condition's result depends only on the fields that it read, so one evaluation decides all the targets that agree
 * on those fields.
 */
async function filterByCondition(
  { list, timeSlice }: MaskContext,
  targets: Bitset,
  policies: PrincipalPolicies,
  rule: CompiledPolicy,
): Promise<Bitset> {
  const result = new Bitset(targets.length);
  const undecided = new Bitset(targets.length).addAll(targets);
  const target = { name: "", readOnly: false };
  const { tool, fieldsRead } = createTrackedTool(target);

  for (const readOnly of [true, false]) {
    const candidates = readOnly ? undecided.intersection(list.readOnly) : undecided.difference(list.readOnly);
    target.readOnly = readOnly;

    for (let index = candidates.findNext(0); index !== -1;) {
      target.name = list.names[index] ?? "";
      fieldsRead.name = fieldsRead.server = fieldsRead.readOnly = false;
      const isMet = isConditionMet(rule, policies, tool);

      const { start, end } = getDecidedRange(list, index, fieldsRead);
      if (isMet) result.addAll(fieldsRead.readOnly ? candidates : targets, start, end);
      if (!fieldsRead.readOnly) undecided.deleteRange(start, end);

      index = candidates.findNext(end);
      if (isTimeSliceOver(timeSlice)) await startNextTimeSlice(timeSlice);
    }
  }
  return result;
}

/** Returns the targets that agree with the one at `index` on `name` and `server`, as far as those were read. */
function getDecidedRange(
  list: TargetList,
  index: number,
  fieldsRead: ToolFieldsRead,
): { start: number; end: number } {
  const ownRange = { start: index, end: index + 1 };
  if (fieldsRead.name) return ownRange;
  if (fieldsRead.server) return list.ranges.get(getServerName(list.names[index] ?? "")) ?? ownRange;
  return { start: 0, end: list.names.length };
}
