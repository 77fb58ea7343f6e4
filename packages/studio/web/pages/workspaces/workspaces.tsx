import type { VNode } from "preact";
import type { UsageView } from "#admin/routes/usage.ts";
import type { WorkspaceView } from "#admin/routes/workspaces.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { StatGrid } from "#studio/web/components/description-list.tsx";
import { ErrorNotice } from "#studio/web/components/notice.tsx";
import { Card, EmptyState, NoResults, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { SearchBox } from "#studio/web/components/search-box.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { deploymentApi } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { downloadFile, fetchFileParts } from "#studio/web/download.ts";
import { formatNumber, formatPercent, formatRate, matchesFilter } from "#studio/web/format.ts";
import { getQueryParams } from "#studio/web/navigation.ts";
import { formatPeriod, getSelectedPeriod, PeriodSelector } from "#studio/web/pages/usage/period.tsx";
import { createUsageColumns } from "#studio/web/pages/usage/usage-columns.tsx";
import { formatCount } from "#util/plural.ts";
import { openCreateWorkspaceDialog, openManageWorkspaceDialog } from "./workspace-dialogs.tsx";

type UsageMetric = "calls" | "errors" | "refused" | "searches";

export function WorkspacesPage(): VNode {
  const workspaces = useQuery(() => deploymentApi.listAll<WorkspaceView>("/workspaces"));

  const createButton = (
    <Button kind="primary" icon="plus" onClick={openCreateWorkspaceDialog}>
      New workspace
    </Button>
  );

  return (
    <Page
      title="Workspaces"
      description="Each workspace is an isolated tenant."
      timeZone="UTC"
      actions={createButton}
    >
      <QueryView query={workspaces}>
        {(allWorkspaces) =>
          allWorkspaces.length === 0 ? (
            <Card>
              <EmptyState icon="layers" title="No workspaces yet">
                Create one for each company or team. You get an API key for its first admin.
              </EmptyState>
            </Card>
          ) : (
            <WorkspaceUsageTable workspaces={allWorkspaces} />
          )
        }
      </QueryView>
    </Page>
  );
}

function WorkspaceUsageTable({ workspaces }: { workspaces: WorkspaceView[] }): VNode {
  const period = getSelectedPeriod();
  const usage = useQuery(() => deploymentApi.listAll<UsageView>("/usage", period), [period]);
  const usageByWorkspace = new Map(usage.value?.map((item) => [item.key, item]));
  const rows = workspaces.filter(({ id, status }) => matchesFilter(getQueryParams().q ?? "", id, status));

  const sumMetric = (metric: UsageMetric): number =>
    usage.value?.reduce((total, item) => total + item[metric], 0) ?? 0;
  const formatTotal = (metric: UsageMetric): string | undefined =>
    usage.value && formatNumber(sumMetric(metric));
  const periodLabel = formatPeriod(period);

  async function downloadCsv(): Promise<void> {
    downloadFile(
      "usage-by-workspace.csv",
      await fetchFileParts("/api/v1/usage", { ...period, format: "csv" }),
    );
  }

  return (
    <>
      <ErrorNotice error={usage.error} retry={usage.retry} />
      <PeriodSelector />
      <StatGrid
        stats={[
          {
            label: "Workspaces",
            value: formatNumber(workspaces.length),
            note: `${formatNumber(workspaces.filter(({ status }) => status === "suspended").length)} suspended`,
          },
          {
            label: "Tool calls",
            value: formatTotal("calls"),
            note: usage.value && `${formatPercent(sumMetric("errors"), sumMetric("calls"))} failed`,
          },
          { label: "Searches", value: formatTotal("searches"), note: periodLabel },
          { label: "Rejected", value: formatTotal("refused"), note: periodLabel },
        ]}
      />
      <Card>
        <div class="toolbar">
          <SearchBox label="Filter workspaces" />
          <Button icon="download" onClick={downloadCsv}>
            Export usage
          </Button>
        </div>
        {rows.length === 0 ? (
          <NoResults />
        ) : (
          <div class="clickable-rows">
            <Table
              rows={rows}
              getKey={({ id }) => id}
              defaultSort="workspace"
              columns={[
                {
                  title: "Workspace",
                  kind: "main",
                  getSortValue: ({ id }) => id,
                  cell: (workspace) => <WorkspaceTitle workspace={workspace} />,
                },
                ...createUsageColumns(
                  ["Calls", "Succeeded", "Failed", "Rejected", "Searches"],
                  ({ id }: WorkspaceView) => usageByWorkspace.get(id),
                ),
                {
                  title: "Actions",
                  kind: "actions",
                  cell: (workspace) => (
                    <Button
                      small
                      label={`Manage ${workspace.id}`}
                      onClick={() => openManageWorkspaceDialog(workspace)}
                    >
                      Manage
                    </Button>
                  ),
                },
              ]}
            />
          </div>
        )}
      </Card>
    </>
  );
}

function WorkspaceTitle({
  workspace: { id, status, serverCount, toolCount, quota },
}: {
  workspace: WorkspaceView;
}): VNode {
  const notes = [
    formatCount(serverCount, "server"),
    formatCount(toolCount, "tool"),
    ...(quota ? [`quota of ${formatRate(quota)}`] : []),
  ];
  return (
    <ItemTitle note={notes.join(" · ")}>
      <a href={encodePath`/studio/w/${id}`}>{id}</a>
      {status === "suspended" && <Badge tone="warning">Suspended</Badge>}
    </ItemTitle>
  );
}
