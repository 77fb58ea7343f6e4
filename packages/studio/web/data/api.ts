import { assertSameUser, workspace } from "./current-user.ts";
import {
  type HttpRequestOptions,
  hasProblemDetails,
  type QueryParams,
  readJsonBody,
  sendHttpRequest,
} from "./http.ts";
import { invalidateQueries } from "./queries.ts";

export interface ApiPage<Item> {
  items: Item[];
  nextCursor?: string;
}

/** A resource and its ETag (`version`), which `save` sends for optimistic concurrency control. */
export interface Versioned<Value> {
  value: Value;
  version: string;
}

export const WORKSPACE_PATH = `/api/v1/workspaces/${workspace}`;

export const api = createApiClient(WORKSPACE_PATH);
export const deploymentApi = createApiClient("/api/v1");

const UNKNOWN_OUTCOME_MESSAGE =
  "The gateway's response did not arrive, so this may have taken effect. Check before you try again.";

/** These statuses mean that the displayed data is stale: the resource is gone, or in another state. */
const STALE_DATA_STATUSES = [404, 409];

function createApiClient(basePath: string) {
  async function sendRequest<Result>(
    method: string,
    path: string,
    options: HttpRequestOptions = {},
  ): Promise<Versioned<Result>> {
    const response = await sendHttpRequest(method, basePath + path, options);
    return { value: await readJsonBody(response), version: response.headers.get("ETag") ?? "*" };
  }

  async function sendJsonRequest<Result>(
    method: string,
    path: string,
    options: HttpRequestOptions,
  ): Promise<Result> {
    if (method !== "GET") await assertSameUser();
    return (await sendRequest<Result>(method, path, options)).value;
  }

  /** Sends a request that changes state, and refetches the active queries unless it is known to have had no effect. */
  async function sendVersionedMutation<Result>(
    method: string,
    path: string,
    options: HttpRequestOptions,
  ): Promise<Versioned<Result>> {
    await assertSameUser();
    try {
      const result = await sendRequest<Result>(method, path, options);
      invalidateQueries();
      return result;
    } catch (error) {
      if (!hasProblemDetails(error) || STALE_DATA_STATUSES.includes(error.status)) invalidateQueries();
      throw hasProblemDetails(error) ? error : new Error(UNKNOWN_OUTCOME_MESSAGE, { cause: error });
    }
  }

  async function sendMutation<Result>(
    method: string,
    path: string,
    options: HttpRequestOptions,
  ): Promise<Result> {
    return (await sendVersionedMutation<Result>(method, path, options)).value;
  }

  /** Replaces the resource if its ETag is still `version`. Without `version`, only creates it. */
  function saveVersioned<Result>(
    path: string,
    body: unknown,
    version: string | undefined,
  ): Promise<Versioned<Result>> {
    const headers: Record<string, string> = version ? { "If-Match": version } : { "If-None-Match": "*" };
    return sendVersionedMutation("PUT", path, { body, headers });
  }

  return {
    get: <Result>(path: string, query?: QueryParams, signal?: AbortSignal): Promise<Result> =>
      sendJsonRequest("GET", path, { query, signal }),

    getVersioned: <Value>(path: string): Promise<Versioned<Value>> => sendRequest("GET", path),

    /** Fetches every page of a list endpoint and returns the concatenated items. */
    async listAll<Item>(path: string, query?: QueryParams): Promise<Item[]> {
      const items: Item[] = [];
      let cursor: string | undefined;
      do {
        const page: ApiPage<Item> = await sendJsonRequest("GET", path, {
          query: { ...query, limit: 1000, cursor },
        });
        items.push(...page.items);
        cursor = page.nextCursor;
      } while (cursor !== undefined);
      return items;
    },

    /** Sends a POST that changes nothing, such as a preview. */
    query: <Result>(path: string, body: unknown): Promise<Result> => sendJsonRequest("POST", path, { body }),

    saveVersioned,
    save: async <Result>(path: string, body: unknown, version: string | undefined): Promise<Result> =>
      (await saveVersioned<Result>(path, body, version)).value,

    put: <Result>(path: string, body: unknown): Promise<Result> => sendMutation("PUT", path, { body }),
    post: <Result>(path: string, body?: unknown): Promise<Result> => sendMutation("POST", path, { body }),
    patch: <Result>(path: string, body: unknown): Promise<Result> => sendMutation("PATCH", path, { body }),
    delete: (path: string, query?: QueryParams): Promise<void> => sendMutation("DELETE", path, { query }),
  };
}
