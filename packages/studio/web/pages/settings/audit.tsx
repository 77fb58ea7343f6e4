import type { VNode } from "preact";
import type { SettingsView } from "#admin/routes/settings.ts";
import { TextField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useVersionedSave } from "#studio/web/data/versioned-save.ts";
import { formatCount } from "#util/plural.ts";
import { AuditSinksCard } from "./audit-sinks.tsx";

export function AuditSettingsTab(): VNode {
  const settings = useQuery(() => api.getVersioned<SettingsView>("/settings"));
  return (
    <>
      <AuditSinksCard />
      <Card
        title="Retention"
        description="Usage totals remain, and no record is deleted before every sink has it."
        padded
      >
        <QueryView query={settings}>{(stored) => <RetentionForm stored={stored} />}</QueryView>
      </Card>
    </>
  );
}

function RetentionForm({ stored: { value, version } }: { stored: Versioned<SettingsView> }): VNode {
  const { retentionDays, previousRetention } = value;
  const save = useVersionedSave(version);

  async function saveRetention(formValues: FormValues): Promise<void> {
    await save("/settings", { retentionDays: formValues.getNumber("retentionDays") ?? null });
    showToast("Saved the retention period");
  }

  return (
    <Form submitLabel="Save" readOnly={!canEdit} onSubmit={saveRetention}>
      <TextField
        name="retentionDays"
        type="number"
        label="Delete records after this many days"
        hint="Leave it blank to keep them indefinitely. A shorter period takes effect after 7 days."
        value={retentionDays ?? undefined}
      />
      {previousRetention && (
        <p>
          Records are kept{" "}
          {previousRetention.days ? `for ${formatCount(previousRetention.days, "day")}` : "indefinitely"}{" "}
          until <Timestamp at={previousRetention.until} format="full" />.
        </p>
      )}
    </Form>
  );
}
