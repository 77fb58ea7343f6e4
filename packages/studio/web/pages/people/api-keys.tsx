import type { VNode } from "preact";
import type { KeyView } from "#admin/routes/keys.ts";
import { toKeyScope } from "#core/client-setup.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { OneTimeSecret } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Form } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit, currentUser, leaveForSignIn } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatRelativeTime } from "#studio/web/format.ts";
import { ToolsetField } from "#studio/web/pages/rules/toolsets.tsx";
import { DAY } from "#util/size-limits.ts";

const EXPIRY_OPTIONS = [
  ["7", "In 7 days"],
  ["30", "In 30 days"],
  ["90", "In 90 days"],
  ["365", "In a year"],
] as const;

/** Lists the API keys of `principal`. If `usesSso` is set, only that principal can create them. */
export function ApiKeysCard({
  principal,
  role = currentUser.role,
  usesSso,
}: {
  principal: string;
  role?: string;
  usesSso?: boolean;
}): VNode {
  const keys = useQuery(() => api.listAll<KeyView>("/keys", { principal }), [principal]);
  const isCurrentUser = principal === currentUser.principal;
  const signInKey = keys.value?.find(({ id }) => id === currentUser.signInKeyId);

  const createButton = (isCurrentUser || (canEdit && !usesSso)) && (
    <Button small icon="plus" onClick={() => openCreateKeyDialog(principal, role, signInKey?.expiresAt)}>
      New API key
    </Button>
  );

  return (
    <Card title={isCurrentUser ? "Your API keys" : "API keys"} actions={createButton}>
      <QueryView query={keys}>
        {(rows) =>
          rows.length === 0 ? (
            <EmptyState icon="key" title="No API keys">
              {createButton
                ? "Create one for an agent that cannot sign in through a browser."
                : "API keys appear here once they are created."}
            </EmptyState>
          ) : (
            <Table
              rows={rows}
              getKey={({ id }) => id}
              columns={[
                {
                  title: "API key",
                  kind: "main",
                  cell: ({ id, label, expiresAt }) => (
                    <ItemTitle note={<code>{id}</code>}>
                      {label ?? "No label"}
                      {id === currentUser.signInKeyId && <Badge tone="info">This session</Badge>}
                      {expiresAt && Date.parse(expiresAt) <= Date.now() && (
                        <Badge tone="warning">Expired</Badge>
                      )}
                    </ItemTitle>
                  ),
                },
                {
                  title: "Scope",
                  kind: "nowrap",
                  cell: formatKeyScope,
                },
                { title: "Created", kind: "nowrap", cell: ({ createdAt }) => <Timestamp at={createdAt} /> },
                {
                  title: "Last used",
                  kind: "nowrap",
                  cell: ({ lastUsedAt }) => (lastUsedAt ? <Timestamp at={lastUsedAt} /> : "Not recorded"),
                },
                {
                  title: "Expires",
                  kind: "nowrap",
                  cell: ({ expiresAt }) => (expiresAt ? <Timestamp at={expiresAt} /> : "Never"),
                },
                (isCurrentUser || canEdit) && {
                  title: "Actions",
                  kind: "actions",
                  cell: (key) => (
                    <Button
                      small
                      label={`Revoke ${key.label ?? key.id}`}
                      onClick={() => confirmRevokeKey(key)}
                    >
                      Revoke
                    </Button>
                  ),
                },
              ]}
            />
          )
        }
      </QueryView>
    </Card>
  );
}

function formatKeyScope({ agent, toolset, access }: KeyView): string {
  const restrictions = [toolset && `Toolset ${toolset}`, access && "Read-only"].filter(Boolean);
  return restrictions.join(" · ") || (agent ? "MCP only" : "MCP and API");
}

/** A key cannot outlive the key that issues it, whose expiry is `maxExpiresAt`, and inherits that by default. */
function listExpiryOptions(maxExpiresAt: string | undefined): (readonly [days: string, label: string])[] {
  if (maxExpiresAt === undefined) return [["", "Never"], ...EXPIRY_OPTIONS];
  return [
    ["", `With the key that you signed in with (${formatRelativeTime(maxExpiresAt)})`],
    ...EXPIRY_OPTIONS.filter(([days]) => Date.now() + Number(days) * DAY < Date.parse(maxExpiresAt)),
  ];
}

function openCreateKeyDialog(principal: string, role: string, maxExpiresAt: string | undefined): void {
  // An auditor cannot call tools, and another admin needs a key to sign in.
  const needsApiAccess = role === "auditor" || (role === "admin" && principal !== currentUser.principal);

  openDialog("New API key", (close) => (
    <Form
      submitLabel="Create API key"
      onCancel={close}
      onSubmit={async (formValues) => {
        const days = formValues.getNumber("days");
        const expiresAt = days && new Date(Date.now() + days * DAY).toISOString();
        const { key } = await api.post<{ key: string }>("/keys", {
          principal,
          label: formValues.getText("label"),
          expiresAt,
          agent: !formValues.isChecked("apiAccess"),
          ...toKeyScope({
            readOnly: formValues.isChecked("readOnly"),
            toolset: formValues.getText("toolset"),
          }),
        });
        close();
        showApiKey(principal, key);
      }}
    >
      {principal !== currentUser.principal && (
        <Notice tone="warning">
          You will see this key, so any accounts that {principal} has connected are disconnected.
        </Notice>
      )}
      <TextField name="label" label="Label" hint="What the key is for." />
      <SelectField
        name="days"
        paths={["expiresAt"]}
        invalidMessage="must not be later than the expiry of the key that you signed in with"
        label="Expires"
        options={listExpiryOptions(maxExpiresAt)}
      />
      <ToolsetField />
      <CheckboxField name="readOnly" label="Read-only tools only" />
      <CheckboxField
        name="apiAccess"
        paths={["agent"]}
        label="Let the key use Studio and the admin API"
        hint="Leave this off for an agent, so that its key only calls tools."
        invalidMessage="cannot be combined with a toolset or with read-only tools"
        checked={needsApiAccess}
      />
    </Form>
  ));
}

export function showApiKey(principal: string, key: string): void {
  openDialog(`API key for ${principal}`, () => <OneTimeSecret secret={key} label="API key" />);
}

function confirmRevokeKey({ id, label }: KeyView): void {
  const isSignInKey = id === currentUser.signInKeyId;

  async function revokeKey(): Promise<void> {
    await api.delete(encodePath`/keys/${id}`);
    if (isSignInKey) leaveForSignIn();
  }

  openConfirmDialog({
    title: `Revoke ${label ?? "this API key"}?`,
    consequence:
      "The key stops working immediately, as do the browsers and clients that signed in with it. So do the keys that were issued with it, unless you are signed in with this key or one of those. This cannot be undone.",
    details: isSignInKey && (
      <Notice tone="warning">
        You signed in with this key, so you will be signed out. To sign in again, you need SSO or another key
        that can use Studio.
      </Notice>
    ),
    submitLabel: "Revoke",
    onConfirm: revokeKey,
    successMessage: "Revoked the API key",
  });
}
