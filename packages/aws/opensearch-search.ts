import type { Gateway } from "#core/gateway.ts";
import type { SearchRequest, SearchResult, ToolSearch } from "#core/ports/search.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { createEmbeddedSearch } from "#search/embedded-search.ts";
import { loadFeedbackIndex } from "#search/feedback-index.ts";
import { rankTools } from "#search/ranking.ts";
import { SECOND } from "#util/size-limits.ts";
import { connectToOpenSearch, OpenSearchError, type OpenSearchTransport } from "./opensearch-client.ts";
import { deleteWorkspaceDocuments, type IndexingContext, reconcileIndex } from "./opensearch-indexing.ts";
import { buildOpenSearchScope, createOpenSearchRetriever } from "./opensearch-retriever.ts";
import type { OpenSearchConnection } from "./opensearch-sdk.ts";

interface OpenSearchOptions extends Pick<Gateway, "table" | "telemetry">, OpenSearchConnection {
  /** The alias of the single index that contains every workspace's tools. */
  index?: string;
  /** Total timeout for all the requests of one search. */
  timeoutMs?: number;
}

/** After a timeout, searches skip OpenSearch for this long. */
const BACKOFF_MS = 5 * SECOND;

/** Searches OpenSearch. Without a complete response, uses the embedded index, which ranks identically. */
export function createOpenSearch(options: OpenSearchOptions): ToolSearch {
  const { table, telemetry, index = "toolgate-tools", timeoutMs = 500 } = options;
  const embeddedSearch = createEmbeddedSearch(options);
  let transportPromise: Promise<OpenSearchTransport> | undefined;
  let backoffUntil = 0;

  /** Loads the client lazily, since most requests to the gateway do not need it. */
  async function getIndexingContext(): Promise<IndexingContext> {
    transportPromise ??= connectToOpenSearch(options);
    return { table, send: await transportPromise, index, serverless: options.signing?.service === "aoss" };
  }

  async function rankWithOpenSearch(request: SearchRequest): Promise<SearchResult | undefined> {
    // Not cached: it can be 100 KB per caller, and building it costs less than sending it.
    const scope = buildOpenSearchScope(request);
    if (scope.size === 0) return { hits: [], unmatchedWords: [] };
    const feedback = await loadFeedbackIndex(table, request);

    try {
      const { send } = await getIndexingContext();
      const retriever = createOpenSearchRetriever(send, index, scope, AbortSignal.timeout(timeoutMs));
      return await rankTools(retriever, feedback, request);
    } catch (error) {
      const cause = error instanceof OpenSearchError ? error.type : "fault";
      if (cause === "fault") reportUnexpectedError(telemetry, "Searching OpenSearch failed.", error);
      if (cause === "timeout") backoffUntil = Date.now() + BACKOFF_MS;
      telemetry.log("warn", "A search fell back to the embedded index.", {
        workspace: request.workspace.id,
        cause,
      });
      return undefined;
    }
  }

  return {
    ...embeddedSearch,

    async rank(request) {
      // OpenSearch holds one version of each tool, which may be another account's.
      const [, ...accountMasks] = request.allowedTools.masks;
      if (accountMasks.some((mask) => mask.findNext(0) !== -1)) return embeddedSearch.rank(request);

      const result = Date.now() < backoffUntil ? undefined : await rankWithOpenSearch(request);
      if (result !== undefined) return result;

      telemetry.count("SearchFallbacks");
      return embeddedSearch.rank(request);
    },

    async index(workspace, servers) {
      await reconcileIndex(await getIndexingContext(), workspace.id, servers);
    },

    async erase(workspace) {
      await embeddedSearch.erase(workspace);
      await deleteWorkspaceDocuments(await getIndexingContext(), workspace);
    },
  };
}
