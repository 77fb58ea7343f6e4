import type { VNode } from "preact";
import type { HealthView } from "#admin/routes/health.ts";
import type { ServerView } from "#admin/server-view.ts";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { Button, LinkButton } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { StatGrid } from "#studio/web/components/description-list.tsx";
import { replaceFieldNames } from "#studio/web/components/field-errors.ts";
import { ErrorNotice, Notice } from "#studio/web/components/notice.tsx";
import { Card, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { Tabs } from "#studio/web/components/tabs.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canCallTools, canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatNumber, formatPercent, formatRelativeTime } from "#studio/web/format.ts";
import { createHref, getQueryParams, navigateTo } from "#studio/web/navigation.ts";
import { ConnectButton } from "#studio/web/pages/connect/accounts.tsx";
import { formatCount } from "#util/plural.ts";
import { PendingChanges } from "./changes.tsx";
import { useMaySetCommands } from "./command-options.tsx";
import { ServerForm } from "./server-form.tsx";
import { ServerTools } from "./server-tools.tsx";
import {
  countPendingChanges,
  describePendingChanges,
  formatServerSource,
  OwnerBadge,
  SERVER_STATUSES,
  ServerStatusBadge,
} from "./status.tsx";

const MAX_VISIBLE_PROBLEMS = 10;

export function ServerPage({ name }: { name: string }): VNode {
  const serverQuery = useQuery(() => api.getVersioned<ServerView>(encodePath`/servers/${name}`));
  const server = serverQuery.value?.value;
  const maySetCommands = useMaySetCommands();

  const actions = server && (
    <>
      <LinkButton icon="list" href={createHref("/audit", { server: name })}>
        Activity
      </LinkButton>
      {canEdit && (
        <>
          <Button icon="refresh" onClick={() => syncServer(name)}>
            Sync now
          </Button>
          {server.package && maySetCommands && <Button onClick={() => upgradeServer(name)}>Upgrade</Button>}
          <Button kind="danger" onClick={() => confirmRemoveServer(server)}>
            Remove
          </Button>
        </>
      )}
    </>
  );

  return (
    <Page
      title={name}
      parent={["Servers", createHref("/servers")]}
      badges={
        server && (
          <>
            <ServerStatusBadge status={server.status} />
            <OwnerBadge owner={server.owner} />
            {server.package && <Badge>Version {server.package.version}</Badge>}
          </>
        )
      }
      description={server && <code>{formatServerSource(server)}</code>}
      actions={actions}
    >
      <QueryView query={serverQuery}>
        {(versioned) => (
          <>
            <ServerProblems server={versioned.value} />
            <ServerHealthStats server={versioned.value} />
            <ServerTabs stored={versioned} />
          </>
        )}
      </QueryView>
    </Page>
  );
}

function ServerProblems({ server }: { server: ServerView }): VNode | null {
  const { name, title, status, problems, auth } = server;
  const connectButton = canCallTools && (
    <ConnectButton account={{ server: name, title, authType: auth.type }} />
  );
  const settingsLink = canEdit && (
    <LinkButton small href={createHref(encodePath`/servers/${name}`, { tab: "settings" })}>
      Update the credential
    </LinkButton>
  );
  const credentialAction =
    auth.type === "user-oauth" || auth.type === "user-token" ? connectButton : settingsLink;

  if (status === "awaiting_connection") {
    return (
      <Notice tone="warning" action={connectButton}>
        This server uses each person's own account. {problems.join(" ")}
      </Notice>
    );
  }
  if (status === "installing")
    return <Notice tone="info">Its package is being installed, which can take a few minutes.</Notice>;
  if (problems.length === 0) return null;

  const overflowLines =
    problems.length > MAX_VISIBLE_PROBLEMS ? [`And ${problems.length - MAX_VISIBLE_PROBLEMS} more.`] : [];
  return (
    <Notice
      tone={status === "ready" ? "warning" : "error"}
      action={status === "unauthorized" && credentialAction}
    >
      {replaceFieldNames([...problems.slice(0, MAX_VISIBLE_PROBLEMS), ...overflowLines].join("\n"))}
    </Notice>
  );
}

function ServerHealthStats({ server }: { server: ServerView }): VNode {
  const healthQuery = useQuery(() => api.listAll<HealthView>("/health", { server: server.name }));
  const [health] = healthQuery.value ?? [];
  const { toolCount, promptCount, lastSyncAt, lastError } = server;
  const failingTools = health?.failingWhileWaiting.map(({ tool }) => tool) ?? [];

  return (
    <>
      <ErrorNotice error={healthQuery.error} retry={healthQuery.retry} />
      {failingTools.length > 0 && (
        <Notice tone="warning">
          These tools are failing while their changes are pending review, so agents may be using an outdated
          schema: <TagList names={failingTools} />
        </Notice>
      )}
      <StatGrid
        stats={[
          {
            label: "Tools",
            value: formatNumber(toolCount),
            note: promptCount > 0 ? `and ${formatCount(promptCount, "prompt")}` : "available",
          },
          { label: "Calls", value: health && formatNumber(health.calls), note: "in the last 24 hours" },
          {
            label: "Failed",
            value: health && formatPercent(health.errors, health.calls),
            note: health && formatCount(health.errors, "call"),
          },
          {
            label: "Last sync",
            value: lastSyncAt ? <Timestamp at={lastSyncAt} /> : "Never",
            note: lastError && `last failed ${formatRelativeTime(lastError.time)}`,
          },
        ]}
      />
    </>
  );
}

function ServerTabs({ stored }: { stored: Versioned<ServerView> }): VNode {
  const { value: server, version } = stored;
  const pendingChangeCount = countPendingChanges(server);
  const { tab = pendingChangeCount > 0 ? "changes" : "tools" } = getQueryParams();

  return (
    <>
      <Tabs
        label="About this server"
        current={tab}
        tabs={[
          ["tools", "Tools"],
          ["changes", pendingChangeCount > 0 ? `Changes (${formatNumber(pendingChangeCount)})` : "Changes"],
          ["settings", "Settings"],
        ]}
        getHref={(id) => createHref(encodePath`/servers/${server.name}`, { tab: id })}
      />
      {tab === "changes" ? (
        <PendingChanges name={server.name} />
      ) : tab === "settings" ? (
        <div class="narrow">
          <Card padded>
            <ServerForm
              key={version}
              kind={server.command ? "command" : server.openapi ? "openapi" : "url"}
              stored={stored}
            />
          </Card>
        </div>
      ) : (
        <ServerTools server={server} />
      )}
    </>
  );
}

async function syncServer(name: string): Promise<void> {
  const server = await api.post<ServerView>(encodePath`/servers/${name}/sync`);
  const { status, toolCount } = server;
  showToast(
    status === "ready"
      ? `Synced ${formatCount(toolCount, "tool")}${describePendingChanges(server)}`
      : `Not synced: ${SERVER_STATUSES[status][1].toLowerCase()}`,
  );
}

async function upgradeServer(name: string): Promise<void> {
  const server = await api.post<ServerView>(encodePath`/servers/${name}/upgrade`);
  showToast(
    server.status === "installing"
      ? "Installing"
      : `Version ${server.package?.version} is in use${describePendingChanges(server)}`,
  );
}

function confirmRemoveServer({ name, toolCount }: ServerView): void {
  openConfirmDialog({
    title: `Remove ${name}?`,
    consequence: `Agents lose its ${formatCount(toolCount, "tool")} immediately, and its settings and credentials are deleted. Its records stay in the audit log.`,
    submitLabel: "Remove",
    async onConfirm() {
      await api.delete(encodePath`/servers/${name}`);
      navigateTo(createHref("/servers"));
    },
    successMessage: `Removed ${name}`,
  });
}
