import * as z from "zod";
import {
  clampStartTime,
  createOptionalParamSchema,
  getMemberName,
  periodFields,
  queryAuditLog,
  recordCursorSchema,
  validatePeriod,
} from "#admin/audit-queries.ts";
import { requireCaller } from "#admin/authentication.ts";
import { createPageSchema, pageQuerySchema } from "#admin/pagination.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { findRecords } from "#audit/index/query.ts";
import { getRangeAfterCursor, toIdRange } from "#audit/records/id-ranges.ts";
import { findSessions, type Session } from "#audit/records/session-items.ts";
import { listSessionEntries } from "#audit/records/session-list.ts";
import { recordViewSchema } from "#audit/records/views.ts";
import { principalNameSchema } from "#core/model/schemas.ts";
import { RequestError } from "#util/errors.ts";
import { DAY } from "#util/size-limits.ts";

/** A page must fit in Lambda's response, where each character of an objective can take seven bytes. */
const MAX_SESSIONS_PER_PAGE = 200;

const sessionViewSchema = z.object({
  id: z.string(),
  principal: z.string(),
  createdAt: z.string(),
  origin: z
    .enum(["opened", "conversation", "implicit"])
    .describe(
      "opened: created by the agent. conversation: a client's conversation. implicit: one per principal and UTC day.",
    ),
  objective: z.string().optional(),
  redacted: z.string().optional().describe("The id of the redaction that removed the objective."),
  client: z.string().optional(),
});
export type SessionView = z.infer<typeof sessionViewSchema>;

const sessionDetailViewSchema = sessionViewSchema.extend({
  records: z.array(recordViewSchema).describe("Oldest first."),
  nextCursor: z.string().optional(),
});
export type SessionDetailView = z.infer<typeof sessionDetailViewSchema>;

export const sessionRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/sessions",
    summary: "List sessions, newest first. Members get only their own",
    access: "member",
    query: pageQuerySchema
      .extend({
        ...periodFields,
        principal: createOptionalParamSchema(principalNameSchema),
        cursor: createOptionalParamSchema(z.string().regex(/^\w{9,60}$/, "not a nextCursor of this route")),
      })
      .check(validatePeriod),
    response: createPageSchema(sessionViewSchema),
    async handle({ gateway: { table }, workspace, actor, query }) {
      const principal = getMemberName(actor) ?? query.principal;
      if ((query.principal ?? principal) !== principal) return { items: [] };

      const { items: entries, nextCursor } = await listSessionEntries(table, workspace.id, {
        principal,
        ...getRangeAfterCursor(
          toIdRange({ ...query, from: clampStartTime(actor, query.from) }),
          query.cursor,
          true,
        ),
        descending: true,
        limit: Math.min(query.limit, MAX_SESSIONS_PER_PAGE),
      });
      const ids = entries.map(({ sessionId }) => sessionId);
      return { items: (await findSessions(table, workspace.id, ids)).map(toSessionView), nextCursor };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/sessions/{id}",
    summary: "Read a session: its objective, then each search and call in order",
    access: "member",
    params: z.object({ id: z.string().trim().max(200) }),
    query: z.strictObject({
      limit: pageQuerySchema.shape.limit.unwrap().default(1000),
      cursor: recordCursorSchema,
    }),
    response: sessionDetailViewSchema,
    async handle({ gateway, workspace, actor, params, query }) {
      const member = getMemberName(actor);
      const [session] = await findSessions(gateway.table, workspace.id, [params.id]);
      const belongsToOtherPrincipal =
        member !== undefined && session?.incarnation !== requireCaller(actor).principal.incarnation;
      if (session === undefined || belongsToOtherPrincipal) {
        throw new RequestError("not_found", `There is no session ${params.id}.`);
      }

      // With clock skew, or instances that race to create the session, records can predate `createdAt`.
      const createdAt = Date.parse(session.createdAt);
      const from = Number.isNaN(createdAt) ? undefined : createdAt - DAY;
      const recordQuery = { ...query, member, session: session.id, from, oldestFirst: true };
      const recordPage = await queryAuditLog(gateway, workspace.id, (auditLog) =>
        findRecords(auditLog, recordQuery),
      );
      return {
        ...toSessionView(session),
        records: recordPage.items.map(({ record }) => record),
        nextCursor: recordPage.nextCursor,
      };
    },
  }),
];

function toSessionView({ incarnation: _, ...view }: Session): SessionView {
  return view;
}
