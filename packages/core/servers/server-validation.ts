import type { Gateway } from "#core/gateway.ts";
import type { Server, ServerAccess } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { authorizePrivateHosts } from "#core/workspaces/private-hosts.ts";
import { RequestError } from "#util/errors.ts";
import { toCanonicalJson } from "#util/json.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { type DefinitionParts, getServerKind, listServerUrls } from "./definitions.ts";
import { assertMaySetCommands, validateHostedCommand } from "./hosted-commands.ts";

/** Headers that the gateway's HTTP client sets, for framing and for MCP. */
const RESERVED_HEADER =
  /^(?:host|connection|content-length|transfer-encoding|upgrade|keep-alive|expect|te|trailer|mcp-session-id)$/i;

/** Validates the cross-field constraints that `serverSchema` cannot express. */
export function validateDefinitionParts(
  { commandHost, upstreams }: Gateway,
  { access, settings, document }: DefinitionParts,
): void {
  const kind = getServerKind(access);
  const { args, env, cwd, openapi, auth } = access;
  const fixedHeaderNames = Object.keys(auth.headers ?? {});
  const tokenHeader = getTokenHeaderName(auth);
  const reservedHeader = [...fixedHeaderNames, tokenHeader ?? ""].find((name) => RESERVED_HEADER.test(name));
  const conflictingHeader = fixedHeaderNames.find(
    (name) => name.toLowerCase() === tokenHeader?.toLowerCase(),
  );

  const errorMessages = [
    upstreams[kind] === undefined &&
      `${kind}: this deployment cannot run commands. Host the server, and set its url.`,
    kind !== "command" &&
      (args ?? env) !== undefined &&
      "args and env are valid only with command. For a url, put secrets in auth.",
    kind !== "command" && cwd !== undefined && "cwd is valid only with command.",
    kind === "command" &&
      !isCommandAuth(auth) &&
      'auth: a command gets its secrets through env. For a token per user, set {"type": "user-token", "env": NAME}.',
    kind !== "command" &&
      (settings.ephemeral ?? getTokenVariable(access)) !== undefined &&
      "ephemeral and auth.env are valid only with command.",
    Object.hasOwn(env ?? {}, getTokenVariable(access) ?? "") &&
      `env: ${getTokenVariable(access)} receives each user's token, so it cannot have a fixed value.`,
    conflictingHeader !== undefined &&
      `auth.headers: the header ${conflictingHeader} carries the ${auth.type} token, so it cannot have a fixed value.`,
    openapi &&
      (openapi.url === undefined) === (document === undefined) &&
      "openapi: set exactly one of url and document.",
    reservedHeader !== undefined &&
      `auth.${fixedHeaderNames.includes(reservedHeader) ? "headers" : "header"}: the gateway sets the header ${reservedHeader} itself.`,
    (settings.timeoutSeconds ?? 0) > SIZE_LIMITS.callSeconds &&
      `timeoutSeconds: a call gets at most ${SIZE_LIMITS.callSeconds} s.`,
  ];
  const errorMessage = errorMessages.find((message) => typeof message === "string");
  if (errorMessage !== undefined) throw new RequestError("invalid", errorMessage);

  if (kind === "command" && commandHost !== undefined)
    validateHostedCommand(commandHost, { access, settings });
}

function isCommandAuth(auth: ServerAccess["auth"]): boolean {
  const hasTokenVariable = auth.type === "user-token" && auth.env !== undefined && auth.header === undefined;
  return auth.headers === undefined && (auth.type === "none" || hasTokenVariable);
}

function getTokenVariable({ auth }: ServerAccess): string | undefined {
  return auth.type === "user-token" ? auth.env : undefined;
}

/** A variable such as NODE_OPTIONS runs code, so the name of the token's variable counts too. */
export function hasSameEnvironment(access: ServerAccess, previousAccess: ServerAccess): boolean {
  return (
    toCanonicalJson(access.env ?? {}) === toCanonicalJson(previousAccess.env ?? {}) &&
    getTokenVariable(access) === getTokenVariable(previousAccess)
  );
}

function getTokenHeaderName(auth: ServerAccess["auth"]): string | undefined {
  if (auth.type === "none" || auth.type === "headers") return undefined;
  return (auth.type === "user-token" && auth.header) || "Authorization";
}

/**
 * Only the operator may set a command or a non-public URL; an admin may change such a server's other fields.
 * `previous` is the stored server if its endpoint is unchanged. Returns the server's allowlisted private
 * hosts.
 */
export async function authorizeServerAccess(
  gateway: Gateway,
  workspace: Workspace,
  {
    access,
    hasHostAccess,
    previous,
  }: { access: ServerAccess; hasHostAccess: boolean; previous?: { server: Server; access: ServerAccess } },
): Promise<string[]> {
  if (
    access.command !== undefined &&
    (previous === undefined || !hasSameEnvironment(access, previous.access))
  )
    assertMaySetCommands(gateway, workspace, hasHostAccess);

  const previousUrls = new Set(previous && listServerUrls(previous.access).map(([, url]) => url));
  const urls = listServerUrls(access).filter(([, url]) => hasHostAccess || !previousUrls.has(url));
  const hosts = await authorizePrivateHosts(gateway, workspace, urls, hasHostAccess);
  return [...new Set([...(previous?.server.privateHosts ?? []), ...hosts])];
}
