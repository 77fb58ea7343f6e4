import * as z from "zod";
import { runScript, type ScriptBuiltinTool } from "#core/pipeline/scripts.ts";
import type { MethodContext } from "#mcp/method-context.ts";
import { stringifyJson } from "#util/json.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";
import { getSessionRequest, objectiveSchema, requiredTextSchema, sessionIdSchema } from "./arguments.ts";
import { getToolOutline } from "./code-outline.ts";
import { createTextResult, defineGatewayTool, type GatewayTool } from "./define.ts";
import { describeToolsTool } from "./describe.ts";
import { getWholeResultTool } from "./get-result.ts";
import { searchToolsTool } from "./search.ts";

const KB = 1024;

const RUN_CODE_DESCRIPTION = `Run JavaScript that calls tools. Only what it returns or logs comes back, so filter and chain in the script.
code is the body of an async function. await call("server__tool", args) gives the tool's structured result, or else its text (parsed if JSON), and throws an Error with a code if it fails. Promise.all runs calls side by side. Integers past 2^53 are BigInts.
There is no fetch, import, timer or state between runs. Limits: ${SIZE_LIMITS.scriptCalls} calls, ${SIZE_LIMITS.scriptCpuMs / SECOND} s of CPU, ${SIZE_LIMITS.scriptOutputBytes / KB} KB of output. Send objective the first time, then session_id.`;

const DISCOVERY_HINT = `For whole schemas, or tools not shown here, return call("${describeToolsTool.name}", {names: [...]}) or call("${searchToolsTool.name}", {query}).`;

const codeSchema = z
  .string()
  .refine(
    (text) => Buffer.byteLength(text) <= SIZE_LIMITS.scriptBytes,
    `may hold at most ${SIZE_LIMITS.scriptBytes / KB} KB`,
  );

/** For `code` mode, which lists no other tool. The outline is last, as some clients truncate descriptions. */
export const runCodeWithOutlineTool = createRunCodeTool(
  async (context) => `${RUN_CODE_DESCRIPTION}\n${DISCOVERY_HINT}\nTools:\n${await getToolOutline(context)}`,
);

/** For `code-search` mode, which also lists the search and describe tools. */
export const runCodeTool = createRunCodeTool(RUN_CODE_DESCRIPTION);

function createRunCodeTool(description: string | ((context: MethodContext) => Promise<string>)): GatewayTool {
  return defineGatewayTool({
    name: "mcp__run_code",
    description,
    readOnly: false,
    kind: "code",
    arguments: {
      code: codeSchema,
      rationale: requiredTextSchema.describe("Why this script is needed"),
      objective: objectiveSchema.describe("The user's overall goal"),
      session_id: sessionIdSchema,
    },

    async run(context, args) {
      const { sessionId, result, logs } = await runScript(context.gateway, context.caller, {
        code: args.code,
        rationale: args.rationale,
        session: getSessionRequest(context, args),
        callOptions: context.callOptions,
        reauthenticate: context.reauthenticate,
        builtinTools: createScriptBuiltinTools(context),
      });
      // Not `stringifyCompact`, which would drop a `result` that is an empty array.
      return createTextResult(
        stringifyJson({ session_id: sessionId, result, logs: logs.length > 0 ? logs : undefined }),
      );
    },
  });
}

function createScriptBuiltinTools(context: MethodContext): Map<string, ScriptBuiltinTool> {
  return new Map(
    [searchToolsTool, describeToolsTool, getWholeResultTool].map((tool) => [
      tool.name,
      (caller, args, callOptions) => tool.call({ ...context, caller, callOptions }, args),
    ]),
  );
}
