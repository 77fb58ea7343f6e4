import type { AccessChange, AccessChangeKind } from "#core/model/policy-preview.ts";
import { formatCount } from "#util/plural.ts";

const MAX_NAMED_POLICIES = 3;
const listFormat = new Intl.ListFormat("en-GB");

const CHANGE_TEMPLATES: Record<AccessChangeKind, (items: string) => string> = {
  gains: (items) => `Gains ${items}`,
  gains_conditionally: (items) => `Gains ${items}, for some arguments`,
  loses: (items) => `Loses ${items}`,
  argument_conditions: (items) => `The allowed arguments change for ${items}`,
  approval_added: (items) => `Approval becomes required for matching calls to ${items}`,
  approval_removed: (items) => `Approval is no longer required for ${items}`,
  approval_rules: (items) => `The approvers, or the calls that need them, change for ${items}`,
  fixed_arguments: (items) => `The fixed arguments change for ${items}`,
};

/** Why a changed policy made no difference where it applies. */
export interface Overrides {
  /** The ids of other policies that allow the same calls. */
  allowedBy: Set<string>;
  /** The ids of other policies that deny the same calls. */
  deniedBy: Set<string>;
  hasUnallowedTools: boolean;
  hasEquivalentRules: boolean;
}

interface PreviewTotals {
  targetCount: number;
  principalCount: number;
  evaluatedCount: number;
  isComplete: boolean;
  /** The principals that a changed policy names in `who`, before or after. */
  subjectCount: number;
  affectedCount: number;
  overrides: Overrides;
}

export function describeChange(change: Omit<AccessChange, "description">): string {
  const { kind, toolCount, promptCount, resourceCount } = change;
  const items = [
    toolCount > 0 ? formatCount(toolCount, "tool") : [],
    promptCount > 0 ? formatCount(promptCount, "prompt") : [],
    resourceCount > 0 ? `the resources of ${formatCount(resourceCount, "server")}` : [],
  ];
  return CHANGE_TEMPLATES[kind](listFormat.format(items.flat()));
}

export function summarizePreview(totals: PreviewTotals): string {
  const { principalCount, evaluatedCount, affectedCount, isComplete } = totals;
  const formatPrincipals = (count: number): string =>
    formatCount(count, "person or agent", "people and agents");
  const affectedText = affectedCount.toLocaleString("en");

  if (!isComplete) {
    return `The preview is incomplete: it reached its limit after ${formatPrincipals(evaluatedCount)}. Access changes for ${affectedText} of those.`;
  }
  if (affectedCount > 0) return `Access changes for ${affectedText} of ${formatPrincipals(principalCount)}.`;
  return `Nothing changes: ${explainNoChange(totals)}.`;
}

function explainNoChange({ targetCount, subjectCount, overrides }: PreviewTotals): string {
  if (targetCount === 0) return "no tool matches its patterns";
  if (subjectCount === 0) return "it applies to nobody who can call tools";

  const { allowedBy, deniedBy, hasUnallowedTools, hasEquivalentRules } = overrides;
  const reasons = [
    allowedBy.size > 0 ? `these calls are already allowed by ${formatPolicies(allowedBy)}` : [],
    deniedBy.size > 0 ? `these calls are denied by ${formatPolicies(deniedBy)}` : [],
    hasUnallowedTools ? "no policy allows these calls" : [],
    hasEquivalentRules ? "the same rules apply before and after" : [],
  ].flat();
  return reasons.join(", or ") || "its condition holds for no tool that its subjects can use";
}

function formatPolicies(ids: ReadonlySet<string>): string {
  const names = [...ids].slice(0, MAX_NAMED_POLICIES).map((id) => `"${id}"`);
  if (ids.size > names.length) names.push(formatCount(ids.size - names.length, "other"));
  return `the ${ids.size === 1 ? "policy" : "policies"} ${listFormat.format(names)}`;
}
