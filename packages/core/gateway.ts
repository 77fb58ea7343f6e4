import type { AuditWriter } from "#audit/records/audit-record.ts";
import type { Server } from "#core/model/server.ts";
import type { Keyring } from "#storage/vault.ts";
import type { ByteBudget } from "#util/byte-budget.ts";
import type { CachedTable } from "./caches.ts";
import type { AuditArchive } from "./ports/audit-archive.ts";
import type { CommandHost } from "./ports/command-host.ts";
import type { CredentialProvider } from "./ports/credentials.ts";
import type { CallExecutor } from "./ports/executor.ts";
import type { JobQueue } from "./ports/jobs.ts";
import type { Network } from "./ports/network.ts";
import type { Sandbox } from "./ports/sandbox.ts";
import type { ToolSearch } from "./ports/search.ts";
import type { Telemetry } from "./ports/telemetry.ts";
import type { UpstreamClient } from "./ports/upstream.ts";

/** The capabilities that differ between `toolgate serve` and each API Gateway type. */
export interface Platform {
  /** The origin that clients use, without a trailing slash. */
  publicUrl: string;
  /** The maximum duration of a request. Only a background call can take longer. */
  maxCallSeconds: number;
  /** Whether responses can be streamed, which progress notifications require. */
  streams: boolean;
  /** Returns whether `body` fits the platform's response size limit. Absent if there is no limit. */
  canSendBody?(body: string): boolean;
  /** Whether the platform percent-decodes paths before forwarding them, as an API Gateway HTTP API does. */
  decodesPaths?: boolean;
  /** Whether the process was started with `serve --demo`. */
  isDemo?: boolean;
}

/** The external dependencies of `core`. `packages/app` assembles them. */
export interface Gateway extends Pick<AuditWriter, "pickAuditShard" | "markActive"> {
  platform: Platform;
  table: CachedTable;
  /** Receives every workspace's seals, if the deployment has an archive. */
  auditArchive?: AuditArchive;
  keyring: Keyring;
  network: Network;
  /** Clients by server kind. A kind without a client, such as `command` without a runner, is rejected. */
  upstreams: Partial<Record<Server["kind"], UpstreamClient>>;
  /** Present if commands run in isolation, and not on the gateway's machine. */
  commandHost?: CommandHost;
  credentials: CredentialProvider;
  search: ToolSearch;
  sandbox: Sandbox;
  /** Limits the bytes of the large results that this instance holds at once. */
  resultBudget: ByteBudget;
  jobs: JobQueue;
  executor: CallExecutor;
  telemetry: Telemetry;
  isOperatorKey(key: string): Promise<boolean>;
}

/** Per-request values from the HTTP adapter, passed to the application as Hono's `env`. */
export interface RequestBindings {
  /** The deadline in milliseconds since the epoch, if it is earlier than `maxCallSeconds` from now. */
  deadline?: number;
  /** Reads a header without constructing a `Headers` object. */
  getHeader?(name: string): string | undefined;
  /** Reads the body without the overhead of web streams. Returns `undefined` once it exceeds `maxBytes`. */
  readBody?(maxBytes: number): Promise<Uint8Array | undefined>;
  /** Calls `listener` if the client disconnects before the response is complete. */
  onDisconnect?(listener: () => void): void;
  /** Called just before a large body is written. Resolves once it has been sent, or the connection has closed. */
  waitForDrain?(): Promise<void>;
  /** Delays shutdown until `task` completes, even after its connection has closed. `task` must not reject. */
  waitUntil?(task: Promise<void>): void;
}

export function getRequestDeadline(gateway: Gateway, bindings: RequestBindings | undefined): number {
  return Math.min(
    bindings?.deadline ?? Number.POSITIVE_INFINITY,
    Date.now() + gateway.platform.maxCallSeconds * 1000,
  );
}
