import * as z from "zod";
import type { SearchRequest } from "#core/ports/search.ts";
import { listSelectedRanges } from "#core/servers/target-lists.ts";
import type { Retriever, SearchCandidate, WeightedTerm } from "#search/retriever.ts";
import { createSimilarSpellingPattern } from "#search/spelling.ts";
import { getServerFingerprint, type ToolDocument, toAppTerm } from "#search/tool-document.ts";
import { OpenSearchError, type OpenSearchTransport } from "./opensearch-client.ts";
import { BIT_FIELDS } from "./opensearch-documents.ts";

const MAX_SPELLINGS_PER_WORD = 100;

/** `filter` matches the tools that a search may return, and `size` is their count in an up-to-date index. */
interface OpenSearchScope {
  filter: object;
  size: number;
}

const searchResponseSchema = z.object({
  timed_out: z.literal(false),
  _shards: z.object({ failed: z.literal(0) }),
  hits: z.object({
    total: z.object({ value: z.number() }),
    hits: z.array(z.object({ _score: z.number().nullable(), _source: z.object({ document: z.string() }) })),
  }),
});
type SearchResponse = z.infer<typeof searchResponseSchema>;

const termCountsResponseSchema = searchResponseSchema.extend({
  aggregations: z.object({
    terms: z.object({
      buckets: z.array(z.object({ doc_count: z.number(), servers: z.object({ value: z.number() }) })),
    }),
  }),
});

const spellingsResponseSchema = searchResponseSchema.extend({
  aggregations: z.record(
    z.string(),
    z.object({ near: z.object({ buckets: z.array(z.object({ key: z.string() })) }) }),
  ),
});

/** Filters each server by its fingerprint (`stamp`), so documents of an earlier version never match. */
export function buildOpenSearchScope({ workspace, allowedTools }: SearchRequest): OpenSearchScope {
  const serverVersions: string[] = [];
  const denylistVersions: string[] = [];
  const allowedToolNames: string[] = [];
  const deniedToolNames: string[] = [];
  let size = 0;

  for (const { server, start, mask } of listSelectedRanges(allowedTools)) {
    const allowedCount = server.tools.reduce(
      (count, _, offset) => count + Number(mask.has(start + offset)),
      0,
    );
    const fingerprint = getServerFingerprint(server);
    size += allowedCount;
    serverVersions.push(fingerprint);

    // List the allowed tools or the denied tools, whichever are fewer.
    const listsAllowed = 2 * allowedCount < server.tools.length;
    if (!listsAllowed) denylistVersions.push(fingerprint);
    server.tools.forEach(({ name }, offset) => {
      if (mask.has(start + offset) === listsAllowed)
        (listsAllowed ? allowedToolNames : deniedToolNames).push(name);
    });
  }

  const filter = {
    bool: {
      filter: [{ term: { workspace: workspace.id } }, { terms: { stamp: serverVersions } }],
      should: [{ terms: { stamp: denylistVersions } }, { terms: { name: allowedToolNames } }],
      minimum_should_match: 1,
      must_not: { terms: { name: deniedToolNames } },
    },
  };
  return { filter, size };
}

/** Each request of the retriever fails unless the index contains every tool in the scope. */
export function createOpenSearchRetriever(
  send: OpenSearchTransport,
  index: string,
  { filter, size }: OpenSearchScope,
  signal: AbortSignal,
): Retriever {
  async function sendSearch<Body extends SearchResponse>(
    responseSchema: z.ZodType<Body>,
    bodyOverrides: object,
  ): Promise<Body> {
    const body = { query: { bool: { filter } }, size: 0, track_total_hits: true, ...bodyOverrides };
    const response = await send({ method: "POST", path: `/${index}/_search`, body, responseSchema, signal });
    if (response.hits.total.value !== size) throw new OpenSearchError("stale_index");
    return response;
  }

  return {
    size,

    async getFrequencies(terms) {
      const queryTerms = [...new Set(terms)].flatMap((term) => [term, toAppTerm(term)]);
      const filters = { filters: queryTerms.map((term) => ({ term: { terms: term } })) };
      const aggs = { terms: { filters, aggs: { servers: { cardinality: { field: "stamp" } } } } };
      const { buckets } = (await sendSearch(termCountsResponseSchema, { aggs })).aggregations.terms;
      const bucketsByTerm = new Map(queryTerms.map((term, index) => [term, buckets[index]]));

      return terms.map((term) => {
        const bucket = bucketsByTerm.get(term);
        const appCount = bucketsByTerm.get(toAppTerm(term))?.servers.value ?? 0;
        return bucket?.doc_count
          ? { tools: bucket.doc_count, servers: bucket.servers.value, apps: appCount }
          : undefined;
      });
    },

    async findSpellings(words) {
      const aggs = words.map(createSimilarSpellingPattern).map((pattern, index) => {
        // "map" reads the matching tools' own terms, instead of global ordinals that span all workspaces.
        const terms = {
          field: "spellings",
          include: pattern,
          size: MAX_SPELLINGS_PER_WORD,
          execution_hint: "map",
        };
        return [`word${index}`, { filter: { regexp: { spellings: pattern } }, aggs: { near: { terms } } }];
      });
      const { aggregations } = await sendSearch(spellingsResponseSchema, { aggs: Object.fromEntries(aggs) });
      return Object.values(aggregations).flatMap(({ near }) => near.buckets.map(({ key }) => key));
    },

    async findCandidates(terms, limit) {
      const fields = BIT_FIELDS.map(({ field, value }) => `${field}^${value}`);
      const should = terms.map(({ term: query, weight: boost }) => ({
        multi_match: { query, boost, fields, type: "most_fields" },
      }));

      const { hits } = await sendSearch(searchResponseSchema, {
        query: { bool: { filter, should } },
        size: limit,
        sort: ["_score", "name"],
        _source: ["document"],
      });
      return hits.hits
        .filter((hit) => hit._score)
        .map((hit) => toCandidate(JSON.parse(hit._source.document), terms));
    },
  };
}

function toCandidate<Term extends WeightedTerm>(
  document: ToolDocument,
  terms: readonly Term[],
): SearchCandidate<Term> {
  const matchedTerms = terms.flatMap((weightedTerm) => {
    const impact = document.impacts[document.terms.indexOf(weightedTerm.term)];
    return impact === undefined ? [] : [{ weightedTerm, impact }];
  });
  return { document, matchedTerms };
}
