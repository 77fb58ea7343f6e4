import type { VNode } from "preact";
import type { AuditSinkListView, AuditSinkView } from "#admin/routes/audit-sinks.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { FetchOnce, QueryView } from "#studio/web/components/query-view.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatKeyValueLines, readKeyValueLines } from "#studio/web/pages/servers/key-value-lines.ts";
import { formatCount } from "#util/plural.ts";

const FORMAT_OPTIONS = [
  ["jsonl", "JSON Lines"],
  ["ocsf", "OCSF API Activity"],
] as const;

type SinkRow = NonNullable<AuditSinkListView["archive"]> & { url?: string };

export function AuditSinksCard(): VNode {
  const sinks = useQuery(() => api.get<AuditSinkListView>("/audit-sinks"));
  const addButton = canEdit && (
    <Button small onClick={() => openDialog("Add a sink", (close) => <SinkForm close={close} />)}>
      Add a sink
    </Button>
  );

  return (
    <Card
      title="Sinks"
      description="Sealed records are delivered at each maintenance, in order."
      actions={addButton}
    >
      <QueryView query={sinks}>
        {({ items, archive }) => <SinkTable rows={archive ? [...items, archive] : items} />}
      </QueryView>
    </Card>
  );
}

function SinkTable({ rows }: { rows: SinkRow[] }): VNode {
  if (rows.length === 0) {
    return (
      <EmptyState icon="list" title="No sinks">
        A sink delivers the audit log to a SIEM or log collector.
      </EmptyState>
    );
  }

  return (
    <Table
      rows={rows}
      getKey={({ id }) => id}
      columns={[
        {
          title: "Sink",
          kind: "main",
          cell: ({ id, url, lastError }) => (
            <ItemTitle note={lastError ?? url ?? "The deployment's S3 bucket"}>
              {id}
              {lastError && <Badge tone="error">Failing</Badge>}
            </ItemTitle>
          ),
        },
        {
          title: "Lag",
          kind: "nowrap",
          cell: ({ lag }) => (lag.records === 0 ? "None" : formatCount(lag.records, "record")),
        },
        canEdit && {
          title: "Actions",
          kind: "actions",
          cell: ({ id, url }) =>
            url && (
              <Button small label={`Edit ${id}`} onClick={() => openEditDialog(id)}>
                Edit
              </Button>
            ),
        },
      ]}
    />
  );
}

function openEditDialog(id: string): void {
  openDialog(`Sink ${id}`, (close) => (
    <FetchOnce fetchData={() => api.getVersioned<AuditSinkView>(encodePath`/audit-sinks/${id}`)}>
      {(stored) => <SinkForm stored={stored} close={close} />}
    </FetchOnce>
  ));
}

function SinkForm({ stored, close }: { stored?: Versioned<AuditSinkView>; close(): void }): VNode {
  const sink = stored?.value;

  async function saveSink(formValues: FormValues): Promise<void> {
    const id = sink?.id ?? formValues.getPathSegment("id");
    const body = {
      url: formValues.getText("url"),
      headers: readKeyValueLines(formValues, "headers", ": "),
      format: formValues.getText("format"),
    };
    await api.save(encodePath`/audit-sinks/${id}`, body, stored?.version);
    close();
    showToast(`Saved the sink ${id}`);
  }

  function confirmRemoval(id: string): void {
    close();
    openConfirmDialog({
      title: `Remove the sink ${id}?`,
      consequence: "It receives no more records, and retention no longer waits for it.",
      submitLabel: "Remove",
      onConfirm: () => api.delete(encodePath`/audit-sinks/${id}`),
      successMessage: `Removed the sink ${id}`,
    });
  }

  const removeButton = sink && (
    <Button kind="danger" onClick={() => confirmRemoval(sink.id)}>
      Remove
    </Button>
  );
  return (
    <Form submitLabel="Save" onCancel={close} onSubmit={saveSink} footerExtra={removeButton}>
      {!sink && <TextField name="id" label="Name" placeholder="siem" required mono />}
      <TextField
        name="url"
        label="URL"
        placeholder="https://logs.example.com/ingest"
        value={sink?.url}
        required
        mono
      />
      <TextField
        name="headers"
        label="Headers"
        hint="One per line, as Name: value. Stored encrypted."
        value={formatKeyValueLines(sink?.headers, ": ")}
        rows={2}
        mono
      />
      <SelectField name="format" label="Format" options={FORMAT_OPTIONS} value={sink?.format} />
    </Form>
  );
}
