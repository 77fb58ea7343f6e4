import { existsSync } from "node:fs";
import { stripVTControlCharacters } from "node:util";
import type { UpstreamTransportError } from "#core/errors.ts";
import type { ServerAccess } from "#core/model/server.ts";
import { maskServerCredentials } from "#core/servers/credential-masking.ts";
import { getErrorCode, UpstreamUnreachableError } from "#upstream/network/errors.ts";
import { maskCredentials } from "#util/masking.ts";
import { listSecretEncodings, maskSecretsInText } from "#util/secret-masking.ts";

const MAX_STDERR_CHARACTERS = 2000;
const MIN_MASKED_ENV_LENGTH = 8;

const SPAWN_ERROR_MESSAGES = new Map([
  ["ENOENT", "it was not found. Use its full path, and list its arguments separately"],
  ["EACCES", "it is not executable"],
  ["ERR_INVALID_ARG_VALUE", "the command, an argument or a variable is empty or contains a null character"],
]);

/** A process's stderr can contain secrets, so everyone but the operator gets one of these messages instead. */
const EXIT_HINTS: [RegExp, string][] = [
  [/E404|404 Not Found|No solution found/, "Its package was not found in the registry."],
  [
    /Cannot find (module|package)|ModuleNotFoundError|can't open file/,
    "A script or module that it needs is missing.",
  ],
  [
    /environment variable|env var|API.?KEY|_TOKEN/i,
    "It seems to lack an environment variable: it receives only those that are set for it.",
  ],
  [/usage:|unknown (option|argument)|unrecognized argument/i, "It seems not to accept its arguments."],
  [/ENOENT|No such file|does not exist/, "A file or directory that it needs is missing."],
  [/EACCES|Permission denied/, "It lacks a permission."],
];

export function toSpawnError(error: unknown, cwd: string | undefined): UpstreamTransportError {
  const code = getErrorCode(error);
  // Node.js reports a missing `cwd` with the same code as a missing command.
  if (cwd !== undefined && !existsSync(`${cwd}/.`))
    return new UpstreamUnreachableError(
      `The command could not be started: its working directory does not exist (${code}).`,
    );

  return new UpstreamUnreachableError(
    `The command could not be started: ${SPAWN_ERROR_MESSAGES.get(code) ?? "system error"} (${code}).`,
  );
}

export function describeExit(code: number | null, signal: string | null, stderr: string): string {
  const exitDescription = signal === null ? `exited with code ${code}` : `was ended by ${signal}`;
  const hint = EXIT_HINTS.find(([pattern]) => pattern.test(stderr.slice(-2 * MAX_STDERR_CHARACTERS)))?.[1];
  return `The command ${exitDescription} before it answered. ${hint ?? "Run it in a terminal to see its messages."}`;
}

/** Returns the end of `stderr` without control characters, credentials or the values of `access.env`. */
export function formatStderr(access: ServerAccess, stderr: string): string {
  const envValues = Object.values(access.env ?? {}).filter((value) => value.length >= MIN_MASKED_ENV_LENGTH);
  const text = stripVTControlCharacters(stderr).replace(/[^\P{Cc}\n\t]/gu, "");
  const maskedText = maskSecretsInText(maskServerCredentials(access, text), listSecretEncodings(envValues));
  return maskCredentials(maskedText).trim().slice(-MAX_STDERR_CHARACTERS).toWellFormed();
}
