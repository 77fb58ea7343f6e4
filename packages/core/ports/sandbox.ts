export interface SandboxScript {
  /** The body of an async function. */
  code: string;
  /**
   * With `principal`, the script's owner. Capacity is shared fairly between workspaces, then between their
   * principals.
   */
  workspace: string;
  principal: string;
  /** Milliseconds since the epoch. */
  deadline: number;
  signal?: AbortSignal;
  /**
   * Implements the script's `call(name, args)`. A rejection's message and own properties are rethrown inside
   * the script. `delivery` resolves after the call has settled, once the script has its outcome or has ended.
   */
  call(name: unknown, argumentsJson: string, delivery: Promise<void>): Promise<unknown>;
}

export type ScriptOutcome =
  | { ok: true; result: unknown; logs: string[] }
  /** `cause` is the rejection of `call`, if that ended the script and is not large. */
  | { ok: false; message: string; line?: number; cause?: unknown; logs: string[] };

/**
 * Runs `script` within `SIZE_LIMITS`, with no access to the network, files, environment or the state of
 * another run.
 */
export type Sandbox = (script: SandboxScript) => Promise<ScriptOutcome>;
