import * as z from "zod";
import { type PageQuery, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { type AdminRoute, defineWorkspaceRoute } from "#admin/route.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Tool } from "#core/model/catalog.ts";
import { searchCatalog } from "#core/pipeline/search.ts";
import { type AccessContext, getCompactAccess, restrictToServers } from "#core/policy/compact-access.ts";
import { loadToolsForCaller } from "#core/policy/fixed-arguments.ts";
import { createPrincipal } from "#core/policy/principals.ts";
import { normalizeServerName } from "#core/servers/names.ts";
import { listSelectedToolNames } from "#core/servers/target-lists.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";

/** A search paginates over this many hits, or over one page if `limit` is larger. */
const MIN_SEARCH_LIMIT = 50;

const toolViewSchema = z.object({
  name: z.string().describe("The tool's full name."),
  server: z.string(),
  title: z.unknown().optional(),
  description: z.unknown().optional(),
  inputSchema: z.unknown(),
  outputSchema: z.unknown().optional(),
  annotations: z.unknown().optional(),
  readOnly: z.boolean(),
  score: z.number().optional().describe("Present with q. Comparable only within one search."),
  explanation: z
    .array(z.object({ reason: z.string(), score: z.number() }))
    .optional()
    .describe("Present with q: the components that add up to the score."),
});

const toolsViewSchema = z.object({
  items: z.array(toolViewSchema),
  nextCursor: z.string().optional(),
  connect: z
    .array(z.object({ server: z.string(), url: z.string() }))
    .optional()
    .describe("Matching servers whose tools are omitted until the caller connects their own account."),
  hint: z
    .string()
    .optional()
    .describe("A suggestion, when a search has no results or none that fits the query."),
});
export type ToolsView = z.infer<typeof toolsViewSchema>;

export const toolRoutes: AdminRoute[] = [
  defineWorkspaceRoute({
    method: "get",
    path: "/tools",
    summary: "Search the tools that the caller may use, best match first, or list them by name",
    access: "member",
    query: pageQuerySchema.extend({
      q: z.string().trim().max(SIZE_LIMITS.textCharacters).optional().describe("What the tool should do."),
      server: z
        .union([z.string(), z.array(z.string())])
        .optional()
        .describe("Only this server's tools. May be repeated."),
    }),
    response: toolsViewSchema,
    handle({ gateway, workspace, actor, query }) {
      // The operator is not a principal, and is treated as an admin without groups or connected accounts.
      const viewer = actor === "operator" ? { workspace, principal: createPrincipal("", "admin") } : actor;
      const servers = [query.server ?? []].flat();
      return query.q
        ? searchToolViews(gateway, viewer, query.q, servers, query)
        : listToolViews(gateway, viewer, servers, query);
    },
  }),
];

async function searchToolViews(
  gateway: Gateway,
  viewer: AccessContext,
  query: string,
  servers: string[],
  page: PageQuery,
): Promise<ToolsView> {
  const limit = Math.max(MIN_SEARCH_LIMIT, page.limit);
  const { hits, connect, hint } = await searchCatalog(gateway, viewer, {
    query,
    servers,
    limit,
    explain: true,
  });
  const { items, nextCursor } = paginate(hits.entries(), ([rank]) => String(rank).padStart(4, "0"), page);

  return {
    items: items.map(([, { tool, score, explanation }]) => ({ ...toToolView(tool), score, explanation })),
    nextCursor,
    connect: connect.length > 0 ? connect : undefined,
    hint,
  };
}

async function listToolViews(
  gateway: Gateway,
  viewer: AccessContext,
  servers: string[],
  page: PageQuery,
): Promise<ToolsView> {
  const fullAccess = await getCompactAccess(gateway, viewer);
  const access =
    servers.length === 0 ? fullAccess : restrictToServers(fullAccess, servers.map(normalizeServerName));
  const names = listSelectedToolNames(access.tools);

  const { items, nextCursor } = paginate(names, (name) => name, page);
  return { items: (await loadToolsForCaller(gateway.table, viewer, items)).map(toToolView), nextCursor };
}

function toToolView({ name, server, readOnly, definition }: Tool): z.infer<typeof toolViewSchema> {
  const { title, description, inputSchema, outputSchema, annotations } = definition;
  return { name, server, title, description, inputSchema, outputSchema, annotations, readOnly };
}
