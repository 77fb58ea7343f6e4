import { readChangeFeed } from "#audit/records/change-feed.ts";
import { findSessions } from "#audit/records/session-items.ts";
import type { CachedTable } from "#core/caches.ts";
import type { TermAssociation } from "#core/model/search-feedback.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { getServerName } from "#core/servers/names.ts";
import { redactSearchFeedback, updateSearchFeedback } from "#core/servers/search-feedback.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { defineItemKind } from "#storage/items.ts";
import { sha256 } from "#util/ids.ts";
import {
  extractVotes,
  type FeedbackVote,
  getLearnableWords,
  hashPrincipal,
  type RecentSearch,
} from "./feedback-votes.ts";
import { stemWord } from "./tokenizer.ts";
import { FEEDBACK_WEIGHTS } from "./weights.ts";

/** The stored position in the audit log's change feed, and the searches that a call may still follow. */
interface LearningCheckpoint {
  cursor: number;
  recent: RecentSearch[];
}

const checkpointItems = defineItemKind<LearningCheckpoint>("state", "learning");

const MAX_RECORDS_PER_RUN = 50_000;
const MAX_RECENT_SEARCH_BYTES = 300_000;

const LIMITS = {
  principalsPerAssociation: 12,
  associations: 100_000,
  associationsPerTool: 500,
  /** Counts only unconfirmed associations, so that one principal cannot evict those of others. */
  associationsPerPrincipal: 25_000,
  associationsPerPrincipalAndTool: 150,
};

const EMPTY_ASSOCIATION: Omit<TermAssociation, "tool" | "word"> = {
  principals: [],
  phrasings: [],
  expected: true,
};

/** Returns false if records remain. Applying a vote is idempotent, so this may be repeated or run concurrently. */
export async function learnFromAuditLog(table: CachedTable, workspace: Workspace): Promise<boolean> {
  const key = checkpointItems.getKey(workspace.id, "progress");
  const [checkpointItem] = await table.get([key]);
  const checkpoint = checkpointItems.parse(checkpointItem) ?? { cursor: 0, recent: [] };
  // The cursor advances while learning is disabled, so that records from that period are never learned.
  const kinds = workspace.rules.learnFromUse ? (["search", "call"] as const) : [];

  let { cursor, recent: recentSearches } = checkpoint;
  let recordCount = 0;
  const votes: FeedbackVote[] = [];

  for await (const batch of readChangeFeed(table, workspace.id, cursor, kinds)) {
    const batchResult = extractVotes(batch.records, recentSearches);
    votes.push(...batchResult.votes);
    recentSearches = batchResult.recent;
    cursor = batch.cursor;

    recordCount += batch.records.length;
    if (recordCount >= MAX_RECORDS_PER_RUN) break;
  }

  // A redaction rewrites the checkpoint. Votes from queries that were read before it must be discarded.
  const isStale = async (): Promise<boolean> =>
    (await table.get([key]))[0]?.revision !== checkpointItem?.revision;
  if (votes.length > 0) await saveVotes(table, workspace.id, votes, isStale);
  if (cursor === checkpoint.cursor) return true;

  // Conditional, so that the searches that a concurrent redaction removed are not written back.
  const nextCheckpoint = { cursor, recent: keepNewestSearches(recentSearches) };
  await table.put(checkpointItems.createItem(key, nextCheckpoint), checkpointItem ?? "absent");
  return recordCount < MAX_RECORDS_PER_RUN;
}

/** Removes the votes of `principal` for the words of `queries`, or for all words if it is omitted. */
export async function forgetQueries(
  table: CachedTable,
  workspaceId: string,
  principal: string,
  queries?: readonly string[],
): Promise<void> {
  const stems = queries && new Set(queries.flatMap(getLearnableWords).map(stemWord));
  const isRedacted = (word: string): boolean => stems?.has(stemWord(word)) ?? true;
  const principalHash = hashPrincipal(principal);

  const key = checkpointItems.getKey(workspaceId, "progress");
  await checkpointItems.update(table, key, async ({ cursor, recent } = { cursor: 0, recent: [] }) => {
    const sessions = await findSessions(table, workspaceId, [
      ...new Set(recent.map(({ session }) => session)),
    ]);
    const otherSessionIds = new Set(
      sessions.filter((session) => session.principal !== principal).map(({ id }) => id),
    );
    return {
      cursor,
      recent: recent.filter(({ session, words }) => otherSessionIds.has(session) || !words.some(isRedacted)),
    };
  });

  await redactSearchFeedback(table, workspaceId, (associations) =>
    associations.flatMap((association) => {
      if (!association.principals.includes(principalHash) || !isRedacted(association.word))
        return association;
      const principals = association.principals.filter((hash) => hash !== principalHash);
      return principals.length === 0 ? [] : { ...association, principals };
    }),
  );
}

