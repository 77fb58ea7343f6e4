import type { VNode } from "preact";
import type { WorkspaceView } from "#admin/routes/workspaces.ts";
import { Button } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, TextField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { ListField } from "#studio/web/components/list-field.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { deploymentApi } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { showApiKey } from "#studio/web/pages/people/api-keys.tsx";
import { RateFields, readRate } from "#studio/web/pages/rules/rate-fields.tsx";
import { type JsonObject, toCanonicalJson } from "#util/json.ts";

export function openCreateWorkspaceDialog(): void {
  openDialog("New workspace", (close) => (
    <Form
      submitLabel="Create workspace"
      onCancel={close}
      onSubmit={async (formValues) => {
        const { id, adminKey } = await deploymentApi.post<{ id: string; adminKey: string }>("/workspaces", {
          id: formValues.getText("id"),
        });
        close();
        showApiKey(`the admin of ${id}`, adminKey);
      }}
    >
      <TextField
        name="id"
        label="Name"
        hint="Lower-case letters, digits and hyphens. It is part of URLs, and cannot be changed."
        required
      />
    </Form>
  ));
}

export function openManageWorkspaceDialog(workspace: WorkspaceView): void {
  openDialog(
    workspace.id,
    (close) => <WorkspaceSettingsForm workspace={workspace} close={close} />,
    "drawer",
  );
}

function WorkspaceSettingsForm({ workspace, close }: { workspace: WorkspaceView; close(): void }): VNode {
  const { id, status, quota, privateHosts } = workspace;
  const workspacePath = encodePath`/workspaces/${id}`;

  async function updateWorkspace(fields: object, toastPrefix: string): Promise<void> {
    await deploymentApi.patch(workspacePath, fields);
    close();
    showToast(`${toastPrefix} ${id}`);
  }

  function saveLimits(formValues: FormValues): Promise<void> {
    const hasQuota = formValues.getNumber("calls") !== undefined;
    const initialFields: JsonObject = {
      quota: quota ? { per: "workspace", ...quota } : null,
      privateHosts: privateHosts ?? [],
      allowCommands: workspace.allowCommands ?? false,
    };
    const fields = {
      quota: hasQuota ? readRate(formValues) : null,
      privateHosts: formValues.getList("privateHosts") ?? [],
      allowCommands: formValues.isChecked("allowCommands"),
    };

    // An unchanged field is omitted, so that it cannot overwrite another operator's change.
    const changedFields = Object.entries(fields).filter(
      ([name, value]) => toCanonicalJson(value) !== toCanonicalJson(initialFields[name]),
    );
    return updateWorkspace(Object.fromEntries(changedFields), "Saved");
  }

  const confirmSuspend = (): void =>
    openConfirmDialog({
      title: `Suspend ${id}?`,
      consequence:
        "Its calls, syncs and members' sign-ins stop immediately. Its admins and auditors can still sign in, to read and export the audit log. Nothing is deleted, and you can resume it.",
      submitLabel: "Suspend",
      onConfirm: () => updateWorkspace({ status: "suspended" }, "Suspended"),
    });

  const confirmErase = (): void =>
    openConfirmDialog({
      title: `Permanently erase ${id}?`,
      consequence:
        "Its servers, people, credentials and entire audit log are destroyed. This cannot be undone, and the name can never be used again.",
      submitLabel: "Erase",
      confirmationText: id,
      onConfirm: () => deploymentApi.delete(workspacePath, { confirm: id }).then(close),
      successMessage: `Erasing ${id}`,
    });

  return (
    <>
      <Form submitLabel="Save" onSubmit={saveLimits} onCancel={close}>
        <div>
          <h3>Quota</h3>
          <p class="hint">A rate limit that its admins cannot change. Leave Requests empty for no quota.</p>
        </div>
        <RateFields rate={{ ...quota, per: quota?.per ?? "workspace" }} />
        <ListField
          name="privateHosts"
          label="Private hosts"
          hint="SSRF allowlist of private addresses that its admins may use: host, host:port, *.suffix or a CIDR range."
          values={privateHosts}
        />
        <CheckboxField
          name="allowCommands"
          label="Let its admins add commands"
          hint="Only on AWS, where commands are isolated from the gateway and from other workspaces."
          checked={workspace.allowCommands}
        />
      </Form>
      <div class="stack compact top-divider">
        <h3>{status === "active" ? "This workspace is active" : "This workspace is suspended"}</h3>
        <p class="hint">Only a suspended workspace can be erased.</p>
        {status === "active" ? (
          <div class="row">
            <Button kind="danger" onClick={confirmSuspend}>
              Suspend
            </Button>
          </div>
        ) : (
          <div class="row">
            <Button onClick={() => updateWorkspace({ status: "active" }, "Resumed")}>Resume</Button>
            <Button kind="danger" onClick={confirmErase}>
              Erase
            </Button>
          </div>
        )}
      </div>
    </>
  );
}
