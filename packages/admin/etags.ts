import { createFieldError, RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { isObject, toCanonicalJson } from "#util/json.ts";
import type { RouteContext } from "./route.ts";

type PreconditionContext = Pick<RouteContext, "request" | "params" | "audit">;

export function setEtagHeader({ headers }: Pick<RouteContext, "headers">, storedValue: unknown): void {
  headers.set("ETag", computeEtag(storedValue));
}

/** Enforces `If-Match` and `If-None-Match: *`. Call it in the conditional write of `storedValue`. */
export function assertPreconditions(context: PreconditionContext, storedValue: unknown): void {
  const { request } = context;
  if (storedValue !== undefined && request.headers.get("If-None-Match") === "*") {
    throw createAlreadyExistsError(context);
  }

  // A proxy that compresses a response marks its ETag as weak.
  const tags = request.headers
    .get("If-Match")
    ?.split(",")
    .map((tag) => tag.trim().replace(/^W\//, ""));
  if (
    tags !== undefined &&
    (storedValue === undefined || !(tags.includes("*") || tags.includes(computeEtag(storedValue))))
  ) {
    throw new RequestError(
      "stale",
      "If-Match: the resource has changed since you read it. Read it again, then retry.",
    );
  }
}

/** Names the resource by the noun of the route's action, such as `audit-sink.put`, and by its path parameter. */
function createAlreadyExistsError({ params, audit }: PreconditionContext): RequestError {
  const [parameter] = isObject(params) ? Object.entries(params) : [];
  if (parameter === undefined)
    return new RequestError("stale", "If-None-Match: the resource already exists.");

  const [field, name] = parameter;
  const noun = audit.action.replace(/\..*/, "").replaceAll("-", " ");
  return createFieldError("stale", field, `The ${noun} "${name}" already exists.`);
}

function computeEtag(storedValue: unknown): string {
  return `"${sha256(toCanonicalJson(storedValue)).slice(0, 32)}"`;
}
