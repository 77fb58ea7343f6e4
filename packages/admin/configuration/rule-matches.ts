import * as z from "zod";
import { getRulePatterns, RULE_SECTIONS, type Rule } from "#admin/rule-collections.ts";
import type { CachedTable } from "#core/caches.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { createMatchCounter } from "#core/policy/rules.ts";
import type { Configuration } from "./schema.ts";

export const ruleMatchesSchema = z.object({
  section: z.enum(RULE_SECTIONS),
  name: z.string(),
  matches: z.int().describe("The number of tools that it matches."),
});

/** Counts the tools of `workspace` that each rule in `configuration` matches. */
export async function countRuleMatches(
  table: CachedTable,
  workspace: Workspace,
  configuration: Configuration,
): Promise<z.infer<typeof ruleMatchesSchema>[]> {
  const countMatches = await createMatchCounter(table, workspace);
  const ruleMatches = [];
  for (const section of RULE_SECTIONS) {
    for (const [name, rule] of Object.entries<Rule>(configuration[section] ?? {})) {
      const patterns = getRulePatterns(section, rule);
      if (patterns.length > 0)
        ruleMatches.push({ section, name, matches: (await countMatches(patterns, rule.when)).matches });
    }
  }
  return ruleMatches;
}
