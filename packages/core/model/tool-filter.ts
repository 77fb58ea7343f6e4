/** The CEL conditions that restrict a policy by whether a tool is read-only. */
const FILTER_CONDITIONS = { read: "tool.readOnly", write: "!tool.readOnly" } as const;

type ToolFilter = keyof typeof FILTER_CONDITIONS;

/** Returns the `when` of a policy that applies where both `filter` and `condition` hold. */
export function joinToolFilter(
  filter: ToolFilter | undefined,
  condition: string | undefined,
): string | undefined {
  if (filter === undefined) return condition;
  return FILTER_CONDITIONS[filter] + (condition === undefined ? "" : ` && (${condition})`);
}

/** The inverse of `joinToolFilter`. Any other `when` is returned whole, as `condition`. */
export function splitToolFilter(when: string | undefined): { filter?: ToolFilter; condition?: string } {
  const match = /^(!?)tool\.readOnly(?: && \((.+)\))?$/s.exec(when ?? "");
  if (match === null || closesOuterParenthesis(match[2] ?? "")) return { condition: when };
  return { filter: match[1] ? "write" : "read", condition: match[2] };
}

/** True for `a) || (b`, whose surrounding parentheses are not one pair. */
function closesOuterParenthesis(text: string): boolean {
  let depth = 0;
  for (const [token] of text.matchAll(/"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[()]/gs)) {
    if (token === "(") depth++;
    if (token === ")" && --depth < 0) return true;
  }
  return false;
}
