import type { VNode } from "preact";
import type { RecordView } from "#audit/records/views.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { RecordButton } from "#studio/web/pages/audit/record.tsx";
import type { UsagePeriod } from "./period.tsx";

/** The number of searches scanned per page. The API returns only the failed ones. */
const SEARCHES_PER_PAGE = 25;

type FailedSearchRecord = RecordView & { result: "nothing_found" | "no_call" };

export function FailedSearches({ period }: { period: UsagePeriod }): VNode {
  return (
    <Card
      title="Failed searches"
      description="Searches that found no usable tool. Add a server, or add keywords to a tool."
    >
      <PaginatedList
        dependencies={[period]}
        fetchPage={(cursor, signal) =>
          api.get<ApiPage<FailedSearchRecord>>(
            "/usage/searches",
            { ...period, cursor, limit: SEARCHES_PER_PAGE },
            signal,
          )
        }
        renderEmpty={() => (
          <EmptyState icon="search" title="No failed searches">
            A search shows here if it finds nothing, or if no call follows it.
          </EmptyState>
        )}
      >
        {(searches) => (
          <div class="clickable-rows">
            <Table
              showAll
              rows={searches}
              getKey={({ id }) => id}
              columns={[
                {
                  title: "Search",
                  kind: "main",
                  cell: (search) => (
                    <ItemTitle note={search.objective}>
                      <RecordButton record={search}>{search.query}</RecordButton>
                    </ItemTitle>
                  ),
                },
                { title: "By", cell: ({ principal }) => principal },
                { title: "Time", kind: "nowrap", cell: ({ time }) => <Timestamp at={time} /> },
                {
                  title: "Result",
                  kind: "nowrap",
                  cell: ({ result }) =>
                    result === "no_call" ? (
                      <Badge>Led to no call</Badge>
                    ) : (
                      <Badge tone="warning">No results</Badge>
                    ),
                },
              ]}
            />
          </div>
        )}
      </PaginatedList>
    </Card>
  );
}
