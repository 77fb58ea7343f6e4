import type { VNode } from "preact";
import type { ServerView } from "#admin/server-view.ts";
import { CheckboxField, TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { createHref, navigateTo } from "#studio/web/navigation.ts";
import { CredentialFields, readServerAuth } from "./credential-fields.tsx";
import { ResultFields, readResultSettings } from "./result-fields.tsx";
import { describePendingChanges } from "./status.tsx";
import { readTransport, type ServerKind, TransportFields } from "./transport-fields.tsx";

export const NAME_HINT = "Lower-case letters, digits and hyphens. Its tools are called NAME__tool.";

/** Edits the server `stored`, or adds a new server if it is omitted. */
export function ServerForm({ kind, stored }: { kind: ServerKind; stored?: Versioned<ServerView> }): VNode {
  const server = stored?.value;

  async function saveServer(formValues: FormValues): Promise<void> {
    const name = server?.name ?? formValues.getPathSegment("name");
    const definition = {
      ...readTransport(formValues, kind, server),
      ...(kind !== "command" && { auth: readServerAuth(formValues) }),
      title: formValues.getText("title"),
      description: formValues.getText("description"),
      category: formValues.getText("category"),
      owner: formValues.getText("owner") ?? null,
      timeoutSeconds: formValues.getNumber("timeoutSeconds"),
      ...readResultSettings(formValues),
      changes: formValues.isChecked("review") ? "review" : "accept",
      tools: server?.tools,
    };

    const savedServer = await api.save<ServerView>(encodePath`/servers/${name}`, definition, stored?.version);
    showToast(`${server ? "Saved" : "Added"} ${name}${describePendingChanges(savedServer)}`);
    if (server === undefined) navigateTo(createHref(encodePath`/servers/${name}`));
  }

  return (
    <Form submitLabel={server ? "Save" : "Add server"} readOnly={!canEdit} onSubmit={saveServer}>
      {server === undefined && <TextField name="name" label="Name" hint={NAME_HINT} required />}
      <TransportFields kind={kind} server={server} />
      {kind !== "command" && <CredentialFields auth={server?.auth} redirectUri={server?.redirectUri} />}

      <Disclosure title="More settings" open={server !== undefined}>
        <div class="fields">
          <TextField name="title" label="Title" value={server?.title} placeholder="From the server" />
          <TextField
            name="category"
            label="Category"
            value={server?.category}
            placeholder="The server name"
          />
          <TextField
            name="timeoutSeconds"
            label="Timeout (seconds)"
            type="number"
            value={server?.timeoutSeconds}
            placeholder="The maximum"
          />
        </div>
        <ResultFields settings={server} />
        <TextField
          name="description"
          label="Description"
          hint="Shown to people, and indexed for search."
          value={server?.description}
          rows={2}
        />
        <TextField
          name="owner"
          label="Private to"
          hint="The only principal who can use this server. Leave it blank to share the server and its credentials."
          value={server?.owner ?? undefined}
        />
        <CheckboxField
          name="review"
          label="Review changed tools before agents see them"
          hint="Protects against tool poisoning: models follow tool descriptions, and a server can rewrite them at any time."
          checked={server?.changes !== "accept"}
        />
      </Disclosure>
    </Form>
  );
}
