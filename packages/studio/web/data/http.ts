import { isObject, type JsonObject, parseJson, stringifyJson } from "#util/json.ts";

export type QueryParams = Record<string, string | number | undefined>;

export interface HttpRequestOptions {
  query?: QueryParams;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** A non-2xx response, with its problem details. `status` is 0 for a network error. */
export class ApiError extends Error {
  readonly status: number;
  readonly problem: JsonObject;

  constructor(status: number, message: string, problem: JsonObject = {}) {
    super(message);
    this.status = status;
    this.problem = problem;
  }
}

/** Whether `error` is the gateway's own response. Any other error leaves the request's outcome unknown. */
export function hasProblemDetails(error: unknown): error is ApiError {
  return error instanceof ApiError && "detail" in error.problem;
}

/** Sends a request with the `HttpOnly` session cookie. Throws `ApiError` unless the status is 2xx. */
export async function sendHttpRequest(
  method: string,
  path: string,
  options: HttpRequestOptions = {},
): Promise<Response> {
  const { query, body, headers, signal } = options;
  const response = await fetch(appendQuery(path, query), {
    method,
    signal,
    headers: { ...headers, ...(body !== undefined && { "Content-Type": "application/json" }) },
    body: body === undefined ? undefined : stringifyJson(body),
  }).catch(() => {
    throw new ApiError(0, "The gateway did not respond. Check your connection, then try again.");
  });
  if (response.ok) return response;

  const problem: unknown = await response.json().catch(() => undefined);
  if (isObject(problem) && typeof problem.detail === "string") {
    throw new ApiError(response.status, problem.detail, problem);
  }
  throw new ApiError(response.status, `The gateway responded with HTTP ${response.status}. Try again.`);
}

export async function readJsonBody<Body>(response: Response): Promise<Body> {
  const text = await response.text();
  // No depth limit: a response wraps upstream JSON, which may itself be at the maximum depth.
  return parseJson(text || "null", Number.POSITIVE_INFINITY);
}

export function appendQuery(path: string, query: QueryParams = {}): string {
  const definedParams = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(definedParams.map(([name, value]) => [name, String(value)]));
  return definedParams.length === 0 ? path : `${path}?${search}`;
}

/** A template tag that percent-encodes each interpolated value, so that it stays within one path segment. */
export function encodePath(literals: TemplateStringsArray, ...segments: string[]): string {
  return String.raw(literals, ...segments.map(encodeURIComponent));
}

export function getSignInUrl(next: string): string {
  return appendQuery("/sign-in", { next });
}
