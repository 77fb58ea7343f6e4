import * as z from "zod";
import { formatNames } from "#util/plural.ts";

const ACCESS_CHANGE_KINDS = [
  "gains",
  "gains_conditionally",
  "loses",
  "argument_conditions",
  "approval_added",
  "approval_removed",
  "approval_rules",
  "fixed_arguments",
] as const;
export type AccessChangeKind = (typeof ACCESS_CHANGE_KINDS)[number];

const accessChangeSchema = z.object({
  kind: z.enum(ACCESS_CHANGE_KINDS),
  description: z.string().describe('Such as "Gains 10 tools".'),
  toolCount: z.int(),
  promptCount: z.int(),
  resourceCount: z.int().describe("The number of servers whose resources are affected."),
  names: z.array(z.string()).describe("The first 20 full names."),
});
export type AccessChange = z.infer<typeof accessChangeSchema>;

const principalGroupSchema = z.object({
  principalCount: z.int(),
  principals: z.array(z.string()).describe("The first 20 names."),
  agentKeysOnly: z
    .boolean()
    .describe("These are admins, and the changes apply to their agent keys, which have the member role."),
  changes: z.array(accessChangeSchema),
});
export type PrincipalGroup = z.infer<typeof principalGroupSchema>;

export const policyPreviewSchema = z.object({
  summary: z.string().describe("The result in a sentence. If nothing changes, it gives the reason."),
  affectedCount: z.int().describe("The number of principals whose access changes."),
  groups: z.array(principalGroupSchema).describe("The 20 largest sets of principals with the same changes."),
  isComplete: z.boolean().describe("False if a limit was reached before every principal was evaluated."),
});
export type PolicyPreview = z.infer<typeof policyPreviewSchema>;

/** Returns the preview as lines of plain text. */
export function formatPolicyPreview({ summary, groups }: PolicyPreview): string[] {
  return [
    summary,
    ...groups.flatMap(({ principals, principalCount, agentKeysOnly, changes }) => {
      const subject = formatNames(principals, principalCount) + (agentKeysOnly ? " (with an agent key)" : "");
      return changes.map(
        ({ description, names, toolCount, promptCount, resourceCount }) =>
          `${subject}: ${description} (${formatNames(names, toolCount + promptCount + resourceCount)})`,
      );
    }),
  ];
}
