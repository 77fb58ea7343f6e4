import type { VNode } from "preact";
import type { RecordView } from "#audit/records/views.ts";
import { LinkButton } from "#studio/web/components/button.tsx";
import { Card, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { LOCAL_TIME_ZONE } from "#studio/web/components/time.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { canAudit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { createHref } from "#studio/web/navigation.ts";
import { RecordTable } from "#studio/web/pages/audit/record.tsx";
import { createPeriod } from "#studio/web/pages/usage/period.tsx";
import { UsageSummary } from "#studio/web/pages/usage/totals.tsx";
import { AlertList } from "./alert-list.tsx";
import { OnboardingChecklist } from "./onboarding.tsx";

export function OverviewPage(): VNode {
  const calls = useQuery(() => api.get<ApiPage<RecordView>>("/audit", { kind: "call", limit: 6 }));

  const auditLogLink = (
    <LinkButton small href={createHref("/audit")}>
      Audit log
    </LinkButton>
  );

  return (
    <Page title="Overview" timeZone={canAudit ? "UTC" : LOCAL_TIME_ZONE}>
      <AlertList />
      <QueryView query={calls}>
        {({ items, nextCursor }) =>
          items.length === 0 && nextCursor === undefined ? (
            <OnboardingChecklist />
          ) : (
            <>
              {canAudit && <UsageSummary period={createPeriod(30)} />}
              <Card title={canAudit ? "Latest calls" : "Your latest calls"} actions={auditLogLink}>
                <RecordTable records={items} relativeTimes />
              </Card>
            </>
          )
        }
      </QueryView>
    </Page>
  );
}
