import type { VNode } from "preact";
import type { PrincipalView } from "#admin/routes/principals.ts";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Form } from "#studio/web/components/form.tsx";
import { ListField } from "#studio/web/components/list-field.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { FetchOnce } from "#studio/web/components/query-view.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api } from "#studio/web/data/api.ts";
import { currentUser } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useSubjectSuggestions } from "#studio/web/data/suggestions.ts";
import { getErrorMessage } from "#util/errors.ts";
import { showApiKey } from "./api-keys.tsx";

const ROLES = [
  ["member", "Member: calls tools"],
  ["auditor", "Auditor: reads the configuration and all records, calls no tools"],
  ["admin", "Admin: may change everything"],
] as const;

export function openAddPersonDialog(): void {
  openDialog("Add a person or agent", (close) => (
    <Form
      submitLabel="Add and create an API key"
      onCancel={close}
      onSubmit={async (formValues) => {
        const name = formValues.getPathSegment("name");
        const agent = formValues.getText("role") === "member" && !formValues.isChecked("apiAccess");
        // Fails if the principal exists, because a new API key would disconnect their accounts.
        await api.save(
          encodePath`/principals/${name}`,
          { role: formValues.getText("role"), groups: formValues.getList("groups") },
          undefined,
        );
        const { key } = await api
          .post<{ key: string }>("/keys", { principal: name, agent })
          .catch((error: unknown) => {
            throw new Error(
              `${name} was added, but has no API key. Create one on their page. ${getErrorMessage(error)}`,
            );
          });
        close();
        showApiKey(name, key);
      }}
    >
      <TextField
        name="name"
        label="Name"
        placeholder="support-bot"
        hint="SSO users are added automatically at their first sign-in."
        required
      />
      <RoleAndGroupsFields />
      <CheckboxField
        name="apiAccess"
        label="Let the key use Studio and the admin API"
        hint="Leave this off for an agent, so that its key only calls tools. An admin's or auditor's key always has this access."
      />
    </Form>
  ));
}

export function openEditPersonDialog(name: string): void {
  const principalPath = encodePath`/principals/${name}`;
  openDialog(`Edit ${name}`, (close) => (
    <FetchOnce fetchData={() => api.getVersioned<PrincipalView>(principalPath)}>
      {({ value: person, version }) => (
        <Form
          submitLabel="Save"
          onCancel={close}
          onSubmit={async (formValues) => {
            const groups = formValues.getList("groups") ?? [];
            await api.save(
              principalPath,
              { role: formValues.getText("role"), groups, disabled: formValues.isChecked("disabled") },
              version,
            );
            close();
            showToast(`Saved ${name}`);
          }}
        >
          {name === currentUser.principal && (
            <Notice tone="warning">
              You are editing yourself. Only another admin can restore permissions that you remove.
            </Notice>
          )}
          <RoleAndGroupsFields person={person} />
          <CheckboxField
            name="disabled"
            label="Disabled"
            hint="Blocks their sign-ins, API keys and clients at once. Enabling them again restores their keys, but a client that was refused meanwhile may have to sign in again."
            checked={person.disabled}
          />
        </Form>
      )}
    </FetchOnce>
  ));
}

function RoleAndGroupsFields({ person }: { person?: PrincipalView }): VNode {
  const hint = person?.provider
    ? "Each sign-in replaces the groups that came from the identity provider, so one of those that you remove comes back. Groups that you add here stay."
    : "Press Enter after each.";
  return (
    <>
      <SelectField name="role" label="Role" options={ROLES} value={person?.role} />
      <ListField
        name="groups"
        label="Groups"
        hint={hint}
        values={person?.groups}
        suggestions={useSubjectSuggestions().groups}
      />
    </>
  );
}
