import * as z from "zod";
import {
  clampStartTime,
  createOptionalParamSchema,
  getMemberName,
  periodFields,
  queryAuditLog,
  recordCursorSchema,
  setNextPageLink,
  validatePeriod,
} from "#admin/audit-queries.ts";
import { createPageSchema, pageQuerySchema } from "#admin/pagination.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { createExportPage, EXPORT_FORMATS, EXPORT_PAGE_RECORDS } from "#audit/export/export-page.ts";
import { createSealExportPage } from "#audit/export/seal-export.ts";
import { createRecordFilter, findRecords } from "#audit/index/query.ts";
import { inspectRecord } from "#audit/integrity/record-inspection.ts";
import {
  verificationCursorSchema,
  verificationResultSchema,
  verifyAuditLog,
} from "#audit/integrity/verification.ts";
import { RECORD_KINDS } from "#audit/records/audit-record.ts";
import { containsId, RECORD_ID_PATTERN, toIdRange } from "#audit/records/id-ranges.ts";
import { AUDIT_OUTCOMES, recordViewSchema } from "#audit/records/views.ts";
import { normalizeServerName } from "#core/servers/names.ts";
import { RequestError } from "#util/errors.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";

/** Time reserved to finish the seal that is being verified at the deadline. */
const VERIFICATION_MARGIN_MS = 5 * SECOND;

const CONTENT_TYPES = { jsonl: "application/x-ndjson; charset=utf-8", csv: "text/csv; charset=utf-8" };

const textSchema = z.string().max(SIZE_LIMITS.textCharacters);

const filterFields = {
  ...periodFields,
  principal: createOptionalParamSchema(textSchema.normalize("NFC")),
  server: createOptionalParamSchema(textSchema.transform(normalizeServerName)),
  tool: createOptionalParamSchema(textSchema).describe(
    "A full name, such as github__create_issue. * is a wildcard.",
  ),
  session: createOptionalParamSchema(textSchema),
  kind: createOptionalParamSchema(z.enum(RECORD_KINDS)),
  outcome: createOptionalParamSchema(z.enum(AUDIT_OUTCOMES)),
  q: createOptionalParamSchema(textSchema).describe(
    "Words that must all occur in the objective, query or rationale. Pages may have fewer than limit items.",
  ),
};

export const auditRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/audit",
    summary: "Query the audit log, newest first. Members get only their own records",
    access: "member",
    query: pageQuerySchema.extend({ ...filterFields, cursor: recordCursorSchema }).check(validatePeriod),
    response: createPageSchema(recordViewSchema),
    async handle({ gateway, workspace, actor, query }) {
      const member = getMemberName(actor);
      const { items, nextCursor } = await queryAuditLog(gateway, workspace.id, (auditLog) =>
        findRecords(auditLog, { ...query, member, from: clampStartTime(actor, query.from) }),
      );
      return { items: items.map(({ record }) => record), nextCursor };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/audit/export",
    summary:
      "Export audit records, oldest first. Follow the Link header and concatenate the pages into one file",
    access: "member",
    query: z
      .strictObject({
        ...filterFields,
        afterSeal: z.coerce
          .number()
          .int()
          .min(0)
          .optional()
          .describe(
            "Only the records of later seals, in seal order. The Toolgate-Last-Seal header is the next value.",
          ),
        format: z.enum(EXPORT_FORMATS).default("jsonl"),
        limit: z.coerce.number().int().min(1).max(EXPORT_PAGE_RECORDS).default(EXPORT_PAGE_RECORDS),
        cursor: createOptionalParamSchema(textSchema).describe("From the Link header of the previous page."),
      })
      .check(validatePeriod),
    async handle({ gateway, workspace, actor, request, query, headers }) {
      const { format, limit, cursor, afterSeal, ...filters } = query;
      const exportRequest = {
        format,
        filters: { ...filters, from: clampStartTime(actor, filters.from) },
        member: getMemberName(actor),
        limit,
        cursor,
      };
      const page = await queryAuditLog(gateway, workspace.id, async (auditLog) => {
        if (afterSeal === undefined) return createExportPage(auditLog, gateway.keyring, exportRequest);
        const sealPage = await createSealExportPage(auditLog, gateway.keyring, exportRequest, afterSeal);
        headers.set("Toolgate-Last-Seal", String(sealPage.lastSeal));
        return sealPage;
      });

      headers.set("Content-Type", CONTENT_TYPES[format]);
      headers.set("Content-Disposition", `attachment; filename="${workspace.id}-audit.${format}"`);
      if (page.nextCursor !== undefined)
        setNextPageLink({ gateway, request, headers }, filters, page.nextCursor);
      return new Response(page.text, { headers });
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/audit/verify",
    summary:
      "Verify the sealed audit records against their signed hash chain. Continue while there is a nextCursor",
    access: "auditor",
    query: z.strictObject({
      cursor: createOptionalParamSchema(verificationCursorSchema).describe(
        "The nextCursor of the previous response.",
      ),
    }),
    response: verificationResultSchema,
    handle: ({ gateway, workspace, query, deadline }) =>
      verifyAuditLog(gateway, workspace, deadline - VERIFICATION_MARGIN_MS, query.cursor),
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/audit/public-key",
    summary: "Get the public key that verifies seals and exports",
    access: "member",
    response: z.object({ algorithm: z.literal("ES256"), publicKey: z.string().describe("SPKI in PEM.") }),
    handle: async ({ gateway }) =>
      ({ algorithm: "ES256", publicKey: await gateway.keyring.getPublicKey() }) as const,
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/audit/{id}",
    summary: "Read one audit record, and check it against its seal. Members get only their own records",
    access: "member",
    params: z.object({ id: textSchema }),
    response: recordViewSchema,
    async handle({ gateway, workspace, actor, params: { id } }) {
      const isReadable =
        RECORD_ID_PATTERN.test(id) && containsId(toIdRange({ from: clampStartTime(actor) }), id);
      const storedRecord = isReadable
        ? await queryAuditLog(gateway, workspace.id, (auditLog) =>
            inspectRecord(auditLog, gateway.keyring, workspace, id),
          )
        : undefined;
      const record =
        storedRecord && createRecordFilter({ member: getMemberName(actor), limit: 1 })(storedRecord);
      if (record === undefined) throw new RequestError("not_found", `Audit record "${id}" does not exist.`);
      return record;
    },
  }),
];
