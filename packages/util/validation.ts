import type * as z from "zod";
import { RequestError } from "./errors.ts";
import { formatIssueMessage } from "./issue-messages.ts";

const MAX_REPORTED_ISSUES = 5;
const MAX_ISSUE_CHARACTERS = 400;

/** `keys` lists the unknown fields of an `unrecognized_keys` issue. */
export type ValidationIssue = Pick<z.core.$ZodIssue, "path" | "message"> & { keys?: string[] };

/** Parses `input`, or throws a `RequestError` that names each invalid field and never includes a value. */
export function parseInput<Value>(schema: z.ZodType<Value>, input: unknown, inputName = "The body"): Value {
  const result = validateInput(schema, input);
  if ("value" in result) return result.value;

  const issues = result.issues.slice(0, MAX_REPORTED_ISSUES).map(({ path, message }) => ({
    field: path.join(".").slice(0, MAX_ISSUE_CHARACTERS),
    detail: message.slice(0, MAX_ISSUE_CHARACTERS),
  }));
  const messages = issues.map(({ field, detail }) =>
    `${field || inputName}: ${detail}`.slice(0, MAX_ISSUE_CHARACTERS),
  );
  throw new RequestError(
    "invalid",
    `${messages.join("; ")}.`,
    issues.filter(({ field }) => field !== ""),
  );
}

export function validateInput<Value>(
  schema: z.ZodType<Value>,
  input: unknown,
): { value: Value } | { issues: ValidationIssue[] } {
  const result = schema.safeParse(input, { error: formatIssueMessage });
  return result.success ? { value: result.data } : { issues: result.error.issues.flatMap(flattenIssue) };
}

/** Zod nests the cause of a record key or union issue. A union's is in the option whose type matches. */
function flattenIssue(issue: z.core.$ZodIssue): ValidationIssue[] {
  const matchesType = (issues: z.core.$ZodIssue[]): boolean =>
    !issues.some(({ code, path }) => code === "invalid_type" && path.length === 0);
  const nestedIssues =
    issue.code === "invalid_key"
      ? issue.issues
      : issue.code === "invalid_union"
        ? issue.errors.find(matchesType)
        : undefined;
  return (
    nestedIssues
      ?.flatMap(flattenIssue)
      .map((nestedIssue) => ({ ...nestedIssue, path: [...issue.path, ...nestedIssue.path] })) ?? [issue]
  );
}
