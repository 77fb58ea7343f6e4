import * as z from "zod";
import { getVersionedFields } from "#admin/change-tracking.ts";
import { assertPreconditions, setEtagHeader } from "#admin/etags.ts";
import { createPageSchema, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { defineWorkspaceRoute, type RouteContext, toReadOnlyFields } from "#admin/route.ts";
import { type ServerView, serverStateSchema, serverViewSchema, toServerView } from "#admin/server-view.ts";
import { type ServerDefinition, serverNameSchema, serverSchema } from "#core/model/schemas.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { catalogSnapshots, loadUpstreamCatalog } from "#core/servers/catalog.ts";
import { loadMaskedDefinition } from "#core/servers/definitions.ts";
import { assertMaySetCommands } from "#core/servers/hosted-commands.ts";
import {
  createServerDraft,
  fetchDraftCatalog,
  isSettingsUpdate,
  saveServers,
} from "#core/servers/registration.ts";
import { diffCatalogs } from "#core/servers/review.ts";
import { findServer, loadAllServers, loadServer } from "#core/servers/servers.ts";
import { approveChanges, syncServerOrEnqueue, upgradeServer } from "#core/servers/sync.ts";
import { loadSyncHistories } from "#core/servers/sync-history.ts";

const paramsSchema = z.object({ name: serverNameSchema });
const jsonObjectSchema = z.record(z.string(), z.unknown());

const changesViewSchema = z.object({
  digest: z.string().optional(),
  changes: z.array(
    z.object({
      kind: z.enum(["tool", "prompt", "server"]),
      name: z.string(),
      before: jsonObjectSchema.optional(),
      after: jsonObjectSchema,
    }),
  ),
});
export type ChangesView = z.infer<typeof changesViewSchema>;

const upstreamToolViewSchema = z.object({
  name: z.string().describe("The tool's full name."),
  definition: jsonObjectSchema,
});
export type UpstreamToolView = z.infer<typeof upstreamToolViewSchema>;

export const serverRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/servers",
    summary: "List the servers",
    access: "auditor",
    query: pageQuerySchema,
    response: createPageSchema(serverViewSchema),
    async handle({ gateway, workspace, query, actor }) {
      const page = paginate(
        (await loadAllServers(gateway.table, workspace)).values(),
        ({ name }) => name,
        query,
      );
      const histories = await loadSyncHistories(gateway.table, workspace.id, page.items);

      const items: ServerView[] = [];
      for (const server of page.items) {
        const definition = await loadMaskedDefinition(gateway, workspace, server, { withDocument: false });
        items.push(
          toServerView(
            gateway,
            workspace.id,
            server,
            definition,
            histories.get(server.name),
            mayAccessHost(actor),
          ),
        );
      }
      return { ...page, items };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/servers/{name}",
    summary: "Read a server, with its secrets masked",
    access: "auditor",
    params: paramsSchema,
    response: serverViewSchema,
    handle: (context) => loadServerView(context, context.workspace, true),
  }),

  defineWorkspaceRoute({
    method: "put",
    path: "/servers/{name}",
    loadsCatalogs: true,
    summary: "Add or replace a server. Responds once the catalog is fetched and searchable",
    access: "admin",
    action: "server.put",
    params: paramsSchema,
    body: serverSchema.extend(toReadOnlyFields(serverStateSchema)),
    response: serverViewSchema,
    async changesOnlySettings({ gateway, workspace, params }, parseBody) {
      const server = await findServer(gateway.table, workspace, params.name);
      if (server === undefined) return false;
      return isSettingsUpdate(gateway, workspace, server, extractDefinition(await parseBody(), server));
    },
    async handle(context) {
      const { gateway, workspace, params, actor, deadline } = context;
      const assertServerPreconditions = async (currentWorkspace: Workspace): Promise<undefined> => {
        assertPreconditions(
          context,
          getVersionedFields(await findServer(gateway.table, currentWorkspace, params.name)),
        );
      };
      await assertServerPreconditions(workspace);

      const definition = extractDefinition(
        context.body,
        await findServer(gateway.table, workspace, params.name),
      );
      const serverDraft = await createServerDraft(
        gateway,
        workspace,
        params.name,
        definition,
        mayAccessHost(actor),
      );
      const loadedDraft = await fetchDraftCatalog(gateway, workspace, serverDraft, deadline);
      return loadServerView(
        context,
        await saveServers(gateway, workspace.id, [loadedDraft], assertServerPreconditions),
      );
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/servers/{name}",
    summary: "Remove a server",
    access: "admin",
    action: "server.delete",
    params: paramsSchema,
    async handle(context) {
      const { gateway, params } = context;
      await saveServers(gateway, context.workspace.id, [], async (workspace) => {
        assertPreconditions(
          context,
          getVersionedFields(await loadServer(gateway.table, workspace, params.name)),
        );
        return { servers: new Map([[params.name, undefined]]) };
      });
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/servers/{name}/sync",
    loadsCatalogs: true,
    summary: "Fetch a server's catalog again",
    access: "admin",
    action: "server.sync",
    params: paramsSchema,
    response: serverViewSchema,
    async handle(context) {
      const { gateway, workspace, params, deadline } = context;
      return loadServerView(context, await syncServerOrEnqueue(gateway, workspace, params.name, deadline));
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/servers/{name}/upgrade",
    loadsCatalogs: true,
    summary: "Reinstall a hosted command's package, at the newest version that its args allow",
    access: "admin",
    action: "server.upgrade",
    params: paramsSchema,
    response: serverViewSchema,
    async handle(context) {
      const { gateway, workspace, params, actor, deadline } = context;
      assertMaySetCommands(gateway, workspace, mayAccessHost(actor));
      return loadServerView(context, await upgradeServer(gateway, workspace, params.name, deadline));
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/servers/{name}/changes",
    summary: "List the changes pending review, with the approved and the current definitions",
    access: "auditor",
    params: paramsSchema,
    response: changesViewSchema,
    async handle({ gateway: { table }, workspace, params }) {
      const server = await loadServer(table, workspace, params.name);
      if (server.pending === undefined) return { changes: [] };

      // `offer` references the snapshot of the upstream catalog that is pending review.
      const pendingCatalog = await catalogSnapshots.read(table, workspace.id, server.pending.offer);
      return {
        digest: server.pending.digest,
        changes: await diffCatalogs(
          server.name,
          await loadUpstreamCatalog(table, workspace, server),
          pendingCatalog,
        ),
      };
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/servers/{name}/approve",
    loadsCatalogs: true,
    summary: "Approve the changes that were reviewed",
    access: "admin",
    action: "server.approve",
    params: paramsSchema,
    body: z.strictObject({
      digest: z.string().max(200).describe("The digest of the pendingChanges that were reviewed."),
    }),
    response: serverViewSchema,
    async handle(context) {
      const { gateway, workspace, params, body } = context;
      return loadServerView(context, await approveChanges(gateway, workspace.id, params.name, body.digest));
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/servers/{name}/tools",
    summary: "List a server's approved tools, including disabled ones, without applying settings or policies",
    access: "auditor",
    params: paramsSchema,
    query: pageQuerySchema,
    response: createPageSchema(upstreamToolViewSchema),
    async handle({ gateway: { table }, workspace, params, query }) {
      const { tools } = await loadUpstreamCatalog(
        table,
        workspace,
        await loadServer(table, workspace, params.name),
      );
      return paginate(
        tools.map(({ name, definition }) => ({ name, definition })),
        ({ name }) => name,
        query,
      );
    },
  }),
];

/** An inline OpenAPI document is large, so only the `GET` of a single server sets `withDocument`. */
async function loadServerView(
  context: RouteContext<{ name: string }>,
  workspace: Workspace,
  withDocument = false,
): Promise<ServerView> {
  const server = await loadServer(context.gateway.table, workspace, context.params.name);
  setEtagHeader(context, getVersionedFields(server));

  const histories = await loadSyncHistories(context.gateway.table, workspace.id, [server]);
  const definition = await loadMaskedDefinition(context.gateway, workspace, server, { withDocument });
  return toServerView(
    context.gateway,
    workspace.id,
    server,
    definition,
    histories.get(server.name),
    mayAccessHost(context.actor),
  );
}

/**
 * Drops a `title` or `description` that only repeats the upstream server's, so that sending back a `GET`
 * response does not store it as an override.
 */
function extractDefinition(
  body: ServerDefinition & Partial<ServerView>,
  storedServer: Server | undefined,
): ServerDefinition {
  const definition = z.object(serverSchema.shape).parse(body);
  for (const field of ["title", "description"] as const) {
    if (storedServer?.settings[field] === undefined && body[field] === storedServer?.[field])
      delete definition[field];
  }
  return definition;
}
