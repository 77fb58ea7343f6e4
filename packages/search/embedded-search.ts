import { LRUCache } from "lru-cache";
import pLimit, { type LimitFunction } from "p-limit";
import type { CachedTable } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Server } from "#core/model/server.ts";
import type { TargetSelection } from "#core/model/target-list.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { SearchRequest, ToolSearch } from "#core/ports/search.ts";
import { loadCatalogs } from "#core/servers/catalog.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { listSelectedRanges } from "#core/servers/target-lists.ts";
import { setWithinBudget } from "#util/cache-size.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { loadFeedbackIndex } from "./feedback-index.ts";
import { addSegment, createInvertedIndex, createRetriever, type InvertedIndex } from "./inverted-index.ts";
import { forgetQueries, learnFromAuditLog } from "./learning.ts";
import { rankTools } from "./ranking.ts";
import type { Retriever } from "./retriever.ts";
import { matchServers } from "./server-matching.ts";
import { analyzeTools, getServerFingerprint } from "./tool-document.ts";

/** An index is compacted when stale segments make its document count exceed the tool count by this factor. */
const COMPACTION_RATIO = 1.5;

const getRetrieverCache = memoizeByIdentity(
  (_: InvertedIndex) => new WeakMap<TargetSelection["masks"], Retriever>(),
);

interface WorkspaceIndex {
  index: InvertedIndex;
  /** How many of its documents are specific to an account. They are not stale, but compaction drops them. */
  accountDocumentCount: number;
  /** A mutex. Indexing and compaction yield to the event loop, so concurrent searches could repeat them. */
  runExclusive: LimitFunction;
}

/** In-memory search. A server is indexed lazily, by the first search that may return its tools. */
export function createEmbeddedSearch({ table }: Pick<Gateway, "table" | "telemetry">): ToolSearch {
  const indexes = new LRUCache<string, WorkspaceIndex>({ maxSize: table.cacheBudgets.searchIndexes });

  async function getRetriever({ workspace, allowedTools }: SearchRequest): Promise<Retriever> {
    const currentIndex = indexes.get(workspace.id)?.index;
    const cachedRetriever = currentIndex && getRetrieverCache(currentIndex).get(allowedTools.masks);
    if (cachedRetriever !== undefined) return cachedRetriever;

    const ranges = listSelectedRanges(allowedTools);
    const index = await ensureIndexed(
      workspace,
      ranges.map(({ server }) => server),
    );
    const retriever = createRetriever(index, ranges);
    getRetrieverCache(index).set(allowedTools.masks, retriever);
    return retriever;
  }

  async function ensureIndexed(workspace: Workspace, servers: Server[]): Promise<InvertedIndex> {
    const entry = indexes.get(workspace.id) ?? {
      index: createInvertedIndex(),
      accountDocumentCount: 0,
      runExclusive: pLimit(1),
    };
    setWithinBudget(indexes, workspace.id, entry, entry.index.bytes);

    return entry.runExclusive(async () => {
      if (needsCompaction(entry, workspace)) {
        entry.index = await compactIndex(entry.index, await loadAllServers(table, workspace));
        entry.accountDocumentCount = 0;
      }
      await indexMissingServers(table, workspace, entry, servers);

      setWithinBudget(indexes, workspace.id, entry, entry.index.bytes);
      return entry.index;
    });
  }

  return {
    rank: async (request) =>
      rankTools(await getRetriever(request), await loadFeedbackIndex(table, request), request),
    matchServers,
    learn: (workspace) => learnFromAuditLog(table, workspace),
    forget: (workspace, principal, queries) => forgetQueries(table, workspace.id, principal, queries),
    erase: async (workspace) => void indexes.delete(workspace),
    index: async () => {},
    clearCache: () => indexes.clear(),
  };
}

function needsCompaction({ index, accountDocumentCount }: WorkspaceIndex, { toolCount }: Workspace): boolean {
  return (
    index.documents.length - accountDocumentCount > COMPACTION_RATIO * toolCount ||
    accountDocumentCount > SIZE_LIMITS.tools
  );
}

async function indexMissingServers(
  table: CachedTable,
  workspace: Workspace,
  entry: WorkspaceIndex,
  servers: Server[],
): Promise<void> {
  const { index } = entry;
  const missingServers = servers.filter((server) => !index.segments.has(getServerFingerprint(server)));
  const catalogs = await loadCatalogs(table, workspace, missingServers);

  for (const server of missingServers) {
    const catalog = catalogs.get(server.name);
    if (catalog === undefined) continue;

    await addSegment(index, getServerFingerprint(server), await analyzeTools(server, catalog));
    if (server.account !== undefined) entry.accountDocumentCount += catalog.tools.size;
  }
}

/** Copies the segments that are still current, without analyzing their tools again. */
async function compactIndex(
  index: InvertedIndex,
  servers: ReadonlyMap<string, Server>,
): Promise<InvertedIndex> {
  const compactedIndex = createInvertedIndex();
  for (const fingerprint of [...servers.values()].map(getServerFingerprint)) {
    const segment = index.segments.get(fingerprint);
    if (segment) await addSegment(compactedIndex, fingerprint, segment.tools);
  }
  return compactedIndex;
}
