import type { Server } from "#core/model/server.ts";
import type { SelectedRange } from "#core/model/target-list.ts";
import { Bitset } from "#util/bitset.ts";
import { mapInTimeSlices } from "#util/time-slicing.ts";
import type { DocumentFrequency, Retriever, SearchCandidate, WeightedTerm } from "./retriever.ts";
import { isSimilarSpelling, MAX_SUFFIX_LENGTH } from "./spelling.ts";
import {
  getServerFingerprint,
  IMPACT_BITS,
  MAX_IMPACT,
  type ToolDocument,
  toAppTerm,
} from "./tool-document.ts";
import { selectTopIndexes } from "./top-k.ts";

/** Heap sizes, measured and rounded up. */
const ESTIMATED_BYTES = { index: 3000, document: 900, posting: 36, term: 200, spelling: 12 };

const NO_POSTINGS: number[] = [];

/** Shared by all searches. This is safe because each uses it synchronously. */
let scoreBuffer = new Float32Array(0);

/** The tools of one server. */
interface Segment {
  /** The index of the segment's first tool in `InvertedIndex.documents`. */
  firstDocumentId: number;
  tools: ToolDocument[];
}

/** Segments are append-only. Each search selects its own, so a workspace's revisions share one index. */
export interface InvertedIndex {
  /** Keyed by server fingerprint. */
  segments: Map<string, Segment>;
  documents: ToolDocument[];
  /** For each document, the `firstDocumentId` of its segment. */
  segmentStarts: number[];
  /** The document id of each of a server's `tools`, or -1 for one without a document. */
  documentIds: WeakMap<Server, number[]>;
  /** Per term, one integer per document: its id in the high bits, and the impact in the low `IMPACT_BITS`. */
  postings: Map<string, number[]>;
  /** Keyed by each result of `getSpellingKeys`. */
  spellings: Map<string, Set<string>>;
  bytes: number;
}

export function createInvertedIndex(): InvertedIndex {
  return {
    segments: new Map(),
    documents: [],
    segmentStarts: [],
    documentIds: new WeakMap(),
    postings: new Map(),
    spellings: new Map(),
    bytes: ESTIMATED_BYTES.index,
  };
}

/** Calls for one `index` must not overlap. Searches may run concurrently. */
export async function addSegment(
  index: InvertedIndex,
  fingerprint: string,
  tools: ToolDocument[],
): Promise<void> {
  const firstDocumentId = index.documents.length;

  await mapInTimeSlices(tools, (document) => {
    const documentId = index.documents.push(document) - 1;
    index.segmentStarts.push(firstDocumentId);
    index.bytes +=
      ESTIMATED_BYTES.document +
      ESTIMATED_BYTES.posting * document.terms.length +
      ESTIMATED_BYTES.spelling * document.spellings.length;

    document.terms.forEach((term, position) => {
      const posting = (documentId << IMPACT_BITS) | (document.impacts[position] ?? 0);
      if (index.postings.get(term)?.push(posting)) return;
      index.postings.set(term, [posting]);
      index.bytes += ESTIMATED_BYTES.term;
    });
  });

  for (const spelling of new Set(tools.flatMap((tool) => tool.spellings))) {
    for (const key of getSpellingKeys(spelling, spelling.length)) {
      index.spellings.getOrInsertComputed(key, () => new Set()).add(spelling);
    }
  }
  index.segments.set(fingerprint, { firstDocumentId, tools });
}

