import { SIZE_LIMITS } from "#util/size-limits.ts";

/** Values are sent as JSON text. A BigInt is sent as a string: `bigIntPrefix`, then the digits. */
export type MessageToWorker = { type: "run"; code: string; bigIntPrefix: string } | CallResultMessage;

export interface CallResultMessage {
  type: "call-result";
  id: number;
  ok: boolean;
  /** The call's value, or the fields of the error to throw. */
  json: string;
}

export type MessageFromWorker =
  | { type: "started" }
  | { type: "log"; text: string }
  | { type: "call"; id: number; name: string; args: string }
  | { type: "call-result-received"; id: number }
  /** The script exceeded a limit and has failed, even if it never finishes. */
  | { type: "limit-exceeded"; message: string }
  | { type: "returned"; json: string }
  /** `call` is the id of the call whose error the script did not catch. */
  | { type: "failed"; message: string; line?: number; call?: number };

const KB = 1024;
const MB = 1024 * KB;

/** The error message for each limit that a script can exceed. */
export const LIMIT_MESSAGES = {
  calls: `The script exceeded the limit of ${SIZE_LIMITS.scriptCalls} calls. Split the work over several scripts.`,
  cpu: `The script exceeded the limit of ${SIZE_LIMITS.scriptCpuMs / 1000} s of CPU time. Look for an endless loop.`,
  memory: `The script exceeded the limit of ${SIZE_LIMITS.scriptMemoryBytes / MB} MB of memory. Hold less data at once.`,
  output: `The script's result and logs exceeded the limit of ${SIZE_LIMITS.scriptOutputBytes / KB} KB of output. Return only what you need.`,
  arguments: `The arguments of a call exceeded the limit of ${SIZE_LIMITS.requestBytes / MB} MB.`,
  totalArguments: `The arguments of all calls exceeded the limit of ${SIZE_LIMITS.scriptArgumentBytes / MB} MB. Split the work over several scripts.`,
  stack: "The script overflowed its stack. Look for endless recursion.",
  deadline: "The script exceeded its time limit, which includes waiting for calls. Split the work.",
} as const;
