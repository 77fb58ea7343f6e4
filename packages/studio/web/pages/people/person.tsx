import type { VNode } from "preact";
import type { PrincipalView } from "#admin/routes/principals.ts";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { Button, LinkButton } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { DescriptionList } from "#studio/web/components/description-list.tsx";
import { Card, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api } from "#studio/web/data/api.ts";
import { canEdit, currentUser } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { humanizeCode } from "#studio/web/format.ts";
import { createHref, navigateTo } from "#studio/web/navigation.ts";
import { EffectivePermissions } from "#studio/web/pages/rules/effective-permissions.tsx";
import { ApiKeysCard } from "./api-keys.tsx";
import { openEditPersonDialog } from "./person-form.tsx";

export function PersonPage({ name }: { name: string }): VNode {
  const person = useQuery(() => api.get<PrincipalView>(encodePath`/principals/${name}`));
  const { value } = person;

  const actions = (
    <>
      <LinkButton icon="list" href={createHref("/audit", { principal: name })}>
        Activity
      </LinkButton>
      {canEdit && value && (
        <>
          <Button onClick={() => openEditPersonDialog(name)}>Edit</Button>
          <Button kind="danger" onClick={() => confirmRemovePerson(value)}>
            Remove
          </Button>
        </>
      )}
    </>
  );

  return (
    <Page
      title={name}
      parent={["People", createHref("/people")]}
      badges={value?.disabled && <Badge tone="warning">Disabled</Badge>}
      actions={actions}
    >
      <QueryView query={person}>
        {({ role, groups, provider, createdAt }) => (
          <>
            <Card padded>
              <DescriptionList
                items={{
                  Role: humanizeCode(role),
                  Groups: groups.length === 0 ? "None" : <TagList names={groups} showAll />,
                  "Signs in with": provider?.issuer ?? "An API key",
                  "Last sign-in": provider && <LastSignIn at={provider.signedInAt} />,
                  Added: <Timestamp at={createdAt} format="full" />,
                }}
              />
            </Card>
            <Card title="Effective permissions">
              <EffectivePermissions principal={name} />
            </Card>
            <ApiKeysCard principal={name} role={role} usesSso={provider !== undefined} />
          </>
        )}
      </QueryView>
    </Page>
  );
}

/** A refused sign-in resets the time to the epoch, which stops the person's keys and clients. */
function LastSignIn({ at }: { at: string }): VNode {
  return Date.parse(at) === 0 ? <span>Refused by "Who may sign in"</span> : <Timestamp at={at} />;
}

function confirmRemovePerson({ name, provider, disabled }: PrincipalView): void {
  const principalPath = encodePath`/principals/${name}`;

  async function disablePerson(closeDialog: () => void): Promise<void> {
    await api.put(principalPath, { disabled: true });
    closeDialog();
    showToast(`Disabled ${name}`);
  }

  openConfirmDialog({
    title: `Remove ${name}?`,
    consequence: [
      name === currentUser.principal && "This is you: removing or disabling yourself signs you out at once.",
      provider &&
        `This does not keep ${name} out: while the identity provider and "Who may sign in" admit them, their next sign-in adds them again as a member. To keep them out, ${disabled ? "leave them disabled" : "disable them"} instead.`,
      "Removing them deletes their API keys and connected accounts, and signs out their clients. Servers that are private to them stop working. Their records stay in the audit log.",
    ]
      .filter(Boolean)
      .join(" "),
    renderAlternative: (close) =>
      !disabled && <Button onClick={() => disablePerson(close)}>Disable instead</Button>,
    submitLabel: "Remove",
    async onConfirm() {
      await api.delete(principalPath);
      navigateTo(createHref("/people"));
    },
    successMessage: `Removed ${name}`,
  });
}
