import * as z from "zod";
import { type AuditOutcome, type AuditRecord, RECORD_KINDS } from "./audit-record.ts";
import { TOOL_CALL_ERROR_CODES } from "./error-codes.ts";

export const AUDIT_OUTCOMES = [
  "ok",
  "tool_error",
  "cancelled",
  "running",
  "unknown",
  ...TOOL_CALL_ERROR_CODES,
] as const;

export const fieldChangeSchema = z.object({
  field: z.string(),
  before: z.unknown().optional(),
  after: z.unknown().optional(),
});

/** A record as the API and exports show it. */
export const recordViewSchema = z.object({
  id: z.string().describe("Sorts by time."),
  time: z.string().describe("When the operation started, in UTC."),
  principal: z.string().describe("The principal that made the request. The operator is (operator)."),
  keyId: z.string().optional(),
  subject: z.string().optional().describe("For a workload: the sub claim of its assertion."),
  client: z.string().optional().describe("The name that the client reported."),
  sessionId: z.string().optional(),
  objective: z.string().optional().describe("The session's objective."),
  kind: z.enum([...RECORD_KINDS, "unknown"]).describe("unknown only in a record that is altered."),
  server: z.string().optional(),
  tool: z.string().optional(),
  query: z.string().optional(),
  found: z.array(z.string()).optional().describe("The tools that a search or describe returned."),
  rationale: z.string().optional(),
  outcome: z.enum(AUDIT_OUTCOMES),
  policy: z.string().optional().describe("The policy that decided."),
  approver: z.string().optional(),
  durationMs: z.number().optional(),
  count: z
    .int()
    .optional()
    .describe("The number of rate_limited refusals of a flood that share this record."),
  action: z.string().optional().describe("The admin action, such as policy.put."),
  target: z.string().optional().describe("The target of the admin action."),
  reason: z.string().optional().describe("Why a redaction was requested."),
  redacted: z.string().optional().describe("The id of the redaction that removed text from this record."),
  findings: z
    .record(z.string(), z.int())
    .optional()
    .describe("The number of guardrail matches, by detector."),
  changes: z
    .array(fieldChangeSchema)
    .optional()
    .describe("The fields that an admin action changed. Secrets are masked."),
  arguments: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("The arguments that the tool's recordArguments names, masked and truncated."),
  traceId: z.string().optional().describe("The W3C trace id of the request."),
  altered: z
    .string()
    .optional()
    .describe(
      "Why the stored record cannot be trusted. Lists detect malformed fields, and reading one record also checks its seal.",
    ),
});
export type RecordView = z.infer<typeof recordViewSchema>;

export const RECORD_FIELDS = recordViewSchema.keyof().options;

export function toAuditorView({
  hidden,
  asked,
  bytes,
  opened,
  deadline,
  origin,
  ...visibleFields
}: AuditRecord): RecordView {
  return visibleFields;
}

/**
 * A hidden tool must be indistinguishable from a nonexistent one to its caller, here as in the tool result.
 */
export function toMemberView(record: AuditRecord): RecordView {
  if (!record.hidden) return toAuditorView(record);

  const { server, policy, ...visibleFields } = toAuditorView(record);
  return {
    ...visibleFields,
    tool: (record.asked ?? record.tool) || undefined,
    outcome: getCallerVisibleOutcome(record),
  };
}

export function getCallerVisibleOutcome({ hidden, outcome }: AuditRecord): AuditOutcome {
  return hidden && outcome === "denied" ? "unknown_tool" : outcome;
}
