import type { VNode } from "preact";
import { Page } from "#studio/web/components/page.tsx";
import { canAudit } from "#studio/web/data/current-user.ts";
import { UsageExportButton } from "./export.tsx";
import { FailedSearches } from "./failed-searches.tsx";
import { getSelectedPeriod, PeriodSelector } from "./period.tsx";
import { UsageSummary } from "./totals.tsx";
import { UnusedTools } from "./unused-tools.tsx";
import { UsageTable } from "./usage-table.tsx";

export function UsagePage(): VNode {
  const period = getSelectedPeriod();

  return (
    <Page
      title={canAudit ? "Usage" : "Your usage"}
      description="Computed from the audit log, up to the latest request."
      timeZone="UTC"
      actions={<UsageExportButton period={period} />}
    >
      <PeriodSelector />
      <UsageSummary period={period} />
      <UsageTable period={period} />
      {canAudit && (
        <>
          <FailedSearches period={period} />
          <UnusedTools period={period} />
        </>
      )}
    </Page>
  );
}
