import { previewSignInChange, type SignInChange } from "#auth/sign-in/consequences.ts";
import { formatPolicyPreview } from "#core/model/policy-preview.ts";
import type { WorkspaceRules } from "#core/model/workspace.ts";
import { previewPolicies } from "#core/policy/preview/preview.ts";
import type { ConfigurationDifference } from "./differences.ts";

/** Returns sentences that say whose access would change if the workspace had `plannedRules`. */
export async function describeConsequences(
  context: Omit<SignInChange, "signIn">,
  { signIn, policies }: WorkspaceRules,
  differences: readonly ConfigurationDifference[],
): Promise<string[]> {
  const sections = new Set(differences.map(({ section }) => section));
  const signInLines = sections.has("signIn")
    ? (await previewSignInChange({ ...context, signIn })).consequences
    : [];
  if (!sections.has("policies")) return signInLines;

  const preview = await previewPolicies(context.gateway.table, context.workspace, policies);
  if (!sections.has("servers")) return [...signInLines, ...formatPolicyPreview(preview)];

  // A plan fetches no catalog, so it cannot tell that nothing changes for the tools of the planned servers.
  if (preview.affectedCount === 0) return signInLines;
  const summary = `${preview.summary} This counts only the tools that the servers have now.`;
  return [...signInLines, ...formatPolicyPreview({ ...preview, summary })];
}
