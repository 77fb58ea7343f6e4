import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ImportInput } from "#admin/import/inputs.ts";
import type { ImportedServer } from "#admin/import/report.ts";
import { Badge, type Tone } from "#studio/web/components/badge.tsx";
import { replaceFieldNames } from "#studio/web/components/field-errors.ts";
import { CheckboxField } from "#studio/web/components/fields.tsx";
import { FileField } from "#studio/web/components/file-field.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { api } from "#studio/web/data/api.ts";
import { isOperator } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { createHref } from "#studio/web/navigation.ts";
import { formatCount } from "#util/plural.ts";
import { EphemeralField } from "./command-options.tsx";
import { ImportInputField } from "./import-input.tsx";
import { formatServerSource, ServerStatusBadge } from "./status.tsx";

const OUTCOMES: Record<ImportedServer["outcome"], [tone: Tone, dryRunLabel: string, appliedLabel: string]> = {
  added: ["success", "Will be added", "Added"],
  replaced: ["warning", "Will be replaced", "Replaced"],
  unchanged: ["neutral", "Unchanged", "Unchanged"],
  skipped: ["neutral", "Skipped", "Skipped"],
  refused: ["error", "Cannot be added", "Not added"],
  postponed: ["neutral", "Pending", "Pending"],
};

const CREDENTIAL_HINTS = {
  none: undefined,
  account: "Its token becomes your connected account. Other users connect their own.",
  private: isOperator
    ? 'It may use your credentials, so it is private to the principal "admin".'
    : "It may use your credentials, so it is private to you.",
  shared: "Everyone uses it with your credentials.",
};

interface ImportResponse {
  items: ImportedServer[];
  inputs: ImportInput[];
}

interface ImportReport {
  isApplied: boolean;
  items: ImportedServer[];
}

/** Previews an import as a dry run, and applies it on the second submit. */
export function ImportServers(): VNode {
  const [report, setReport] = useState<ImportReport | undefined>(undefined);
  const [inputs, setInputs] = useState<ImportInput[]>([]);
  const hasPreview =
    report?.isApplied === false &&
    report.items.some(({ outcome }) => outcome !== "refused" && outcome !== "skipped");
  const clearReport = (): void => setReport(undefined);

  async function handleSubmit(formValues: FormValues): Promise<void> {
    const response = await importServers({
      text: formValues.getRaw("text"),
      values: Object.fromEntries(inputs.map(({ name }) => [name, formValues.getText(`value:${name}`)])),
      shared: formValues.isChecked("shared"),
      replace: formValues.isChecked("replace"),
      ephemeral: formValues.isChecked("ephemeral"),
      dryRun: !hasPreview,
    });
    setInputs(response.inputs);
    setReport({ isApplied: hasPreview, items: response.items });
  }

  return (
    <Card padded>
      <Form submitLabel={hasPreview ? "Import" : "Preview"} onSubmit={handleSubmit}>
        <FileField
          name="text"
          label="The client's configuration"
          placeholder={'{\n  "mcpServers": { … }\n}'}
          hint="The configuration file of Claude Code, Claude Desktop, Cursor, VS Code or Codex, unmodified."
          onInput={clearReport}
          required
        />
        <CheckboxField
          name="shared"
          label="Share its credentials with everyone"
          hint="Otherwise only you can use them. In the CLI: --shared."
          onChange={clearReport}
        />
        <CheckboxField
          name="replace"
          label="Replace servers that have the same name"
          hint="In the CLI: --replace."
          onChange={clearReport}
        />
        <EphemeralField onChange={clearReport} />
        {inputs.map((input) => (
          <ImportInputField key={`${input.name} ${input.default}`} input={input} onChange={clearReport} />
        ))}
        <div aria-live="polite">{report && <ImportReportTable report={report} />}</div>
      </Form>
    </Card>
  );
}

/** Repeats the request for the entries that the gateway postponed. Each request processes at least one. */
async function importServers(request: object): Promise<ImportResponse> {
  const processedServers: ImportedServer[] = [];
  let inputs: ImportInput[] | undefined;
  let only: string[] | undefined;
  do {
    const response = await api.post<ImportResponse>("/import", { ...request, only });
    const { items } = response;
    inputs ??= response.inputs;
    processedServers.push(...items.filter(({ outcome }) => outcome !== "postponed"));
    only = items.filter(({ outcome }) => outcome === "postponed").map(({ name }) => name);
  } while (only.length > 0);
  return { items: processedServers, inputs };
}

function ImportReportTable({ report: { isApplied, items } }: { report: ImportReport }): VNode {
  if (items.length === 0) {
    return (
      <EmptyState icon="file" title="This file lists no servers">
        Paste the client's MCP server configuration file.
      </EmptyState>
    );
  }

  return (
    <Card>
      <Table
        showAll
        rows={items}
        getKey={({ name, label }) => `${name} ${label}`}
        columns={[
          {
            title: "Server",
            kind: "main",
            cell: (server) => <ImportedServerSummary server={server} />,
          },
          {
            title: "Outcome",
            kind: "nowrap",
            cell: ({ outcome }) => (
              <Badge tone={OUTCOMES[outcome][0]}>{OUTCOMES[outcome][isApplied ? 2 : 1]}</Badge>
            ),
          },
        ]}
      />
    </Card>
  );
}

function ImportedServerSummary({ server }: { server: ImportedServer }): VNode {
  const {
    name,
    url,
    command,
    status,
    toolCount,
    reason,
    remedy,
    missing,
    changes,
    ignored,
    credential = "none",
  } = server;
  return (
    <>
      <ItemTitle>
        {status ? <a href={createHref(encodePath`/servers/${name}`)}>{name}</a> : name}
        {status && <ServerStatusBadge status={status} />}
        {status === "ready" && <span class="note">{formatCount(toolCount ?? 0, "tool")}</span>}
      </ItemTitle>
      {(url ?? command) && (
        <p>
          <code>{formatServerSource(server)}</code>
        </p>
      )}
      <p class="hint">{reason ? replaceFieldNames(reason) : CREDENTIAL_HINTS[credential]}</p>
      {remedy && <p>{missing ? "Fill in the fields above, then preview again." : remedy}</p>}
      {changes && !reason && <p class="hint">Changes: {changes.join(", ")}.</p>}
      {ignored && <p class="hint">The gateway does not apply: {ignored.join(", ")}.</p>}
    </>
  );
}
