import type { CachedTable } from "#core/caches.ts";
import type { TargetSelection } from "#core/model/target-list.ts";
import type { SearchRequest } from "#core/ports/search.ts";
import { loadSearchFeedback } from "#core/servers/search-feedback.ts";
import { listSelectedToolNames } from "#core/servers/target-lists.ts";
import { Bitset } from "#util/bitset.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { type AssociationWeight, type FeedbackWeights, getFeedbackWeights } from "./feedback-weights.ts";
import { selectTopIndexes } from "./top-k.ts";

/** The tools that were called after searches with one term. */
export interface FeedbackPostings {
  /** Also contains tools that the caller may not access, so look up only candidates. */
  byTool: ReadonlyMap<string, AssociationWeight>;
  /** The number of accessible tools in `byTool`, and the sum of their votes. */
  toolCount: number;
  voteCount: number;
}

/** Learned term associations, restricted to the tools that one search may return. */
export interface FeedbackIndex {
  /** Returns `undefined` unless `term` is associated with an accessible tool. */
  getPostings(term: string): FeedbackPostings | undefined;
  /** Returns the names of the `limit` tools with the highest sum of weight times impact. */
  findTopTools(
    feedbackTerms: readonly { weight: number; postings: FeedbackPostings }[],
    limit: number,
  ): string[];
}

const getIndexFilter = memoizeByIdentity((weights: FeedbackWeights) => {
  const indexesByTool = new Map(weights.tools.map((tool, toolIndex) => [tool, toolIndex]));
  const filteredIndexes = new WeakMap<TargetSelection["masks"], FeedbackIndex>();

  return (allowedTools: TargetSelection): FeedbackIndex =>
    filteredIndexes.getOrInsertComputed(allowedTools.masks, () => {
      const allowedIndexes = new Bitset(indexesByTool.size);
      for (const tool of listSelectedToolNames(allowedTools)) {
        const toolIndex = indexesByTool.get(tool);
        if (toolIndex !== undefined) allowedIndexes.add(toolIndex);
      }
      return createFeedbackIndex(weights, allowedIndexes);
    });
});

export async function loadFeedbackIndex(
  table: CachedTable,
  { workspace, allowedTools }: SearchRequest,
): Promise<FeedbackIndex | undefined> {
  if (!workspace.rules.learnFromUse || workspace.learned === undefined) return undefined;
  return getIndexFilter(await getFeedbackWeights(await loadSearchFeedback(table, workspace)))(allowedTools);
}

function createFeedbackIndex({ tools, byTerm }: FeedbackWeights, allowedIndexes: Bitset): FeedbackIndex {
  const getToolName = (toolIndex: number): string => tools[toolIndex] ?? "";

  return {
    getPostings(term) {
      const byTool = byTerm.get(term);
      if (byTool === undefined) return undefined;

      const postings = { byTool, toolCount: 0, voteCount: 0 };
      for (const { toolIndex, voteCount } of byTool.values()) {
        if (!allowedIndexes.has(toolIndex)) continue;
        postings.toolCount += 1;
        postings.voteCount += voteCount;
      }
      return postings.toolCount > 0 ? postings : undefined;
    },

    findTopTools(feedbackTerms, limit) {
      const scores = new Float32Array(tools.length);
      for (const { weight, postings } of feedbackTerms) {
        for (const { toolIndex, impact } of postings.byTool.values()) {
          if (allowedIndexes.has(toolIndex)) scores[toolIndex] = (scores[toolIndex] ?? 0) + weight * impact;
        }
      }
      return selectTopIndexes(scores, limit, getToolName).map(getToolName);
    },
  };
}
