import type { CatalogEntry, UpstreamCatalog } from "#core/model/catalog.ts";
import type { Server, ServerAccess } from "#core/model/server.ts";
import type { BudgetAccount } from "#util/budget-account.ts";
import type { JsonObject } from "#util/json.ts";

/** A server with its secrets decrypted. The same object while the server's entry is cached. */
export interface UpstreamTarget {
  workspace: string;
  server: Server;
  access: ServerAccess;
  /** The allowlisted private hosts of the workspace and of the server. */
  privateHosts: readonly string[];
}

export interface UpstreamCredential {
  /** For a command: environment variables. */
  headers: Readonly<Record<string, string>>;
  /**
   * Called once after a 401. Returns a refreshed credential, or throws the `ToolCallError` for the caller.
   */
  renew?(): Promise<UpstreamCredential>;
  /** Called after a 403 with `insufficient_scope`. Returns the error for the caller. */
  reportMissingScopes?(scopes: readonly string[]): Promise<Error>;
}

/** All pages of a server's list responses, not yet validated. */
export interface RawCatalog {
  /** The server's own title, description and instructions. */
  about: UpstreamCatalog["about"];
  capabilities: JsonObject;
  /** `binding` maps a tool to an HTTP operation of an OpenAPI service. */
  tools: { definition: unknown; binding?: JsonObject }[];
  prompts: unknown[];
  resources: unknown[];
  resourceTemplates: unknown[];
  /** Messages for an admin about the parts that could not be fetched. */
  problems: string[];
  /** Lists that could not be fetched. Their previous contents are retained. */
  failedLists?: ("prompts" | "resources" | "resourceTemplates")[];
  /**
   * The origins that calls are sent to, if they come from the OpenAPI document instead of the server's
   * configured URL.
   */
  origins?: string[];
  /** Stored as `target.server.protocol`. Must be identical between fetches unless the server changed. */
  protocol?: JsonObject;
}

export interface FetchCatalogOptions {
  credential: UpstreamCredential;
  /** Milliseconds since the epoch. */
  deadline: number;
  /** An inline OpenAPI document. */
  document?: JsonObject | string;
}

export type InputResponse = { result: JsonObject } | { error: JsonObject };

/** Forwards a server's elicitation and sampling requests to the client while the call stays open. */
export interface InputRelay {
  /** The client's `elicitation` and `sampling` capabilities. At least one is present. */
  capabilities: JsonObject;
  /** Rejects if the call ends before the client has responded. */
  request(method: string, params: JsonObject): Promise<InputResponse>;
}

/** The options that link an upstream request to the client's request. */
export interface CallOptions {
  /** The platform's deadline, in milliseconds since the epoch. */
  deadline: number;
  /** Aborts when the client cancels or disconnects. */
  signal?: AbortSignal;
  /** Holds a large result's reservation until the caller releases it. Without it, no backpressure is applied. */
  budgetAccount?: BudgetAccount;
  /** Called, possibly several times, if the request outlasts `deadline` because it has waited for the budget. */
  onDeadlineExtended?(): void;
  /** The request `_meta` fields that may be forwarded, such as trace context. */
  meta?: JsonObject;
  /** Present if the client requested progress and can receive it. Called with the notification's params. */
  onProgress?(progress: JsonObject): void;
  /** Present if the client can receive log messages. Called with the notification's params. */
  onLog?(message: JsonObject): void;
  /** Present if the client supports `input_required`: its capabilities and, on a retry, its responses. */
  input?: { capabilities: JsonObject; inputResponses?: unknown; requestState?: unknown };
  /** Present if the client supports elicitation or sampling, and the response can be streamed. */
  inputRelay?: InputRelay;
  /** Polls this task of the Tasks extension instead of sending the request. */
  resumeTaskId?: string;
}

export interface UpstreamRequest extends CallOptions {
  method: string;
  /** Uses the server's own names, without the `<server>__` prefix. */
  params: JsonObject;
  /** Returns a task of the Tasks extension as the result `{ resultType: "task", taskId }`, instead of polling it. */
  returnsTask?: boolean;
  /** For `tools/call`. */
  tool?: CatalogEntry;
  credential: UpstreamCredential;
  /** Upstream state is isolated per principal and per gateway session. */
  principal: string;
  /** Distinguishes the principal from a deleted one with the same name. */
  incarnation?: string;
  sessionId: string;
}

/** A client for one kind of server. Transport failures throw `UpstreamTransportError` or a subclass. */
export interface UpstreamClient {
  fetchCatalog(target: UpstreamTarget, options: FetchCatalogOptions): Promise<RawCatalog>;
  /**
   * Returns the server's result unchanged, or throws its JSON-RPC error as `UpstreamRpcError`. Settles by the
   * deadline plus any wait for the budget, and retries only requests that provably did not run.
   */
  request(target: UpstreamTarget, request: UpstreamRequest): Promise<JsonObject>;
  /**
   * Closes the workspace's idle upstream sessions, and this instance's streams and child processes whose server
   * was removed or changed. `resolveTarget` returns the target and credential for a session's server.
   * Returns when the next session becomes idle, or `Infinity`.
   */
  closeIdle?(workspace: string, resolveTarget: TargetResolver): Promise<number>;
  /** Returns the workspaces for which this instance has open streams or child processes. */
  listOpenWorkspaces?(): string[];
  /** Closes all sockets and child processes. */
  close?(): Promise<void>;
}

export type TargetResolver = (
  server: string,
  principal: string,
) => Promise<{ target: UpstreamTarget; credential: UpstreamCredential } | undefined>;