/** The servers of `allowedRanges` must be indexed. Tools that are not selected affect no result or statistic. */
export function createRetriever(index: InvertedIndex, allowedRanges: readonly SelectedRange[]): Retriever {
  const { documents, postings, segmentStarts } = index;
  const { allowedDocuments, size } = selectDocuments(index, allowedRanges);

  function countPostings(term: string): DocumentFrequency | undefined {
    let [toolCount, serverCount, previousSegment] = [0, 0, -1];

    for (const posting of postings.get(term) ?? NO_POSTINGS) {
      const documentId = posting >> IMPACT_BITS;
      if (!allowedDocuments.has(documentId)) continue;

      const segment = segmentStarts[documentId] ?? 0;
      toolCount++;
      if (segment !== previousSegment) serverCount++;
      previousSegment = segment;
    }
    return toolCount > 0 ? { tools: toolCount, servers: serverCount, apps: 0 } : undefined;
  }

  function getTermFrequency(term: string): DocumentFrequency | undefined {
    const frequency = countPostings(term);
    if (frequency) frequency.apps = countPostings(toAppTerm(term))?.servers ?? 0;
    return frequency;
  }

  function findCandidates<Term extends WeightedTerm>(
    terms: readonly Term[],
    limit: number,
  ): SearchCandidate<Term>[] {
    const { length } = allowedDocuments;
    if (scoreBuffer.length < length) scoreBuffer = new Float32Array(2 * length);
    const scores = scoreBuffer.subarray(0, length).fill(0);
    for (const { term, weight } of terms)
      accumulateScores(postings.get(term) ?? NO_POSTINGS, weight, allowedDocuments, scores);

    const documentIds = selectTopIndexes(scores, limit, (documentId) => documents[documentId]?.name ?? "");
    const candidates: SearchCandidate<Term>[] = [];

    // Reuse `scores` to map each document id to its 1-based candidate number.
    scores.fill(0);
    for (const documentId of documentIds) {
      const document = documents[documentId];
      if (document) scores[documentId] = candidates.push({ document, matchedTerms: [] });
    }
    for (const weightedTerm of terms)
      collectMatchedTerms(postings.get(weightedTerm.term) ?? NO_POSTINGS, weightedTerm, scores, candidates);
    return candidates;
  }

  return {
    size,
    getFrequencies: async (terms) => terms.map(getTermFrequency),
    findSpellings: async (words) => words.flatMap((word) => findSimilarSpellings(index, word)),
    findCandidates: async (terms, limit) => findCandidates(terms, limit),
  };
}

function selectDocuments(
  index: InvertedIndex,
  ranges: readonly SelectedRange[],
): { allowedDocuments: Bitset; size: number } {
  const allowedDocuments = new Bitset(index.documents.length);
  let size = 0;

  for (const { server, start, mask } of ranges) {
    const documentIds = index.documentIds.getOrInsertComputed(server, () => findDocumentIds(index, server));
    for (let offset = 0; offset < documentIds.length; offset++) {
      const documentId = documentIds[offset] ?? -1;
      if (documentId === -1 || !mask.has(start + offset)) continue;
      allowedDocuments.add(documentId);
      size++;
    }
  }
  return { allowedDocuments, size };
}

function findDocumentIds({ segments }: InvertedIndex, server: Server): number[] {
  const { tools = [], firstDocumentId = 0 } = segments.get(getServerFingerprint(server)) ?? {};
  const idsByName = new Map(tools.map(({ name }, offset) => [name, firstDocumentId + offset]));
  return server.tools.map(({ name }) => idsByName.get(name) ?? -1);
}

/** Two similar words share their first or their last letter. */
function getSpellingKeys(word: string, length: number): string[] {
  return [`${word[0]}${length}`, `${length}${word.at(-1)}`];
}

function findSimilarSpellings(index: InvertedIndex, word: string): string[] {
  const matches: string[] = [];

  for (let length = word.length - MAX_SUFFIX_LENGTH; length <= word.length + MAX_SUFFIX_LENGTH; length++) {
    for (const key of getSpellingKeys(word, length)) {
      for (const spelling of index.spellings.get(key) ?? []) {
        if (isSimilarSpelling(word, spelling)) matches.push(spelling);
      }
    }
  }
  return matches;
}

function accumulateScores(
  postings: number[],
  weight: number,
  allowedDocuments: Bitset,
  scores: Float32Array,
): void {
  for (const posting of postings) {
    const documentId = posting >> IMPACT_BITS;
    if (allowedDocuments.has(documentId))
      scores[documentId] = (scores[documentId] ?? 0) + weight * (posting & MAX_IMPACT);
  }
}

function collectMatchedTerms(
  postings: number[],
  weightedTerm: WeightedTerm,
  candidateNumbers: Float32Array,
  candidates: SearchCandidate[],
): void {
  for (const posting of postings) {
    const candidateNumber = candidateNumbers[posting >> IMPACT_BITS] ?? 0;
    if (candidateNumber > 0)
      candidates[candidateNumber - 1]?.matchedTerms.push({ weightedTerm, impact: posting & MAX_IMPACT });
  }
}
