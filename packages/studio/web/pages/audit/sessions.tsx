import type { VNode } from "preact";
import type { SessionView } from "#admin/routes/sessions.ts";
import { Card, EmptyState, Page } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { LOCAL_TIME_ZONE, Timestamp } from "#studio/web/components/time.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { createHref } from "#studio/web/navigation.ts";
import { FilterForm, getActiveFilters, toApiFilters } from "./filters.tsx";
import { NoMatches } from "./name-suggestions.tsx";

const FILTER_NAMES = ["principal", "from", "to"] as const;
const PAGE_SIZE = 50;

export function SessionsPage(): VNode {
  const filters = getActiveFilters(FILTER_NAMES);

  return (
    <Page
      title="Sessions"
      timeZone={LOCAL_TIME_ZONE}
      description="A session is one task of one person or agent, with its objective."
    >
      <Card>
        <PaginatedList
          dependencies={[filters]}
          renderFilters={(error) => <FilterForm names={FILTER_NAMES} error={error} />}
          fetchPage={async (cursor, signal) =>
            api.get<ApiPage<SessionView>>(
              "/sessions",
              { ...toApiFilters(filters), cursor, limit: PAGE_SIZE },
              signal,
            )
          }
          renderEmpty={() =>
            Object.keys(filters).length > 0 ? <NoMatches filters={filters} /> : <NoSessions />
          }
        >
          {(sessions) => (
            <div class="clickable-rows">
              <Table
                showAll
                rows={sessions}
                getKey={({ id }) => id}
                columns={[
                  {
                    title: "Started",
                    hideLabel: true,
                    kind: "nowrap",
                    cell: ({ createdAt }) => <Timestamp at={createdAt} format="dateTime" />,
                  },
                  { title: "Who", hideLabel: true, cell: ({ principal }) => principal },
                  {
                    title: "Objective",
                    kind: "main",
                    cell: (session) => (
                      <ItemTitle>
                        <a class="clamped" href={createHref(encodePath`/sessions/${session.id}`)}>
                          {getObjectiveLabel(session)}
                        </a>
                      </ItemTitle>
                    ),
                  },
                  { title: "Client", cell: ({ client }) => client },
                ]}
              />
            </div>
          )}
        </PaginatedList>
      </Card>
    </Page>
  );
}

export function getObjectiveLabel({ objective, origin, redacted }: SessionView): string {
  if (redacted !== undefined) return "The objective was redacted";
  return (
    objective ??
    (origin === "implicit" ? "One day's direct calls, with no objective" : "A conversation with no objective")
  );
}

function NoSessions(): VNode {
  return (
    <EmptyState icon="clock" title="No sessions yet">
      A connected client's first search for a task opens a session.
    </EmptyState>
  );
}
