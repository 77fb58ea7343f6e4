import type * as z from "zod";
import { formatCount } from "./plural.ts";

const NOUN_BY_TYPE: Record<string, string> = {
  string: "a string",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "an object",
  record: "an object",
};

/** Returns the text that follows a field's name, for an issue whose schema has no message of its own. */
export function formatIssueMessage(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "unrecognized_keys":
      return `unknown field ${issue.keys.map((key) => JSON.stringify(key)).join(", ")}`;
    case "invalid_type":
      return issue.input === undefined
        ? `required (${issue.expected})`
        : `must be ${NOUN_BY_TYPE[issue.expected] ?? `of type ${issue.expected}`}`;
    case "too_small":
      if (issue.origin === "string" && issue.minimum === 1) return "must not be empty";
      return formatBound(issue.origin, issue.inclusive === false ? "more than" : "at least", issue.minimum);
    case "too_big":
      return formatBound(issue.origin, issue.inclusive === false ? "less than" : "at most", issue.maximum);
    case "invalid_value":
      return formatOptions(issue.values);
    case "invalid_union":
      return "options" in issue && Array.isArray(issue.options)
        ? formatOptions(issue.options)
        : "is not in any of the accepted forms";
    case "invalid_format":
      return issue.format === "regex" ? `must match ${issue.pattern}` : `must be a valid ${issue.format}`;
    default:
      return undefined;
  }
}

function formatBound(origin: string, relation: string, bound: number | bigint): string {
  if (origin === "string") return `must have ${relation} ${formatCount(Number(bound), "character")}`;
  if (origin === "array") return `must have ${relation} ${formatCount(Number(bound), "entry", "entries")}`;
  return `must be ${relation} ${bound.toLocaleString("en")}`;
}

function formatOptions(options: readonly unknown[]): string {
  return options.length === 1 ? `must be ${options[0]}` : `must be one of ${options.join(", ")}`;
}
