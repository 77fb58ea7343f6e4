import type { VNode } from "preact";
import type { SignInPreview, SignInView } from "#admin/routes/sign-in.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { ListField } from "#studio/web/components/list-field.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit, currentUser, leaveForSignIn, workspace } from "#studio/web/data/current-user.ts";
import { ApiError } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useVersionedSave } from "#studio/web/data/versioned-save.ts";
import { createHref } from "#studio/web/navigation.ts";

type StoredSsoSettings = Partial<Versioned<SignInView>>;

export function SsoSettingsTab(): VNode {
  const settings = useQuery(fetchSsoSettings);
  const signInUrl = `${currentUser.publicUrl}/w/${workspace}/sign-in`;

  return (
    <QueryView query={settings}>
      {(stored) => (
        <Card
          title="Single sign-on (SSO)"
          description="People sign in through your OpenID Connect (OIDC) identity provider, which also supplies their groups."
          actions={stored.value ? <Badge tone="success">On</Badge> : <Badge>Off: API keys only</Badge>}
          padded
        >
          <div class="stack compact">
            <h3>First, register this redirect URI with the provider</h3>
            <CodeBlock label="Redirect URI" text={stored.value?.redirectUri ?? `${signInUrl}/callback`} />
          </div>
          <ProviderForm key={stored.value === undefined} stored={stored} />
          {stored.value && (
            <div class="stack compact top-divider">
              <h3>Sign-in URL</h3>
              <CodeBlock label="Sign-in page" text={signInUrl} />
            </div>
          )}
        </Card>
      )}
    </QueryView>
  );
}

function fetchSsoSettings(): Promise<StoredSsoSettings> {
  return api.getVersioned<SignInView>("/sign-in").catch((error: unknown) => {
    if (error instanceof ApiError && error.status === 404) return {};
    throw error;
  });
}

function ProviderForm({ stored: { value, version } }: { stored: StoredSsoSettings }): VNode {
  const save = useVersionedSave(version);

  async function saveSettings(formValues: FormValues, showError: (error: unknown) => void): Promise<void> {
    const settings = {
      issuer: formValues.getText("issuer"),
      clientId: formValues.getText("clientId"),
      clientSecret: formValues.getText("clientSecret"),
      // An empty `join` admits nobody and an absent one admits everyone, so preserve a stored empty list.
      join: formValues.getList("join") ?? (value?.join?.length === 0 ? [] : undefined),
      groupsClaim: formValues.getText("groupsClaim"),
      maxAgeHours: formValues.getNumber("maxAgeHours"),
      scopes: formValues.getText("scopes")?.split(/\s+/),
    };
    if (value === undefined) return storeSettings(settings);

    const preview = await api.query<SignInPreview>("/sign-in/preview", settings);
    if (preview.consequences.length === 0) return storeSettings(settings);
    openConfirmDialog({
      title: "Stop these people's keys and clients?",
      consequence: "Saving these settings ends their current sign-in.",
      details: <Consequences preview={preview} />,
      submitLabel: "Save anyway",
      onConfirm: () => storeSettings(settings, preview.affectsYou),
      onFieldError: showError,
    });
  }

  async function storeSettings(settings: object, endsOwnSession = false): Promise<void> {
    const { problems = [] } = await save<SignInView>("/sign-in", settings);
    if (endsOwnSession) return leaveForSignIn();
    if (problems.length === 0) return showToast("Saved. The identity provider is reachable");
    openDialog("Saved, but the identity provider check failed", () => (
      <Notice tone="warning">{problems.join("\n")}</Notice>
    ));
  }

  const disableButton = value && (
    <Button kind="danger" onClick={confirmDisableSso}>
      Turn off
    </Button>
  );

  return (
    <Form submitLabel="Save" readOnly={!canEdit} onSubmit={saveSettings} footerExtra={disableButton}>
      <TextField
        name="issuer"
        label="Issuer"
        placeholder="https://login.example.com"
        value={value?.issuer}
        mono
        required
      />
      <div class="fields">
        <TextField name="clientId" label="Client ID" value={value?.clientId} required />
        <TextField name="clientSecret" label="Client secret" type="password" value={value?.clientSecret} />
      </div>
      <ListField
        name="join"
        label="Who may sign in"
        placeholder={value?.join?.length === 0 ? "Nobody" : "Everyone at the provider"}
        hint="domain:example.com, email:ADDRESS or group:NAME. Removing a rule, or adding the first, makes everyone sign in again."
        values={value?.join}
      />
      <Disclosure title="More settings">
        <div class="fields">
          <TextField
            name="groupsClaim"
            label="Groups claim"
            placeholder="groups"
            value={value?.groupsClaim}
          />
          <TextField name="scopes" label="Additional scopes" value={value?.scopes?.join(" ")} />
        </div>
        <TextField
          name="maxAgeHours"
          label="Hours between sign-ins"
          type="number"
          placeholder="168"
          hint="For offboarding: after this long, a person's API keys and clients stop working until they sign in again."
          value={value?.maxAgeHours}
        />
      </Disclosure>
    </Form>
  );
}

async function confirmDisableSso(): Promise<void> {
  const preview = await api.query<SignInPreview>("/sign-in/preview-removal", {});
  openConfirmDialog({
    title: "Turn off single sign-on?",
    consequence:
      "Nobody can sign in through the identity provider any more, and its client secret is deleted.",
    details: <Consequences preview={preview} />,
    submitLabel: "Turn off",
    async onConfirm() {
      await api.delete("/sign-in");
      if (preview.affectsYou) leaveForSignIn();
    },
    successMessage: "Turned off single sign-on",
  });
}

function Consequences({ preview: { consequences } }: { preview: SignInPreview }): VNode {
  return (
    <>
      {consequences.map((sentence) => (
        <Notice key={sentence} tone="warning">
          {sentence}
        </Notice>
      ))}
      <p class="muted">
        {consequences.length === 0 && "Nobody signs in through it yet. "}To block one person instead, disable
        them under <a href={createHref("/people")}>People</a>.
      </p>
    </>
  );
}
