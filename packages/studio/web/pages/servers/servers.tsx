import type { VNode } from "preact";
import type { HealthView } from "#admin/routes/health.ts";
import type { ServerView } from "#admin/server-view.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { LinkButton } from "#studio/web/components/button.tsx";
import { ErrorNotice } from "#studio/web/components/notice.tsx";
import { Card, EmptyState, NoResults, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { SearchBox } from "#studio/web/components/search-box.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatNumber, formatPercent, matchesFilter } from "#studio/web/format.ts";
import { createHref, getQueryParams } from "#studio/web/navigation.ts";
import { formatCount } from "#util/plural.ts";
import {
  countPendingChanges,
  formatServerSource,
  OwnerBadge,
  SERVER_STATUSES,
  ServerStatusBadge,
} from "./status.tsx";

export function ServersPage(): VNode {
  const servers = useQuery(() => api.listAll<ServerView>("/servers"));

  const addButton = canEdit && (
    <LinkButton kind="primary" icon="plus" href={createHref("/add-server")}>
      Add a server
    </LinkButton>
  );

  return (
    <Page
      title="Servers"
      description="Upstream servers, and their health over the last 24 hours."
      actions={addButton}
    >
      <Card>
        <QueryView query={servers}>
          {(allServers) =>
            allServers.length === 0 ? (
              <EmptyState icon="server" title="No servers yet">
                {canEdit
                  ? "Add one by its URL, from a registry, from OpenAPI, or by pasting a client's configuration."
                  : "An admin can add the first."}
              </EmptyState>
            ) : (
              <ServerTable servers={allServers} />
            )
          }
        </QueryView>
      </Card>
    </Page>
  );
}

function ServerTable({ servers }: { servers: ServerView[] }): VNode {
  const health = useQuery(
    async () => new Map((await api.listAll<HealthView>("/health")).map((item) => [item.name, item])),
  );
  const { q = "" } = getQueryParams();

  const getSortRank = (server: ServerView): number =>
    Number(server.status === "ready" && !server.pendingChanges);
  const rows = servers
    .filter(({ name, title, description, category, status }) =>
      matchesFilter(q, name, title, description, category, SERVER_STATUSES[status][1]),
    )
    .sort((left, right) => getSortRank(left) - getSortRank(right));

  function formatMetric({ name }: ServerView, format: (serverHealth: HealthView) => string): string {
    const serverHealth = health.value?.get(name);
    return serverHealth?.calls ? format(serverHealth) : "–";
  }

  return (
    <div class="clickable-rows">
      <div class="toolbar">
        <SearchBox label="Filter servers" />
        <span class="note">
          {formatCount(rows.length, "server")},{" "}
          {formatCount(
            rows.reduce((sum, { toolCount }) => sum + toolCount, 0),
            "tool",
          )}
        </span>
      </div>
      <ErrorNotice error={health.error} retry={health.retry} />
      {rows.length === 0 ? (
        <NoResults />
      ) : (
        <Table
          rows={rows}
          getKey={({ name }) => name}
          columns={[
            {
              title: "Server",
              kind: "main",
              cell: (server) => (
                <ItemTitle note={server.description?.slice(0, 300) || formatServerSource(server)}>
                  <a href={createHref(encodePath`/servers/${server.name}`)}>{server.name}</a>
                  <OwnerBadge owner={server.owner} />
                  {server.pendingChanges && (
                    <Badge tone="info">{formatCount(countPendingChanges(server), "change")} to review</Badge>
                  )}
                </ItemTitle>
              ),
            },
            { title: "Status", kind: "nowrap", cell: ({ status }) => <ServerStatusBadge status={status} /> },
            { title: "Tools", kind: "number", cell: ({ toolCount }) => formatNumber(toolCount) },
            {
              title: "Calls",
              kind: "number",
              cell: (server) => formatMetric(server, ({ calls }) => formatNumber(calls)),
            },
            {
              title: "Failed",
              kind: "number",
              cell: (server) => formatMetric(server, ({ errors, calls }) => formatPercent(errors, calls)),
            },
            {
              title: "Synced",
              kind: "nowrap",
              cell: ({ lastSyncAt }) => (lastSyncAt ? <Timestamp at={lastSyncAt} /> : "Never"),
            },
          ]}
        />
      )}
    </div>
  );
}
