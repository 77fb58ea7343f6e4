import * as z from "zod";
import { createCatalogLoader } from "#admin/configuration/catalog-loader.ts";
import { slugifyServerName } from "#admin/import/names.ts";
import { loadCatalogOrDetectOAuth } from "#admin/import/oauth-detection.ts";
import { createPageSchema } from "#admin/pagination.ts";
import { OFFICIAL_REGISTRY_URL, searchRegistry } from "#admin/registry/client.ts";
import {
  installOptionSchema,
  listInstallOptions,
  selectInstallOption,
} from "#admin/registry/install-options.ts";
import { getShortServerName, serverJsonSchema } from "#admin/registry/server-json.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { serverViewSchema, toServerView } from "#admin/server-view.ts";
import { httpUrlSchema, serverNameSchema, serverSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { loadMaskedDefinition } from "#core/servers/definitions.ts";
import { createServerDraft, saveServers } from "#core/servers/registration.ts";
import { findServer, loadServer } from "#core/servers/servers.ts";
import { loadSyncHistories } from "#core/servers/sync-history.ts";
import { assertAllowedUrl } from "#core/workspaces/private-hosts.ts";
import { createFieldError } from "#util/errors.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { parseInput } from "#util/validation.ts";

const registryListingSchema = z.object({
  server: z.record(z.string(), z.unknown()).describe("The server's server.json."),
  deprecated: z.boolean(),
  suggestedName: z.string(),
  ways: z
    .array(installOptionSchema)
    .describe("The install options (remotes and packages), in order of preference."),
});
export type RegistryListing = z.infer<typeof registryListingSchema>;

export const registryRoutes = [
  defineWorkspaceRoute({
    method: "post",
    path: "/registry/search",
    summary: "Search a registry that implements the MCP Registry API",
    access: "admin",
    body: z.strictObject({
      registry: httpUrlSchema.default(OFFICIAL_REGISTRY_URL),
      token: z
        .string()
        .regex(/^[!-~]+$/, "Expected printable ASCII characters without spaces")
        .optional(),
      search: z.string().max(200).optional(),
      cursor: z.string().max(2000).optional(),
      limit: z.int().min(1).max(100).default(30),
    }),
    response: createPageSchema(registryListingSchema),
    async handle({ gateway, workspace, actor, body: { registry: url, token, ...query } }) {
      const hasHostAccess = mayAccessHost(actor);
      if (!hasHostAccess) await assertAllowedUrl(gateway, workspace, "registry", url);
      const allowedHosts = hasHostAccess ? [new URL(url).hostname] : workspace.privateHosts;
      const fetch = gateway.network.createFetch(allowedHosts, { maxBytes: SIZE_LIMITS.resultBytes });

      const { entries, nextCursor } = await searchRegistry({ url, token, fetch }, query);
      const items = entries.map(({ server, deprecated }) => ({
        server,
        deprecated,
        suggestedName: slugifyServerName(getShortServerName(server)),
        ways: listInstallOptions(server),
      }));
      return { items, nextCursor };
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/registry/add",
    loadsCatalogs: true,
    summary: "Add a server from its server.json",
    access: "admin",
    action: "server.add",
    body: z.strictObject({
      server: serverJsonSchema,
      name: serverNameSchema.optional(),
      way: z
        .string()
        .optional()
        .describe("The kind or label of an install option. Defaults to the first supported one."),
      values: z
        .record(z.string(), z.string())
        .default({})
        .describe("The values of the install option's parameters (questions), by name."),
      personal: z
        .boolean()
        .default(false)
        .describe("Each user supplies their own token for the secret header."),
      ephemeral: z.boolean().default(false).describe("Sets ephemeral on commands, which AWS requires."),
      replace: z.boolean().default(false),
    }),
    response: serverViewSchema,
    async handle({ gateway, workspace, actor, body, deadline, audit }) {
      const { title, description } = body.server;
      const name = body.name ?? slugifyServerName(getShortServerName(body.server));
      const hasHostAccess = mayAccessHost(actor);
      audit.target = name;

      const assertNameAvailable = async (currentWorkspace: Workspace): Promise<undefined> => {
        if (body.replace || (await findServer(gateway.table, currentWorkspace, name)) === undefined) return;
        throw createFieldError(
          "conflict",
          "name",
          `Server "${name}" already exists. Choose another name, or replace it.`,
        );
      };
      await assertNameAvailable(workspace);

      const connectionFields = selectInstallOption(
        listInstallOptions(body.server, body.personal),
        body.way,
      ).build(body.values);
      const ephemeral = (body.ephemeral && connectionFields.command !== undefined) || undefined;
      const definition = parseInput(
        serverSchema,
        { title, description, ephemeral, ...connectionFields },
        "The server",
      );
      const serverDraft = await createServerDraft(gateway, workspace, name, definition, hasHostAccess);

      const loadCatalog = createCatalogLoader(gateway, workspace, deadline);
      const loadedDraft = await loadCatalogOrDetectOAuth(
        { gateway, workspace, hasHostAccess, loadCatalog },
        serverDraft,
      );
      const savedWorkspace = await saveServers(gateway, workspace.id, [loadedDraft], assertNameAvailable);

      const server = await loadServer(gateway.table, savedWorkspace, name);
      return toServerView(
        gateway,
        workspace.id,
        server,
        await loadMaskedDefinition(gateway, savedWorkspace, server),
        (await loadSyncHistories(gateway.table, workspace.id, [server])).get(name),
        hasHostAccess,
      );
    },
  }),
];
