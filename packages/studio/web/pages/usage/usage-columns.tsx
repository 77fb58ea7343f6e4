import type { UsageView } from "#admin/routes/usage.ts";
import type { Column } from "#studio/web/components/table.tsx";
import { formatDuration, formatNumber } from "#studio/web/format.ts";

type Metric = [getValue: (usage: UsageView) => number | undefined, format?: (value: number) => string];

const METRICS = {
  Calls: [({ calls }) => calls],
  Succeeded: [({ succeeded }) => succeeded],
  Failed: [({ errors }) => errors],
  Other: [({ calls, succeeded, errors }) => calls - succeeded - errors],
  Rejected: [({ refused }) => refused],
  Searches: [({ searches }) => searches],
  Median: [({ latencyMs }) => latencyMs?.p50, formatDuration],
  p95: [({ latencyMs }) => latencyMs?.p95, formatDuration],
} satisfies Record<string, Metric>;

/** Returns a sortable column for each of `titles`. A row for which `getUsage` has no figure shows a dash. */
export function createUsageColumns<Row>(
  titles: readonly (keyof typeof METRICS)[],
  getUsage: (row: Row) => UsageView | undefined,
): Column<Row>[] {
  return titles.map((title) => {
    const [getMetric, format = formatNumber]: Metric = METRICS[title];
    const getValue = (row: Row): number | undefined => {
      const usage = getUsage(row);
      return usage && getMetric(usage);
    };
    return {
      title,
      kind: "number",
      getSortValue: (row) => getValue(row) ?? -1,
      cell(row) {
        const value = getValue(row);
        return value === undefined ? "–" : format(value);
      },
    };
  });
}
