import * as z from "zod";
import { requireCaller } from "#admin/authentication.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { assertWorkspaceActive } from "#auth/verify-credential.ts";
import { UpstreamRpcError, UpstreamTransportError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import { initializeSession } from "#core/pipeline/builtin-requests.ts";
import { authorizeResult, readResult } from "#core/pipeline/stored-results.ts";
import { callTool } from "#core/pipeline/tools.ts";
import { DEFAULT_WAIT_SECONDS } from "#core/results/settings.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";

const jsonObjectSchema = z.record(z.string(), z.unknown());
const reasonSchema = z.string().trim().min(1).max(SIZE_LIMITS.textCharacters);

const callViewSchema = z.object({
  sessionId: z.string(),
  result: jsonObjectSchema.optional().describe("The tool's result, unchanged."),
  error: jsonObjectSchema.optional().describe("The upstream server's JSON-RPC error, instead of a result."),
});
export type CallView = z.infer<typeof callViewSchema>;

export const callRoutes = [
  defineWorkspaceRoute({
    method: "post",
    path: "/calls",
    summary:
      "Call a tool as yourself in a new session, with the same checks and audit record as an agent's call",
    access: "member",
    body: z.strictObject({
      tool: z.string().max(256).describe("The tool's full name."),
      arguments: jsonObjectSchema.default({}),
      rationale: reasonSchema,
      objective: reasonSchema.optional().describe("Defaults to the rationale."),
    }),
    response: callViewSchema,
    async handle({ gateway, workspace, actor, body, request, deadline, budgetAccount }) {
      assertWorkspaceActive(workspace);
      const client = request.headers.has("Authorization") ? undefined : "Toolgate Studio";
      const caller = { ...requireCaller(actor), client };
      const { id } = await initializeSession(gateway, caller, {
        objective: body.objective ?? body.rationale,
      });

      try {
        const result = await callTool(gateway, caller, {
          name: body.tool,
          arguments: body.arguments,
          rationale: body.rationale,
          session: { id },
          via: "call-tool",
          callOptions: { deadline, budgetAccount },
          assertResultSize: (result) => assertResultSize(gateway, result),
          skipResourceLinks: true,
          skipTruncation: true,
        });
        return { sessionId: id, result };
      } catch (error) {
        if (error instanceof UpstreamRpcError) return { sessionId: id, error: error.error };
        throw error;
      }
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/calls/{resultId}",
    summary:
      "Wait up to 20 s for your own call that was still running or truncated, and return its whole result",
    access: "member",
    params: z.object({ resultId: z.string() }),
    response: callViewSchema,
    async handle({ gateway, workspace, actor, params, deadline, budgetAccount }) {
      assertWorkspaceActive(workspace);
      const caller = requireCaller(actor);
      const authorizedResult = await authorizeResult(gateway, caller, params.resultId, {
        seconds: DEFAULT_WAIT_SECONDS,
        callOptions: { deadline },
        reauthenticate: async () => ({
          ...caller,
          workspace: await loadWorkspace(gateway.table, workspace.id),
        }),
      });

      const { sessionId } = authorizedResult.storedResult;

      try {
        const result = await readResult(
          { ...authorizedResult, maxResultBytes: undefined },
          { deadline, budgetAccount },
        );
        assertResultSize(gateway, result);
        return { sessionId, result };
      } catch (error) {
        if (error instanceof UpstreamRpcError) return { sessionId, error: error.error };
        throw error;
      }
    },
  }),
];

function assertResultSize({ platform }: Gateway, result: JsonObject): void {
  if (platform.canSendBody?.(stringifyJson({ result })) !== false) return;
  throw new UpstreamTransportError("result_too_large", "The result is too large for this deployment.", true);
}
