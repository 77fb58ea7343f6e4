import * as z from "zod";
import { assertPreconditions, setEtagHeader } from "#admin/etags.ts";
import { pageQuerySchema, paginate } from "#admin/pagination.ts";
import { type AdminRoute, defineWorkspaceRoute, toReadOnlyFields } from "#admin/route.ts";
import { getCursorKey } from "#audit/delivery/cursors.ts";
import type { Gateway } from "#core/gateway.ts";
import { ARCHIVE_SINK_ID, getSinkStatuses } from "#core/jobs/audit-delivery.ts";
import { type AuditSink, auditSinkSchema } from "#core/model/audit-sink.ts";
import { ruleIdSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import {
  findAuditSink,
  getMaskedAuditSink,
  mergeAuditSinks,
  prepareAuditSink,
} from "#core/workspaces/audit-sinks.ts";
import { RequestError } from "#util/errors.ts";

const sinkStatusSchema = z.object({
  id: z.string(),
  deliveredSeal: z.int().describe("The receiver has acknowledged every seal up to this number."),
  lag: z
    .object({
      seals: z.int(),
      records: z.int(),
      seconds: z.int().describe("The age of the oldest undelivered seal."),
    })
    .describe("What is sealed but not yet acknowledged."),
  lastDeliveredAt: z.string().optional(),
  lastError: z.string().optional().describe("Present until a delivery succeeds."),
  lastErrorAt: z.string().optional(),
});

const sinkViewSchema = sinkStatusSchema.extend(auditSinkSchema.shape);
export type AuditSinkView = z.infer<typeof sinkViewSchema>;

const sinkListViewSchema = z.object({
  items: z.array(sinkViewSchema),
  nextCursor: z.string().optional(),
  archive: sinkStatusSchema.optional().describe("The deployment's S3 archive, if it has one."),
});
export type AuditSinkListView = z.infer<typeof sinkListViewSchema>;

const paramsSchema = z.object({ id: ruleIdSchema });

export const auditSinkRoutes: AdminRoute[] = [
  defineWorkspaceRoute({
    method: "get",
    path: "/audit-sinks",
    summary: "List the audit sinks, with their lag and last error",
    access: "auditor",
    query: pageQuerySchema,
    response: sinkListViewSchema,
    async handle({ gateway, workspace, query }) {
      const { views, archive } = await loadSinkViews(gateway, workspace);
      return { ...paginate(views, ({ id }) => id, query), archive };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/audit-sinks/{id}",
    summary: "Read an audit sink, with its lag and last error",
    access: "auditor",
    params: paramsSchema,
    response: sinkViewSchema,
    handle({ gateway, workspace, params, headers }) {
      setEtagHeader({ headers }, findAuditSink(workspace, params.id) ?? null);
      return loadSinkView(gateway, workspace, params.id);
    },
  }),

  defineWorkspaceRoute({
    method: "put",
    path: "/audit-sinks/{id}",
    summary:
      "Add or replace an audit sink. Maintenance posts sealed records to it, in order and at least once",
    access: "admin",
    action: "audit-sink.put",
    params: paramsSchema,
    body: auditSinkSchema.extend(toReadOnlyFields(sinkStatusSchema)),
    response: sinkViewSchema,
    async handle(context) {
      const { gateway, actor, params, body } = context;
      const workspace = await changeWorkspace(gateway.table, context.workspace.id, async (current) => {
        assertPreconditions(context, findAuditSink(current, params.id));
        const sink = await prepareAuditSink(gateway, current, params.id, body, mayAccessHost(actor));
        return {
          rules: { auditSinks: mergeAuditSinks(current.rules.auditSinks, new Map([[sink.id, sink]])) },
        };
      });
      setEtagHeader(context, findAuditSink(workspace, params.id));
      return loadSinkView(gateway, workspace, params.id);
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/audit-sinks/{id}",
    summary: "Remove an audit sink",
    access: "admin",
    action: "audit-sink.delete",
    params: paramsSchema,
    async handle(context) {
      const { gateway, workspace, params } = context;
      await changeWorkspace(gateway.table, workspace.id, (current) => {
        const sink = findAuditSink(current, params.id);
        if (sink === undefined) throw createSinkNotFoundError(params.id);
        assertPreconditions(context, sink);
        const changes = new Map<string, AuditSink | undefined>([[sink.id, undefined]]);
        return { rules: { auditSinks: mergeAuditSinks(current.rules.auditSinks, changes) } };
      });
      await gateway.table.delete(getCursorKey(workspace.id, params.id));
    },
  }),
];

async function loadSinkViews(
  gateway: Gateway,
  workspace: Workspace,
): Promise<{ views: AuditSinkView[]; archive: AuditSinkListView["archive"] }> {
  const statuses = await getSinkStatuses(gateway, workspace);
  const views: AuditSinkView[] = [];
  for (const { id, ...status } of statuses) {
    const sink = findAuditSink(workspace, id);
    if (sink !== undefined)
      views.push({ id, ...(await getMaskedAuditSink(gateway, workspace, sink)), ...status });
  }
  return { views, archive: statuses.find(({ id }) => id === ARCHIVE_SINK_ID) };
}

async function loadSinkView(gateway: Gateway, workspace: Workspace, id: string): Promise<AuditSinkView> {
  const view = (await loadSinkViews(gateway, workspace)).views.find((candidate) => candidate.id === id);
  if (view === undefined) throw createSinkNotFoundError(id);
  return view;
}

function createSinkNotFoundError(id: string): RequestError {
  return new RequestError("not_found", `Audit sink "${id}" does not exist.`);
}
