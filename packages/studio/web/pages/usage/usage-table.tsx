import type { VNode } from "preact";
import type { UsageView } from "#admin/routes/usage.ts";
import { Card, NoResults } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { SearchBox } from "#studio/web/components/search-box.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Tabs } from "#studio/web/components/tabs.tsx";
import { api } from "#studio/web/data/api.ts";
import { canAudit } from "#studio/web/data/current-user.ts";
import { appendQuery } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { matchesFilter } from "#studio/web/format.ts";
import { createHref, getQueryParams } from "#studio/web/navigation.ts";
import { addDays, type UsagePeriod } from "./period.tsx";
import { createUsageColumns } from "./usage-columns.tsx";

const ALL_GROUPINGS = [
  ["tool", "Tool"],
  ["server", "Server"],
  ["principal", "Person or agent"],
  ["group", "Group"],
  ["day", "Day"],
] as const;
type Grouping = (typeof ALL_GROUPINGS)[number];

/** A member's totals are only their own, so grouping them by principal or group says nothing. */
export const GROUPINGS = ALL_GROUPINGS.filter(([id]) => canAudit || (id !== "principal" && id !== "group"));

export function getSelectedGrouping(): Grouping {
  return GROUPINGS.find(([id]) => id === getQueryParams().groupBy) ?? ALL_GROUPINGS[0];
}

/** Every row of the selected grouping, so that sorting covers all of them. */
export function UsageTable({ period }: { period: UsagePeriod }): VNode {
  const [groupBy, title] = getSelectedGrouping();
  const usageQuery = useQuery(
    () => api.listAll<UsageView>("/usage", { groupBy, ...period }),
    [groupBy, period],
  );
  const hasSearches = groupBy !== "tool" && groupBy !== "server";

  function renderTable(items: UsageView[]): VNode {
    if (items.length === 0) return <p class="card-body muted">No calls in this period.</p>;

    const rows = items.filter(({ key }) => matchesFilter(getQueryParams().q ?? "", key));
    if (rows.length === 0) return <NoResults />;
    return (
      <Table
        rows={rows}
        getKey={({ key }) => key}
        defaultSort={groupBy === "day" ? "-day" : "-calls"}
        columns={[
          {
            title,
            kind: "main",
            getSortValue: ({ key }) => key,
            cell: ({ key }) => (
              <ItemTitle>
                <a href={createDetailsHref(groupBy, key, period)}>{key}</a>
              </ItemTitle>
            ),
          },
          ...createUsageColumns(
            [
              "Calls",
              "Succeeded",
              "Failed",
              "Other",
              "Rejected",
              ...(hasSearches ? (["Searches"] as const) : []),
              "Median",
              "p95",
            ],
            (usage: UsageView) => usage,
          ),
        ]}
      />
    );
  }

  return (
    <Card
      title="Breakdown"
      description="Other calls were cancelled or blocked, still run, or have an unknown outcome. Rejected requests never ran."
    >
      <div class="toolbar">
        <Tabs
          variant="segments"
          label="Breakdown"
          current={groupBy}
          tabs={GROUPINGS}
          getHref={(id) => appendQuery(location.pathname, { ...getQueryParams(), groupBy: id, q: undefined })}
        />
        <SearchBox label="Filter rows" />
      </div>
      <div class="wide-table">
        <QueryView query={usageQuery}>{renderTable}</QueryView>
      </div>
    </Card>
  );
}

/** Links a row to its audit records. The audit log reads a bare date in the browser's time zone, so it gets instants. */
function createDetailsHref(groupBy: Grouping[0], key: string, period: UsagePeriod): string {
  if (groupBy === "group") return createHref("/people", { view: "groups" });

  const { from, to } = groupBy === "day" ? { from: key, to: addDays(key, 1) } : period;
  const keyFilter = groupBy === "day" ? {} : { [groupBy]: key };
  return createHref("/audit", { ...keyFilter, from: `${from}T00:00:00Z`, to: `${to}T00:00:00Z` });
}
