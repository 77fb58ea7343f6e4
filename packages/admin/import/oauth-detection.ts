import * as z from "zod";
import { supportsOAuthDiscovery } from "#auth/accounts.ts";
import { ToolCallError, UpstreamRpcError, UpstreamUnauthorizedError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { ServerAuth, ServerDefinition } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { createServerDraft, type ServerDraft } from "#core/servers/registration.ts";
import { decryptTarget, getUpstreamClient } from "#core/servers/targets.ts";
import { SECOND } from "#util/size-limits.ts";

export interface AddServerContext {
  gateway: Gateway;
  workspace: Workspace;
  hasHostAccess: boolean;
  loadCatalog(serverDraft: ServerDraft): Promise<ServerDraft>;
}

const PROBE_TOOL_NAME = "toolgate_authorization_probe";
const PROBE_TIMEOUT_MS = 3 * SECOND;

const probeToolSchema = z.object({
  annotations: z.object({ readOnlyHint: z.literal(true) }),
  inputSchema: z.object({ required: z.array(z.string()).min(1) }),
});

/**
 * Fetches the catalog of `serverDraft`. Client files and registries need not declare OAuth, because clients
 * discover it from the first 401. If a server that publishes OAuth metadata returns 401 for its catalog or for
 * a tool call, this switches it to `user-oauth`.
 */
export async function loadCatalogOrDetectOAuth(
  context: AddServerContext,
  serverDraft: ServerDraft,
): Promise<ServerDraft> {
  const { gateway, workspace, hasHostAccess, loadCatalog } = context;
  const loadedDraft = await loadCatalog(serverDraft);
  const { server: draft, parts } = serverDraft;
  const { url, auth } = parts.access;
  const status = loadedDraft.fetchResult?.status;
  if (url === undefined || !isOAuthDetectable(auth) || (status !== "ready" && status !== "unauthorized"))
    return loadedDraft;

  const requiresOAuth =
    (await supportsOAuthDiscovery(gateway, [...workspace.privateHosts, ...draft.privateHosts], url)) &&
    (status === "unauthorized" || (await isToolCallChallenged(context, loadedDraft)));
  if (!requiresOAuth) return loadedDraft;

  const oauth = { type: "user-oauth", ...(auth.headers && { headers: auth.headers }) } as const;
  const definition: ServerDefinition = {
    ...parts.settings,
    url,
    auth: oauth,
    owner: parts.settings.owner ?? null,
  };
  const oauthDraft = await createServerDraft(gateway, workspace, draft.name, definition, hasHostAccess);
  return loadCatalog({
    ...oauthDraft,
    server: { ...oauthDraft.server, ownerIncarnation: draft.ownerIncarnation },
  });
}

/** Whether `auth` leaves the `Authorization` header free for an OAuth token. */
export function isOAuthDetectable({ type, headers = {} }: ServerAuth): boolean {
  return (type === "none" || type === "headers") && !new Headers(headers).has("authorization");
}

/**
 * Metadata alone is not enough, because sign-in is optional on some servers. The first probe calls a tool that
 * does not exist. Some servers look up the tool before the token, so the second calls a read-only tool without
 * its required arguments.
 */
async function isToolCallChallenged(
  { gateway, workspace }: AddServerContext,
  { server, fetchResult }: ServerDraft,
): Promise<boolean> {
  const { protocol, catalog } = fetchResult?.fetched ?? {};
  const target = await decryptTarget(gateway.keyring, workspace, { ...server, protocol });

  async function isChallenged(name: string): Promise<boolean> {
    try {
      await getUpstreamClient(gateway, server).request(target, {
        method: "tools/call",
        params: { name, arguments: {} },
        credential: { headers: target.access.auth.headers ?? {} },
        principal: "(import)",
        sessionId: "",
        deadline: Date.now() + PROBE_TIMEOUT_MS,
      });
      return false;
    } catch (error) {
      if (!(error instanceof ToolCallError || error instanceof UpstreamRpcError)) throw error;
      return error instanceof UpstreamUnauthorizedError;
    }
  }

  const readOnlyTool = catalog?.tools.find(({ definition }) => probeToolSchema.safeParse(definition).success);
  return (
    (await isChallenged(PROBE_TOOL_NAME)) ||
    (readOnlyTool !== undefined && (await isChallenged(readOnlyTool.definition.name)))
  );
}
