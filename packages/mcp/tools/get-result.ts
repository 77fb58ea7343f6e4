import * as z from "zod";
import {
  type AuthorizedResult,
  authorizeResult,
  GET_RESULT_TOOL_NAME,
  readResult,
  readResultPage,
} from "#core/pipeline/stored-results.ts";
import { DEFAULT_WAIT_SECONDS } from "#core/results/settings.ts";
import { toLegacyToolResult } from "#mcp/legacy.ts";
import type { MethodContext } from "#mcp/method-context.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { parseIfJsonString } from "./arguments.ts";
import { createTextResult, defineGatewayTool, type GatewayTool } from "./define.ts";

export const getResultTool = createGetResultTool(async (context, authorizedResult) => {
  const result = await readResult(authorizedResult, context.callOptions);
  context.assertResultSize(result);
  return context.modern ? result : toLegacyToolResult(result, undefined);
});

/** A script gets a result whole, so that it can filter it. */
export const getWholeResultTool = createGetResultTool(({ callOptions }, authorizedResult) =>
  readResult({ ...authorizedResult, maxResultBytes: undefined }, callOptions),
);

/** Authorizes a read of the result `id`, and waits up to `seconds` for its call to end. */
export function waitForAuthorizedResult(
  { gateway, caller, callOptions, reauthenticate }: MethodContext,
  id: string,
  seconds: number,
): Promise<AuthorizedResult> {
  return authorizeResult(gateway, caller, id, {
    seconds,
    callOptions,
    reauthenticate: () => reauthenticate({}),
  });
}

function createGetResultTool(
  readWithoutOffset: (context: MethodContext, authorizedResult: AuthorizedResult) => Promise<JsonObject>,
): GatewayTool {
  return defineGatewayTool({
    name: GET_RESULT_TOOL_NAME,
    description:
      "Get the result of a call that answered still_running or result_truncated. Waits a while for a running call. With offset, returns one page of the result's JSON, and next_offset if there is more.",
    readOnly: true,
    kind: "describe",
    arguments: {
      result_id: z.string(),
      offset: z
        .preprocess(
          parseIfJsonString,
          z
            .number()
            .refine((offset) => Number.isSafeInteger(offset) && offset >= 0, "must be an integer from 0"),
        )
        .meta({ type: "integer", description: "0, or the previous page's next_offset" })
        .optional(),
    },

    async run(context, { result_id: id, offset }) {
      const authorizedResult = await waitForAuthorizedResult(context, id, DEFAULT_WAIT_SECONDS);
      if (offset === undefined) return readWithoutOffset(context, authorizedResult);

      const { text, nextOffset } = await readResultPage(authorizedResult, offset, context.callOptions);
      return createTextResult(stringifyJson({ text, next_offset: nextOffset }));
    },
  });
}
