import * as z from "zod";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { encryptGuardrail, validateGuardrail } from "#core/guardrails/definitions.ts";
import { evaluateGuardrails, getFailureReason } from "#core/guardrails/enforcement.ts";
import { compileGuardrail, type GuardedRequest } from "#core/guardrails/guardrails.ts";
import { guardrailSchema, type StoredGuardrail } from "#core/model/guardrail.ts";
import { ruleIdSchema } from "#core/model/schemas.ts";
import { mayAccessHost, OPERATOR_NAME } from "#core/policy/caller.ts";
import { toText } from "#util/json.ts";

const MAX_SAMPLE_CHARACTERS = 1_000_000;

const testResultSchema = z.object({
  outcome: z.enum(["passed", "flagged", "redacted", "blocked", "failed"]),
  text: z
    .string()
    .optional()
    .describe("The text as it would be relayed. Absent if the call would be refused."),
  findings: z.record(z.string(), z.int()).describe("The number of matches, by detector."),
  reason: z.string().optional().describe("Why the check failed."),
});
export type GuardrailTestResult = z.infer<typeof testResultSchema>;

export const guardrailRoutes = [
  defineWorkspaceRoute({
    method: "post",
    path: "/guardrails/test",
    summary: "Try a guardrail on sample text, without saving either",
    access: "admin",
    body: guardrailSchema.partial({ who: true, tools: true, scan: true, action: true }).extend({
      id: ruleIdSchema
        .default("test")
        .describe("A masked url or secret is taken from the saved guardrail with this id."),
      text: z.string().max(MAX_SAMPLE_CHARACTERS),
    }),
    response: testResultSchema,
    async handle({
      gateway,
      workspace,
      actor,
      deadline,
      body: { text, ...fields },
    }): Promise<GuardrailTestResult> {
      const context = { gateway, workspace, hasHostAccess: mayAccessHost(actor) };
      const guardrail: StoredGuardrail = {
        who: ["*"],
        tools: ["*"],
        scan: ["arguments"],
        action: "redact",
        ...fields,
      };
      await validateGuardrail(context, guardrail);

      const request: GuardedRequest = {
        gateway,
        workspace,
        principal: actor === "operator" ? OPERATOR_NAME : actor.principal.name,
        server: "test",
        tool: "test__test",
        deadline,
        guardrails: [await compileGuardrail((await encryptGuardrail(context, guardrail)).rule)],
        auditFields: {},
      };
      try {
        const { message, blocked } = await evaluateGuardrails(request, guardrail.scan[0] ?? "arguments", {
          text,
        });
        const { findings } = request.auditFields;
        if (findings === undefined) return { outcome: "passed", text, findings: {} };
        if (blocked !== undefined) return { outcome: "blocked", findings };
        // A pattern can match the key too.
        return {
          outcome: guardrail.action === "flag" ? "flagged" : "redacted",
          text: toText(Object.values(message)[0]),
          findings,
        };
      } catch (error) {
        return { outcome: "failed", findings: {}, reason: getFailureReason(error) };
      }
    },
  }),
];
