import { STATUS_CODES } from "node:http";
import { ToolCallError } from "#core/errors.ts";
import { reportAuthenticationFailure, reportUnexpectedError, type Telemetry } from "#core/ports/telemetry.ts";
import { StoreError } from "#storage/errors.ts";
import { RequestError, type RequestErrorKind } from "#util/errors.ts";
import type { JsonObject } from "#util/json.ts";

const HTTP_STATUS_BY_KIND: Record<RequestErrorKind, number> = {
  invalid: 400,
  unauthenticated: 401,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  stale: 412,
  too_large: 413,
};

/** Returns an RFC 9457 problem details response. */
export function createProblemResponse(status: number, detail: string, extensions: JsonObject = {}): Response {
  const headers = new Headers({ "Content-Type": "application/problem+json", "Cache-Control": "no-store" });
  if (status === 401) headers.set("WWW-Authenticate", "Bearer");

  const body = { type: "about:blank", title: STATUS_CODES[status], status, detail, ...extensions };
  return new Response(JSON.stringify(body), { status, headers });
}

export function toProblemResponse(telemetry: Telemetry, error: unknown): Response {
  if (error instanceof RequestError) {
    if (error.kind === "unauthenticated") reportAuthenticationFailure(telemetry, "admin", error.message);
    return createProblemResponse(
      HTTP_STATUS_BY_KIND[error.kind],
      error.message,
      error.issues.length > 0 ? { errors: error.issues } : {},
    );
  }
  if (error instanceof ToolCallError) {
    const status = error.code === "rate_limited" ? 429 : error.code === "unavailable" ? 503 : 422;
    return createProblemResponse(status, error.message, { code: error.code, ...error.details });
  }

  reportUnexpectedError(telemetry, "A request failed.", error);
  return error instanceof StoreError
    ? createProblemResponse(
        503,
        "The gateway's store did not respond. If this was a write, read the resource before you retry.",
      )
    : createProblemResponse(500, "Internal error. See the gateway's log for the cause.");
}
