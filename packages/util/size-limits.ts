const KB = 1024;
const MB = 1024 * KB;

/**
 * The documented size limits. Input that exceeds one is rejected early, with an error that names the limit.
 */
export const SIZE_LIMITS = {
  requestBytes: 4 * MB,
  jsonDepth: 200,
  /** The maximum length of a query, an objective or a rationale. */
  textCharacters: 4000,
  resultBytes: 5 * MB,
  definitionBytes: 256 * KB,
  servers: 2000,
  tools: 20_000,
  policies: 1000,
  limits: 100,
  guardrails: 100,
  toolsets: 200,
  trustedIssuers: 50,
  scriptBytes: 32 * KB,
  scriptCalls: 200,
  /** The calls of one script that run at the same time. Further calls wait. */
  scriptConcurrentCalls: 20,
  /** Further calls also wait while the arguments of the running ones reach this size. */
  scriptConcurrentArgumentBytes: 6 * MB,
  /** The arguments of all calls of one script, which are held in memory while they wait. */
  scriptArgumentBytes: 80 * 1024 * 1024,
  scriptCpuMs: 5000,
  scriptMemoryBytes: 32 * MB,
  scriptOutputBytes: 64 * KB,
  callSeconds: 15 * 60,
  /** Per principal: the calls that run in the background at the same time, and the results that are stored. */
  backgroundCalls: 50,
  storedResults: 500,
  storedResultBytes: 256 * MB,
} as const;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
