import type { VNode } from "preact";
import type { SettingsView } from "#admin/routes/settings.ts";
import { TOOL_MODES } from "#core/client-setup.ts";
import { OneTimeSecret } from "#studio/web/components/code-block.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, FieldGroup, TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useVersionedSave } from "#studio/web/data/versioned-save.ts";

export function GeneralSettingsTab(): VNode {
  const settings = useQuery(() => api.getVersioned<SettingsView>("/settings"));
  return (
    <Card padded>
      <QueryView query={settings}>{(stored) => <GeneralForm stored={stored} />}</QueryView>
    </Card>
  );
}

function GeneralForm({ stored: { value, version } }: { stored: Versioned<SettingsView> }): VNode {
  const save = useVersionedSave(version);

  async function saveSettings(formValues: FormValues): Promise<void> {
    const settings = {
      requireSession: formValues.isChecked("requireSession"),
      learnFromUse: formValues.isChecked("learnFromUse"),
      maxResultBytes: formValues.getNumber("maxResultBytes") ?? null,
      modes: TOOL_MODES.filter((mode) => formValues.isChecked(`mode-${mode}`)),
      webhook: formValues.getText("webhook") ?? null,
    };
    const { webhook } = await save<SettingsView>("/settings", settings);
    showToast("Saved the settings");
    if (webhook && value.webhook === undefined) {
      openDialog("Webhook signing secret", () => <OneTimeSecret secret={webhook.secret} label="Secret" />);
    }
  }

  return (
    <Form submitLabel="Save" readOnly={!canEdit} onSubmit={saveSettings}>
      <CheckboxField
        name="requireSession"
        label="Require a reason for every tool call"
        hint="Calls without a session that has an objective are rejected, even for tools that are listed directly."
        checked={value.requireSession}
      />
      <CheckboxField
        name="learnFromUse"
        label="Let search learn from usage"
        hint="Search terms that led to a tool call help others in this workspace to find that tool."
        checked={value.learnFromUse}
      />
      <Disclosure title="Modes" open={value.modes !== undefined}>
        <FieldGroup
          name="modes"
          label="Enabled modes"
          hint="Agents can connect only in an enabled mode. To disable scripts, turn off both code modes."
          invalidMessage="select at least one"
        >
          {TOOL_MODES.map((mode) => (
            <CheckboxField
              key={mode}
              name={`mode-${mode}`}
              label={`Enable ${mode} mode`}
              checked={value.modes?.includes(mode) ?? true}
            />
          ))}
        </FieldGroup>
      </Disclosure>
      <TextField
        name="maxResultBytes"
        label="Maximum result (bytes)"
        hint="A larger result is stored encrypted for an hour. Agents get a preview, and read it in pages."
        type="number"
        value={value.maxResultBytes ?? undefined}
        placeholder="No limit"
      />
      <TextField
        name="webhook"
        label="Webhook"
        placeholder="https://hooks.example.com/toolgate"
        hint="Notified of pending approvals, changed tools and failing servers."
        value={value.webhook?.url}
        mono
      />
    </Form>
  );
}
