import * as z from "zod";
import { type AuditLogSnapshot, openAuditLog } from "#audit/index/log-reader.ts";
import { RECORD_ID_PATTERN, type TimeRange } from "#audit/records/id-ranges.ts";
import { timeSchema } from "#audit/records/time-schema.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Actor } from "#core/policy/caller.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import type { RouteContext } from "./route.ts";

/** Above this many unsealed records, reading them dominates the query time. */
const MAX_UNSEALED_RECORDS = 10_000;

/** Wraps `schema` as an optional, trimmed query parameter. A blank value counts as absent. */
export function createOptionalParamSchema<Value>(
  schema: z.ZodType<Value>,
): z.ZodOptional<z.ZodType<Value | undefined>> {
  const trimToUndefined = (text: unknown): unknown =>
    typeof text === "string" ? text.trim() || undefined : text;
  return z.preprocess(trimToUndefined, schema.optional()).optional();
}

export const periodFields = {
  from: createOptionalParamSchema(timeSchema).describe(
    "A date (UTC), a date and time with an offset, or a duration before now, such as 7d.",
  ),
  to: createOptionalParamSchema(timeSchema).describe(
    "The exclusive end of the period, in the same formats as from.",
  ),
};

export const recordCursorSchema = createOptionalParamSchema(
  z.string().regex(RECORD_ID_PATTERN, "not a nextCursor of this route"),
).describe("The nextCursor of the previous page.");

export function validatePeriod({ value, issues }: z.core.ParsePayload<TimeRange>): void {
  if (value.from === undefined || value.to === undefined || value.from <= value.to) return;
  issues.push({
    code: "custom",
    path: ["from"],
    input: value.from,
    message: "is later than the end of the period",
  });
}

/** Returns the principal's name if `actor` is a member, who may read only their own records. */
export function getMemberName(actor: Actor): string | undefined {
  return actor !== "operator" && actor.principal.role === "member" ? actor.principal.name : undefined;
}

/** Clamps a member's `from` to their creation time, to exclude a deleted principal of the same name. */
export function clampStartTime(actor: Actor, from?: number): number | undefined {
  if (actor === "operator" || getMemberName(actor) === undefined) return from;
  return Math.max(from ?? 0, Date.parse(actor.principal.createdAt));
}

export function setNextPageLink(
  { gateway, request, headers }: Pick<RouteContext, "gateway" | "request" | "headers">,
  { from, to }: TimeRange,
  cursor: string,
): void {
  const { pathname, searchParams } = new URL(request.url);
  searchParams.set("cursor", cursor);
  // A relative time such as `7d` must resolve to the same instant on every page.
  if (from !== undefined) searchParams.set("from", new Date(from).toISOString());
  if (to !== undefined) searchParams.set("to", new Date(to).toISOString());
  headers.set("Link", `<${gateway.platform.publicUrl}${pathname}?${searchParams}>; rel="next"`);
}

/** Runs `runQuery`. If it read more than `MAX_UNSEALED_RECORDS`, queues maintenance to seal them. */
export async function queryAuditLog<Result>(
  gateway: Gateway,
  workspaceId: string,
  runQuery: (auditLog: AuditLogSnapshot) => Promise<Result>,
): Promise<Result> {
  const auditLog = await openAuditLog(gateway.table, workspaceId);
  try {
    return await runQuery(auditLog);
  } finally {
    if (
      auditLog.unsealedReadCount > MAX_UNSEALED_RECORDS &&
      !gateway.table.caches.maintenanceRequests.has(workspaceId)
    ) {
      gateway.table.caches.maintenanceRequests.set(workspaceId, true);
      await gateway.jobs
        .send([{ type: "maintain", workspace: workspaceId }])
        .catch((error) =>
          reportUnexpectedError(gateway.telemetry, "Maintenance could not be queued.", error),
        );
    }
  }
}
