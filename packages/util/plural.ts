/** `formatCount(1, "tool")` returns "1 tool", and `formatCount(1200, "tool")` returns "1,200 tools". */
export function formatCount(count: number, singular: string, plural = `${singular}s`): string {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

/** Lists `names`, which are the first of `totalCount`: "ada, bob and 3 others". */
export function formatNames(names: readonly string[], totalCount: number): string {
  const omittedCount = totalCount - names.length;
  return names.join(", ") + (omittedCount > 0 ? ` and ${formatCount(omittedCount, "other")}` : "");
}
