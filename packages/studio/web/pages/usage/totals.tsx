import type { VNode } from "preact";
import type { UsageView } from "#admin/routes/usage.ts";
import { StatGrid } from "#studio/web/components/description-list.tsx";
import { ErrorNotice } from "#studio/web/components/notice.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { canAudit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatBytes, formatDuration, formatNumber, formatPercent } from "#studio/web/format.ts";
import { formatCount } from "#util/plural.ts";
import { DailyCallsChart } from "./chart.tsx";
import { addDays, formatPeriod, type UsagePeriod } from "./period.tsx";

/** A longer period is charted by month. */
const MAX_CHART_DAYS = 100;

interface DailyUsage extends ApiPage<UsageView> {
  total: Omit<UsageView, "key">;
}

interface ContextSavingsTotals {
  sessions: number;
  fullBytes: number;
  savedBytes: number;
}

/** Summary statistics and the daily calls chart for `period`. */
export function UsageSummary({ period }: { period: UsagePeriod }): VNode {
  const dailyQuery = useQuery((signal) => fetchDailyUsage(period, signal), [period]);
  const savingsQuery = useQuery(
    async (signal) =>
      canAudit ? api.get<ContextSavingsTotals>("/usage/context", period, signal) : undefined,
    [period],
  );
  const total = dailyQuery.value?.total;

  return (
    <>
      <StatGrid
        stats={[
          {
            label: "Tool calls",
            value: total && formatNumber(total.calls),
            note: total?.calls ? `${formatPercent(total.succeeded, total.calls)} succeeded` : undefined,
          },
          {
            label: "Searches",
            value: total && formatNumber(total.searches),
            note: total?.searches
              ? `${formatPercent(total.emptySearches, total.searches)} found nothing`
              : undefined,
          },
          {
            label: "Median latency",
            value: total?.latencyMs && formatDuration(total.latencyMs.p50),
            note: total?.latencyMs && `p95: ${formatDuration(total.latencyMs.p95)}`,
          },
          canAudit
            ? { label: "Context saved", ...getSavingsStat(savingsQuery.value) }
            : { label: "Rejected requests", value: total && formatNumber(total.refused) },
        ]}
      />
      <ErrorNotice error={savingsQuery.error} retry={savingsQuery.retry} />
      <Card title={`Calls, ${formatPeriod(period)}`}>
        <QueryView query={dailyQuery}>
          {({ items }) =>
            items.some(({ calls, refused }) => calls + refused > 0) ? (
              <DailyCallsChart days={listChartKeys(period, items)} usage={items} />
            ) : (
              <EmptyState icon="chart" title="No calls in this period">
                Each call shows here as soon as a connected agent makes it.
              </EmptyState>
            )
          }
        </QueryView>
      </Card>
    </>
  );
}

async function fetchDailyUsage(period: UsagePeriod, signal: AbortSignal): Promise<DailyUsage> {
  const firstPage = await api.get<DailyUsage>("/usage", period, signal);
  return firstPage.nextCursor === undefined
    ? firstPage
    : { ...firstPage, items: await api.listAll("/usage", period) };
}

/** Returns the days of `period` or, for a long one, the months from the first to the last that `usage` has. */
function listChartKeys({ from, to }: UsagePeriod, usage: readonly UsageView[]): string[] {
  const isLong = addDays(from, MAX_CHART_DAYS) < to;
  const [firstDay = from, lastDay = from] = isLong
    ? [usage[0]?.key, usage.at(-1)?.key]
    : [from, addDays(to, -1)];

  const keys = new Set<string>();
  for (let day = firstDay; day <= lastDay; day = addDays(day, 1)) keys.add(isLong ? day.slice(0, 7) : day);
  return [...keys];
}

function getSavingsStat(savings: ContextSavingsTotals | undefined): {
  value: string | undefined;
  note?: string;
} {
  if (!savings?.sessions) return { value: undefined, note: "compared with listing every tool" };

  const { savedBytes, fullBytes, sessions } = savings;
  if (savedBytes <= 0) return { value: "None", note: "Listing every tool would use less context" };
  return {
    value: formatBytes(savedBytes),
    note: `${formatPercent(savedBytes, fullBytes)} less, in ${formatCount(sessions, "session")}`,
  };
}
