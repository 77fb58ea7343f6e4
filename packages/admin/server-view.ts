import * as z from "zod";
import { getRedirectUri } from "#auth/accounts.ts";
import type { Gateway } from "#core/gateway.ts";
import { type ServerDefinition, serverSchema } from "#core/model/schemas.ts";
import { SERVER_STATUSES, type Server } from "#core/model/server.ts";
import { listProblems, type SyncHistory } from "#core/servers/sync-history.ts";

/** The response-only fields of a server. They are ignored in a `PUT` body. */
export const serverStateSchema = z.object({
  name: z.string(),
  status: z.enum(SERVER_STATUSES),
  toolCount: z.int(),
  promptCount: z.int(),
  problems: z.array(z.string()),
  pendingChanges: z
    .object({ digest: z.string(), added: z.array(z.string()), changed: z.array(z.string()) })
    .optional(),
  package: z
    .object({ name: z.string(), version: z.string() })
    .optional()
    .describe("For a hosted command: the installed package."),
  lastSyncAt: z.string().optional(),
  lastError: z.object({ time: z.string(), message: z.string() }).optional(),
  redirectUri: z
    .string()
    .optional()
    .describe("For user-oauth: the redirect URI to register with the provider."),
});

export const serverViewSchema = serverSchema.extend(serverStateSchema.shape);
export type ServerView = z.infer<typeof serverViewSchema>;

export function toServerView(
  { platform }: Gateway,
  workspaceId: string,
  server: Server,
  definition: ServerDefinition,
  history: SyncHistory | undefined,
  hasHostAccess: boolean,
): ServerView {
  const { name, status, title, description, pending } = server;
  const installedPackage = server.installation?.package;
  return {
    name,
    ...definition,
    title,
    description,
    status,
    toolCount: server.tools.length,
    promptCount: server.prompts.length,
    problems: listProblems(server, history, hasHostAccess),
    pendingChanges: pending && { digest: pending.digest, added: pending.added, changed: pending.changed },
    package: installedPackage && { name: installedPackage.name, version: installedPackage.version },
    lastSyncAt: history?.lastSyncAt,
    lastError: history?.lastError,
    redirectUri:
      server.authType === "user-oauth" ? getRedirectUri(platform.publicUrl, workspaceId, name) : undefined,
  };
}
