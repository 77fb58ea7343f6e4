export type RequestErrorKind =
  "invalid" | "unauthenticated" | "forbidden" | "not_found" | "conflict" | "stale" | "too_large";

/** What is wrong with one field of a request. `field` is a dotted path, such as `auth.headers.X-Key`. */
export interface FieldIssue {
  field: string;
  detail: string;
}

const FIELD_MESSAGE_PATTERN = /^([a-z]\w*(?:\.[^\s,]+)?(?:, [a-z]\w*(?:\.[^\s,]+)?)*): (.+)$/;

/**
 * A client error in an HTTP or CLI request. No state has changed. A `message` about particular fields has the form
 * `field: detail` or `field, field: detail`, from which `issues` defaults.
 */
export class RequestError extends Error {
  readonly kind: RequestErrorKind;
  readonly issues: readonly FieldIssue[];

  constructor(kind: RequestErrorKind, message: string, issues = parseFieldIssues(message)) {
    super(message);
    this.kind = kind;
    this.issues = issues;
  }
}

/** For a `message` that is a whole sentence about `field`, such as `Server "crm" already exists.` */
export function createFieldError(kind: RequestErrorKind, field: string, message: string): RequestError {
  return new RequestError(kind, message, [{ field, detail: message }]);
}

function parseFieldIssues(message: string): FieldIssue[] {
  const [, fields, detail = ""] = FIELD_MESSAGE_PATTERN.exec(message) ?? [];
  return fields?.split(", ").map((field) => ({ field, detail })) ?? [];
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
