import type { VNode } from "preact";
import type { RecordView } from "#audit/records/views.ts";
import { Button } from "#studio/web/components/button.tsx";
import { Card, EmptyState, Page } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { LOCAL_TIME_ZONE } from "#studio/web/components/time.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { canAudit } from "#studio/web/data/current-user.ts";
import { refreshLists } from "#studio/web/navigation.ts";
import { ExportButton } from "./export.tsx";
import { FilterForm, getActiveFilters, toApiFilters } from "./filters.tsx";
import { NoMatches } from "./name-suggestions.tsx";
import { RecordTable } from "./record.tsx";

const FILTER_NAMES = [
  "q",
  "principal",
  "tool",
  "server",
  "session",
  "kind",
  "outcome",
  "from",
  "to",
] as const;
const PAGE_SIZE = 50;

export function AuditLogPage(): VNode {
  const filters = getActiveFilters(FILTER_NAMES);

  const actions = (
    <>
      <Button icon="refresh" onClick={refreshLists}>
        Refresh
      </Button>
      <ExportButton filters={filters} />
    </>
  );
  const scopeDescription = canAudit ? "Who did what and why" : "What you and your agents did";

  return (
    <Page
      title="Audit log"
      description={`${scopeDescription}, newest first. Records hold no results, and only the arguments that an admin selects.`}
      timeZone={LOCAL_TIME_ZONE}
      actions={actions}
    >
      <Card>
        <PaginatedList
          dependencies={[filters]}
          renderFilters={(error) => <FilterForm names={FILTER_NAMES} error={error} />}
          fetchPage={async (cursor, signal) =>
            api.get<ApiPage<RecordView>>(
              "/audit",
              { ...toApiFilters(filters), cursor, limit: PAGE_SIZE },
              signal,
            )
          }
          renderEmpty={() =>
            Object.keys(filters).length > 0 ? <NoMatches filters={filters} /> : <NoRecords />
          }
        >
          {(records) => <RecordTable records={records} />}
        </PaginatedList>
      </Card>
    </Page>
  );
}

function NoRecords(): VNode {
  return (
    <EmptyState icon="list" title="No audit records yet">
      Each search and call of a connected client appears here.
    </EmptyState>
  );
}
