import { ApiError } from "#studio/web/data/http.ts";
import { humanizeCode } from "#studio/web/format.ts";
import type { FieldIssue } from "#util/errors.ts";

/** Labels for the API fields that messages mention outside their own form. */
const GLOBAL_LABELS = new Map([
  ["privateHosts", "Private hosts"],
  ["allowCommands", '"Let its admins add commands"'],
  ["baseUrl", "Base URL"],
  ["openapi.baseUrl", "Base URL"],
]);

/** A camel-case name with an optional dotted prefix, unless it is quoted or part of a path or URL. */
const FIELD_NAME_PATTERN = /(?<![^\s(])(?:[a-z]+\.)?[a-z]+[A-Z]\w*/g;

/** Invalid input that Studio itself detects. `field` is a field's `name`, and `detail` follows its label. */
export class FieldError extends Error {
  readonly issue: FieldIssue;

  constructor(field: string, detail: string) {
    super(formatUnassignedIssue({ field, detail }));
    this.issue = { field, detail };
  }
}

/** A field of the form that was submitted. */
export interface FieldDescriptor {
  name: string;
  label: string;
  /** The dotted paths in the request that its value determines. */
  paths: readonly string[];
  /** The entries of a list field, so that an error can quote the entry at an index. */
  entries?: readonly string[];
  invalidMessage?: string;
}

export interface FieldMessages {
  byFieldName: ReadonlyMap<string, string>;
  /** The messages of the issues that belong to none of the fields. */
  unassigned: string[];
}

export function getFieldIssues(error: unknown): FieldIssue[] {
  if (error instanceof FieldError) return [error.issue];
  return error instanceof ApiError && Array.isArray(error.problem.errors) ? error.problem.errors : [];
}

/** Assigns each issue to its field, and words it with that field's label. A field gets its first issue. */
export function assignIssues(
  issues: readonly FieldIssue[],
  fields: readonly FieldDescriptor[],
): FieldMessages {
  const labels = new Map([...GLOBAL_LABELS, ...fields.map(({ name, label }) => [name, label] as const)]);
  const byFieldName = new Map<string, string>();
  const unassigned: string[] = [];

  for (const issue of issues) {
    const match = findField(issue.field, fields);
    if (match === undefined) unassigned.push(formatUnassignedIssue(issue));
    else if (!byFieldName.has(match.field.name)) {
      const { field, subpath } = match;
      const subject = subpath === "" ? field.label : `${field.label} (${describeSubpath(field, subpath)})`;
      byFieldName.set(
        field.name,
        `${subject}: ${formatDetail(field.invalidMessage ?? issue.detail, labels)}`,
      );
    }
  }
  return { byFieldName, unassigned };
}

/** Derives a label from the path: `quota.windowSeconds` becomes `Window seconds`. */
export function formatUnassignedIssue({ field, detail }: FieldIssue): string {
  const name = field.split(".").findLast((segment) => !/^\d+$/.test(segment)) ?? field;
  const label = humanizeCode(name.replace(/(?<=[a-z])[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
  return `${label}: ${formatDetail(detail, GLOBAL_LABELS)}`;
}

/**
 * A field's path may be nested in `path`, as `clientId` is in `auth.clientId`. The outermost match wins, because
 * deeper segments can be the user's own keys, and then the longest.
 */
function findField(
  path: string,
  fields: readonly FieldDescriptor[],
): { field: FieldDescriptor; subpath: string } | undefined {
  return fields
    .flatMap((field) =>
      field.paths.map((fieldPath) => {
        const offset = `.${path}.`.indexOf(`.${fieldPath}.`);
        return { field, offset, subpath: path.slice(offset + fieldPath.length + 1) };
      }),
    )
    .filter(({ offset }) => offset >= 0)
    .sort((left, right) => left.offset - right.offset || left.subpath.length - right.subpath.length)[0];
}

/** Names the part of a field's value at `subpath`: a list's entry, a line, or a key such as a header's name. */
function describeSubpath({ entries }: FieldDescriptor, subpath: string): string {
  if (/^\d+$/.test(subpath)) return entries?.[Number(subpath)] ?? `entry ${Number(subpath) + 1}`;
  return subpath.replace(/^\w+\.(\d+)(?:\.|$)/, (_, index) => `entry ${Number(index) + 1} `).trim();
}

/** Replaces the API's field names in `message` with their labels. */
export function replaceFieldNames(
  message: string,
  labels: ReadonlyMap<string, string> = GLOBAL_LABELS,
): string {
  return message.replace(FIELD_NAME_PATTERN, (name) => labels.get(name) ?? name);
}

/** Continues the sentence after the label. */
function formatDetail(detail: string, labels: ReadonlyMap<string, string>): string {
  const clause = detail.replace(/^[A-Z](?=[a-z ])/, (letter) => letter.toLowerCase());
  return replaceFieldNames(clause, labels).replace(/\.?$/, ".");
}
