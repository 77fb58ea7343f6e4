import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { TagList } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { SelectField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { WORKSPACE_PATH } from "#studio/web/data/api.ts";
import { workspace } from "#studio/web/data/current-user.ts";
import { downloadFile, fetchFileParts } from "#studio/web/download.ts";
import { formatBytes } from "#studio/web/format.ts";
import { type Filters, toApiFilters } from "./filters.tsx";

const FORMATS = [
  ["csv", "CSV, for a spreadsheet"],
  ["jsonl", "JSON Lines, for scripts and offline verification"],
] as const;

export function ExportButton({ filters }: { filters: Filters }): VNode {
  return (
    <Button
      icon="download"
      onClick={() => openDialog("Export records", (close) => <ExportForm filters={filters} close={close} />)}
    >
      Export
    </Button>
  );
}

function ExportForm({ filters, close }: { filters: Filters; close(): void }): VNode {
  const [receivedBytes, setReceivedBytes] = useState(0);
  const [controller] = useState(() => new AbortController());
  useEffect(() => () => controller.abort(), []);

  /** Saves the file only after the last page has arrived, so that a partial export never looks complete. */
  async function exportRecords(formValues: FormValues): Promise<void> {
    const format = formValues.getText("format");
    const parts = await fetchFileParts(
      `${WORKSPACE_PATH}/audit/export`,
      { ...toApiFilters(filters), format },
      {
        signal: controller.signal,
        onPage: (receivedParts) => setReceivedBytes(receivedParts.reduce((sum, { size }) => sum + size, 0)),
      },
    );

    downloadFile(`${workspace}-audit.${format}`, parts);
    close();
    showToast("Exported the records");
  }

  const filterLabels = Object.entries(filters).map(([name, value]) => `${name}: ${value}`);
  const progress = receivedBytes > 0 && <span class="muted">{formatBytes(receivedBytes)} received</span>;

  return (
    <Form submitLabel="Download" onSubmit={exportRecords} onCancel={close} abortable footerExtra={progress}>
      <p>
        {filterLabels.length === 0 ? (
          "Every record, oldest first."
        ) : (
          <>
            Every record that matches <TagList names={filterLabels} showAll />
          </>
        )}
      </p>
      <SelectField name="format" label="Format" options={FORMATS} />
    </Form>
  );
}
