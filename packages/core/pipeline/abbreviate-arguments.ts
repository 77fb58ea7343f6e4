import { ExactNumber, type JsonObject, stringifyJson } from "#util/json.ts";

const MAX_STRING_CHARACTERS = 120;
const MAX_TOTAL_CHARACTERS = 300;
const MAX_ITEMS = 20;
const MAX_DEPTH = 3;
const ELLIPSIS = "…";

/**
 * Returns about `MAX_TOTAL_CHARACTERS` of `args`, enough to tell a call from others to the same tool. The shortest
 * values come first, because ids and paths are short and contents are long.
 */
export function abbreviateArguments(args: JsonObject): JsonObject {
  const entries = Object.entries(args)
    .slice(0, MAX_ITEMS)
    .map(([key, value]): [string, unknown] => [abbreviateString(key), abbreviateValue(value, MAX_DEPTH)]);

  let totalLength = 0;
  const omittedEntries = new Set(
    entries
      .map((entry) => ({ entry, length: stringifyJson(entry).length }))
      .sort((left, right) => left.length - right.length)
      .filter(({ length }) => {
        totalLength += length;
        return totalLength > MAX_TOTAL_CHARACTERS;
      })
      .map(({ entry }) => entry),
  );
  return Object.fromEntries(
    entries.map((entry) => (omittedEntries.has(entry) ? [entry[0], ELLIPSIS] : entry)),
  );
}

function abbreviateValue(value: unknown, depth: number): unknown {
  if (typeof value === "string") return abbreviateString(value);
  if (typeof value !== "object" || value === null || value instanceof ExactNumber) return value;
  if (depth === 0) return ELLIPSIS;

  if (Array.isArray(value)) return value.slice(0, MAX_ITEMS).map((item) => abbreviateValue(item, depth - 1));

  const entries = Object.entries(value)
    .slice(0, MAX_ITEMS)
    .map(([key, item]): [string, unknown] => [abbreviateString(key), abbreviateValue(item, depth - 1)]);
  return Object.fromEntries(entries);
}

/** Keeps both ends, because paths and URLs often differ only in their last part. */
function abbreviateString(text: string): string {
  if (text.length <= MAX_STRING_CHARACTERS) return text;
  const halfLength = MAX_STRING_CHARACTERS / 2;
  return `${text.slice(0, halfLength)}${ELLIPSIS}${text.slice(-halfLength)}`.toWellFormed();
}
