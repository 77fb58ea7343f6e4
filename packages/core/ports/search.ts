import type { TargetSelection } from "#core/model/target-list.ts";
import type { Workspace } from "#core/model/workspace.ts";

export interface SearchRequest {
  workspace: Workspace;
  query: string;
  limit: number;
  /** The tools that may be returned. */
  allowedTools: TargetSelection;
  explain?: boolean;
}

export interface SearchHit {
  /** The full name. */
  name: string;
  score: number;
  /** The components of `score`. Present if the request set `explain`. */
  explanation?: { reason: string; score: number }[];
}

export interface SearchResult {
  /** In descending order of score. */
  hits: SearchHit[];
  /** The query's words that occur in none of `allowedTools`. Empty unless they indicate that no tool fits. */
  unmatchedWords: string[];
}

export interface ToolSearch {
  /** The result is consistent with the revision of `request.workspace`. */
  rank(request: SearchRequest): Promise<SearchResult>;
  /**
   * Returns the names of the `servers` whose name, title or description matches `query`, best match first.
   */
  matchServers(query: string, servers: readonly ServerSearchFields[]): string[];
  /** Updates the stored index, if any, for `servers`. Reconciles the whole index if `servers` is omitted. */
  index(workspace: Workspace, servers?: readonly string[]): Promise<void>;
  /** Updates the search feedback from the searches and calls recorded since the previous run. Returns false if more remain. */
  learn(workspace: Workspace): Promise<boolean>;
  /** Removes what was learned from the `queries` of `principal`, or from all of its queries if omitted. */
  forget(workspace: Workspace, principal: string, queries?: readonly string[]): Promise<void>;
  erase(workspace: string): Promise<void>;
  /** Drops the indexes that this instance holds in memory. */
  clearCache(): void;
}

export interface ServerSearchFields {
  name: string;
  title?: string;
  description?: string;
}
