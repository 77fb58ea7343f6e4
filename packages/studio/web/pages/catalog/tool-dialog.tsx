import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { CallView } from "#admin/routes/calls.ts";
import type { ToolsView } from "#admin/routes/tools.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { JsonBlock } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { DescriptionList } from "#studio/web/components/description-list.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { FieldError } from "#studio/web/components/field-errors.ts";
import { TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { api } from "#studio/web/data/api.ts";
import { canCallTools } from "#studio/web/data/current-user.ts";
import { ApiError, encodePath } from "#studio/web/data/http.ts";
import { toStringOrEmpty } from "#studio/web/format.ts";
import { ArgumentFields, readToolArguments } from "./arguments.tsx";
import { CallResult } from "./call-result.tsx";

/** The gateway's message for an argument whose type differs from the schema's. */
const ARGUMENT_ERROR_PATTERN = /^(arguments\..+) (has the type .+)$/;

export type CatalogTool = ToolsView["items"][number];

export function openToolDialog(tool: CatalogTool): void {
  const { inputSchema, outputSchema, annotations, explanation } = tool;

  openDialog(
    tool.name,
    () => (
      <>
        <div class="row">
          <Badge tone="info">{tool.server}</Badge>
          {tool.readOnly ? <Badge tone="success">Read-only</Badge> : <Badge>May change data</Badge>}
        </div>
        <p class="prose">{toStringOrEmpty(tool.description) || "The server provides no description."}</p>
        <Disclosure title="Definition" open={!canCallTools}>
          <JsonBlock label="Definition" value={{ inputSchema, outputSchema, annotations }} />
        </Disclosure>
        {explanation && (
          <Disclosure title="Why it matched">
            <DescriptionList
              items={Object.fromEntries(
                explanation.map(({ reason, score }) => [reason, Number(score).toFixed(2)]),
              )}
            />
          </Disclosure>
        )}
        {canCallTools && <ToolCallForm tool={tool} />}
      </>
    ),
    "drawer",
  );
}

/** Follows `still_running` until the call has ended. */
async function waitForCall(pendingCall: Promise<CallView>): Promise<CallView> {
  try {
    return await pendingCall;
  } catch (error) {
    if (!(error instanceof ApiError) || error.problem.code !== "still_running") throw error;
    return waitForCall(fetchCallResult(toStringOrEmpty(error.problem.result_id)));
  }
}

/** A failure to poll is not the call's failure, and must not invite the user to run the call again. */
async function fetchCallResult(resultId: string): Promise<CallView> {
  try {
    return await api.get<CallView>(encodePath`/calls/${resultId}`);
  } catch (error) {
    if (isCallError(error)) throw error;
    throw new Error(
      "The call has started, but its result could not be fetched. Check the audit log before you run it again.",
      { cause: error },
    );
  }
}

function isCallError(error: unknown): error is ApiError {
  return error instanceof ApiError && "code" in error.problem;
}

function ToolCallForm({ tool }: { tool: CatalogTool }): VNode {
  const [outcome, setOutcome] = useState<CallView | ApiError | undefined>(undefined);

  async function handleSubmit(formValues: FormValues, showError: (error: unknown) => void): Promise<void> {
    setOutcome(undefined);
    const call = {
      tool: tool.name,
      arguments: readToolArguments(formValues, tool.inputSchema),
      rationale: formValues.getText("rationale"),
    };

    async function callTool(): Promise<void> {
      try {
        setOutcome(await waitForCall(api.post<CallView>("/calls", call)));
      } catch (error) {
        if (!isCallError(error)) throw error;
        const [, path, detail] = ARGUMENT_ERROR_PATTERN.exec(error.message) ?? [];
        if (path !== undefined && detail !== undefined) throw new FieldError(path, detail);
        setOutcome(error);
      }
    }

    if (tool.readOnly) return callTool();
    openConfirmDialog({
      title: `Run ${tool.name}?`,
      consequence: `This is a real call to ${tool.server}, and the tool may change data there.`,
      submitLabel: "Run it",
      onConfirm: callTool,
      onFieldError: showError,
    });
  }

  return (
    <section class="stack top-divider">
      <div>
        <h3>Try it</h3>
        <p class="hint">
          The call runs as you, under the same policies and rate limits as an agent's, and is audited.
        </p>
      </div>
      <Form submitLabel="Run" onSubmit={handleSubmit} result={outcome && <CallResult outcome={outcome} />}>
        <ArgumentFields schema={tool.inputSchema} />
        <TextField
          name="rationale"
          label="Reason"
          value="Trying the tool in Studio"
          hint="Recorded in the audit log."
          required
        />
      </Form>
    </section>
  );
}
