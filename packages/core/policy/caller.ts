import type { Workspace } from "#core/model/workspace.ts";
import type { TraceContext } from "#core/ports/telemetry.ts";
import type { Item } from "#storage/table.ts";
import type { Principal } from "./principals.ts";
import type { ConnectionScope } from "./scope.ts";

/** The authenticated sender of one request, as read from the store when the request started. */
export interface Caller {
  workspace: Workspace;
  principal: Principal;
  keyId: string;
  /** For a workload: the `sub` claim of the assertion that it exchanged for its token. */
  subject?: string;
  /** The client's self-reported name. */
  client?: string;
  scope?: ConnectionScope;
  /** Set only for the browser session of the demo's sign-in link. See `mayAccessHost`. */
  hasHostAccess?: boolean;
  /** The request's span, or the client's if traces are not exported. */
  trace?: TraceContext;
  /** A session item read in the same batch as the credential, to save a round trip to the store. */
  prefetched?: { sessionId: string; item: Item | undefined };
}

/** A user of the admin API: the operator, or a principal of one workspace. */
export type Actor = "operator" | Caller;

/**
 * Returns whether `actor` may use the gateway's machine and network: set a command or a non-public address, and
 * read a command's standard error. Whoever started the demo may, since it runs under their own account.
 */
export function mayAccessHost(actor: Actor): boolean {
  return actor === "operator" || actor.hasHostAccess === true;
}

/**
 * The principal name under which operator actions are audited. It is not a valid name for a real principal.
 */
export const OPERATOR_NAME = "(operator)";
