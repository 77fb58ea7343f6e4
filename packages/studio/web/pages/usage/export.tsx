import type { VNode } from "preact";
import { Button } from "#studio/web/components/button.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { SelectField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { WORKSPACE_PATH } from "#studio/web/data/api.ts";
import { workspace } from "#studio/web/data/current-user.ts";
import { downloadFile, fetchFileParts } from "#studio/web/download.ts";
import { formatPeriod, type UsagePeriod } from "./period.tsx";
import { GROUPINGS, getSelectedGrouping } from "./usage-table.tsx";

export function UsageExportButton({ period }: { period: UsagePeriod }): VNode {
  return (
    <Button
      icon="download"
      onClick={() => openDialog("Export usage", (close) => <UsageExportForm period={period} close={close} />)}
    >
      Export
    </Button>
  );
}

function UsageExportForm({ period, close }: { period: UsagePeriod; close(): void }): VNode {
  async function downloadCsv(formValues: FormValues): Promise<void> {
    const groupBy = formValues.getText("groupBy");
    const parts = await fetchFileParts(`${WORKSPACE_PATH}/usage`, { groupBy, ...period, format: "csv" });
    downloadFile(`${workspace}-usage-by-${groupBy}.csv`, parts);
    close();
  }

  return (
    <Form submitLabel="Download" onSubmit={downloadCsv} onCancel={close}>
      <p>A CSV file of the usage of {formatPeriod(period)}, UTC.</p>
      <SelectField name="groupBy" label="Group by" options={GROUPINGS} value={getSelectedGrouping()[0]} />
    </Form>
  );
}
