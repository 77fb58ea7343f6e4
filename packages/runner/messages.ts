import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import type { InstalledPackage, Server } from "#core/model/server.ts";
import type { PackageSource } from "#core/ports/command-host.ts";
import type { UpstreamRequest } from "#core/ports/upstream.ts";
import { CATALOG_LIMITS } from "#upstream/mcp/channel.ts";
import { parseJson, stringifyJson } from "#util/json.ts";
import { MINUTE } from "#util/size-limits.ts";

/** Shorter than the worker's timeout, so that one `sync` job sees the result. */
export const INSTALL_TIMEOUT_MS = 4 * MINUTE;

/** Lambda's limit on a synchronous request or response, minus the quotes of a JSON string. */
export const MAX_MESSAGE_BYTES = 6 * 2 ** 20 - 2;

/** Has no credential: neither the server's `env` nor its own arguments. */
export interface InstallInvocation {
  action: "install";
  source: PackageSource;
  /** Presigned URLs that each allow writing one object. */
  archiveUrl: string;
  resultUrl: string;
}

export interface CommandInvocation {
  action: "run";
  /** The fields that the stdio client reads. */
  server: Pick<Server, "name" | "generation" | "protocol" | "tools">;
  /** With `archive`, the name of one of its executables. */
  command: string;
  args: string[];
  env: Record<string, string>;
  archive?: Pick<InstalledPackage, "digest"> & { url: string };
  /** Milliseconds since the epoch. */
  deadline: number;
  /** Absent for a catalog fetch. */
  request?: Pick<UpstreamRequest, "method" | "params" | "tool" | "meta" | "input">;
}

export type RunnerInvocation = InstallInvocation | CommandInvocation;

// The runner executes untrusted code, so the gateway validates everything that comes from it.
const jsonObjectSchema = z.record(z.string(), z.unknown());
const nameSchema = z.string().regex(/^[\w@][\w@./+!-]{0,213}$/);
const reasonSchema = z.string().max(4000);

export const installResultSchema = z.discriminatedUnion("state", [
  z.object({ state: z.literal("installing") }),
  z.object({ state: z.literal("failed"), reason: reasonSchema }),
  z.object({
    state: z.literal("installed"),
    package: z.object({
      name: nameSchema,
      version: nameSchema,
      executable: nameSchema,
      digest: z.hash("sha256"),
    }),
  }),
]);

export const rawCatalogSchema = z.object({
  about: z.object({ title: z.string(), description: z.string(), instructions: z.string() }).partial(),
  capabilities: jsonObjectSchema,
  tools: z.array(z.object({ definition: z.unknown() })),
  prompts: z.array(z.unknown()),
  resources: z.array(z.unknown()),
  resourceTemplates: z.array(z.unknown()),
  problems: z.array(reasonSchema),
  failedLists: z.array(z.enum(["prompts", "resources", "resourceTemplates"])).optional(),
  protocol: z.object({ version: z.string().max(20) }),
});

export const runnerResponseSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("result"), result: z.unknown() }),
  z.object({
    type: z.literal("rpc-error"),
    error: jsonObjectSchema.refine(
      ({ code, message }) => Number.isSafeInteger(code) && typeof message === "string",
    ),
  }),
  z.object({
    type: z.literal("failure"),
    code: z.enum(["upstream_unavailable", "upstream_timeout", "result_too_large"]),
    reason: reasonSchema,
    mayHaveRun: z.boolean(),
    stderr: reasonSchema.optional(),
  }),
]);
export type RunnerResponse = z.infer<typeof runnerResponseSchema>;

/**
 * A message travels as one base64 string. Lambda's runtime would round large integers in an object, and JSON
 * text in a string could double in size.
 */
export function encodeMessage(message: RunnerInvocation | RunnerResponse): string {
  return gzipSync(stringifyJson(message), { level: 1 }).toString("base64");
}

/** Reads the size of a message's JSON from the last four bytes of its gzip trailer (RFC 1952, `ISIZE`). */
export function getDecodedBytes(encodedMessage: string): number {
  const trailer = Buffer.from(encodedMessage.slice(-8), "base64");
  return trailer.length < 4 ? 0 : trailer.readUInt32LE(trailer.length - 4);
}

export function decodeMessage<Message>(encodedMessage: string): Message {
  const bytes = gunzipSync(Buffer.from(encodedMessage, "base64"), { maxOutputLength: CATALOG_LIMITS.bytes });
  return parseJson(bytes.toString(), CATALOG_LIMITS.depth);
}