function saveVotes(
  table: CachedTable,
  workspaceId: string,
  votes: FeedbackVote[],
  isStale: () => Promise<boolean>,
): Promise<void> {
  return updateSearchFeedback(table, workspaceId, async (feedback, workspace) => {
    if (await isStale()) return undefined;

    const { since = "" } = feedback;
    const { associations, hasChanged } = applyVotes(
      feedback.lessons,
      votes.filter(({ time }) => time >= since),
    );
    // Updating the workspace manifest makes every instance reload, and most votes change nothing.
    if (!hasChanged) return undefined;

    const servers = await loadAllServers(table, workspace);
    return {
      ...feedback,
      lessons: applyLimits(associations.filter(({ tool }) => servers.has(getServerName(tool)))),
    };
  });
}

function applyVotes(
  associations: TermAssociation[],
  votes: FeedbackVote[],
): { associations: TermAssociation[]; hasChanged: boolean } {
  const getAssociationKey = (tool: string, word: string): string => `${tool} ${stemWord(word)}`;
  const associationsByKey = new Map(
    associations
      .toReversed()
      .map((association) => [getAssociationKey(association.tool, association.word), association]),
  );
  let hasChanged = false;

  for (const { tool, words, principal, expected } of votes) {
    const queryHash = sha256(words.map(stemWord).sort().join(" ")).slice(0, 4);

    for (const word of words) {
      const key = getAssociationKey(tool, word);
      const previous = associationsByKey.get(key) ?? EMPTY_ASSOCIATION;
      const principals = [...new Set([...previous.principals, principal])].slice(
        0,
        LIMITS.principalsPerAssociation,
      );
      const queryHashes = [...new Set([...previous.phrasings, queryHash])].slice(
        0,
        FEEDBACK_WEIGHTS.maxDistinctQueries,
      );
      const association = {
        tool,
        word,
        principals,
        phrasings: queryHashes,
        expected: expected ? previous.expected : undefined,
      };

      hasChanged ||=
        principals.length > previous.principals.length ||
        queryHashes.length > previous.phrasings.length ||
        association.expected !== previous.expected;
      associationsByKey.delete(key);
      associationsByKey.set(key, association);
    }
  }
  return { associations: [...associationsByKey.values()].reverse(), hasChanged };
}

/** Keeps associations confirmed by several principals first, then the newest. */
function applyLimits(associations: TermAssociation[]): TermAssociation[] {
  const counts = new Map<string, number>();
  function consumeQuota(group: string, limit: number): boolean {
    const count = (counts.get(group) ?? 0) + 1;
    counts.set(group, count);
    return count <= limit;
  }

  const confirmedAssociations = associations.filter(({ principals }) => principals.length > 1);
  const unconfirmedAssociations = associations.filter(
    ({ tool, principals }) =>
      principals.length === 1 &&
      consumeQuota(`${principals} ${tool}`, LIMITS.associationsPerPrincipalAndTool) &&
      consumeQuota(`${principals}`, LIMITS.associationsPerPrincipal),
  );
  return [...confirmedAssociations, ...unconfirmedAssociations]
    .filter(({ tool }) => consumeQuota(tool, LIMITS.associationsPerTool))
    .slice(0, LIMITS.associations);
}

/** Returns the newest searches that fit in one store item, sorted oldest first. */
function keepNewestSearches(searches: RecentSearch[]): RecentSearch[] {
  const sortedSearches = searches.toSorted((left, right) => Date.parse(left.time) - Date.parse(right.time));
  let bytes = 0;
  const lastDroppedIndex = sortedSearches.findLastIndex((search) => {
    bytes += Buffer.byteLength(JSON.stringify(search));
    return bytes > MAX_RECENT_SEARCH_BYTES;
  });
  return sortedSearches.slice(lastDroppedIndex + 1);
}
