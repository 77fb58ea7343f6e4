import type { Bitset } from "#util/bitset.ts";
import type { Server } from "./server.ts";

/** One server's indexes in a `TargetList`: its tools from `start`, then its prompts, then one for its resources. */
export interface ServerRange {
  server: Server;
  start: number;
  /** Exclusive. */
  end: number;
}

/** Numbers everything that policies apply to on some servers, so that a set of those targets is a `Bitset`. */
export interface TargetList {
  /** Random. A `Bitset` is valid only for the list that it was computed from, so its cache key includes this. */
  id: string;
  /** Keyed and sorted by server name. */
  ranges: ReadonlyMap<string, ServerRange>;
  /** The full name of each target. */
  names: readonly string[];
  /** Prompts and resources count as read-only. */
  readOnly: Bitset;
  /** The tools that the built-in tools offer, which excludes app-only tools. */
  offeredTools: Bitset;
}

/** A set of targets. At most one of `lists` has a selected target of any one server. */
export interface TargetSelection {
  /** The workspace's servers, then one list for each server whose definitions are specific to an account. */
  lists: readonly TargetList[];
  /** One per list. Usually the same array for unchanged servers, policies and scope, so it can key a `WeakMap`. */
  masks: readonly Bitset[];
}

/** A server with at least one selected target. Its tool at `offset` is selected if `mask` has `start + offset`. */
export interface SelectedRange extends ServerRange {
  mask: Bitset;
}
