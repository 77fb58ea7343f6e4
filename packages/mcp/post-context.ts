import type { Gateway, RequestBindings } from "#core/gateway.ts";
import type { Caller } from "#core/policy/caller.ts";
import type { BudgetAccount } from "#util/budget-account.ts";
import type { ClientTag } from "./client-state.ts";
import type { EndpointState } from "./endpoint-state.ts";
import type { MethodContext } from "./method-context.ts";
import type { ConnectionOptions } from "./modes.ts";
import type { HeaderGetter } from "./wire/headers.ts";
import type { ParsedPost } from "./wire/messages.ts";
import type { ResponseWriter } from "./wire/response-writer.ts";

/** One authenticated POST request. */
export interface PostContext extends ParsedPost, Pick<RequestBindings, "waitForDrain"> {
  gateway: Gateway;
  endpoint: EndpointState;
  caller: Caller;
  reauthenticate: MethodContext["reauthenticate"];
  options: ConnectionOptions;
  tag: ClientTag | undefined;
  getHeader: HeaderGetter;
  /** Milliseconds since the epoch. */
  deadline: number;
  responseWriter: ResponseWriter;
  /** Shared by the messages, which are served sequentially. */
  budgetAccount: BudgetAccount;
  /** Calls `listener` if the client disconnects. */
  onDisconnect(listener: () => void): void;
  /** Keeps the instance running until `task` has settled, even after the response has ended. */
  waitUntil(task: Promise<void>): void;
  /** Awaited before the response ends. These promises must not reject. */
  pendingTasks: Promise<unknown>[];
}
