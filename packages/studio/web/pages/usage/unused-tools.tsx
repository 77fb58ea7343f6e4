import type { VNode } from "preact";
import type { UnusedToolView } from "#admin/routes/usage.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { formatNumber } from "#studio/web/format.ts";
import { formatCount } from "#util/plural.ts";
import type { UsagePeriod } from "./period.tsx";

type UnusedToolsResponse = ApiPage<UnusedToolView> & { unusedCount: number; toolCount: number };

export function UnusedTools({ period }: { period: UsagePeriod }): VNode {
  return (
    <Card title="Unused tools" description="For least privilege, remove access that nobody uses.">
      <PaginatedList
        dependencies={[period]}
        fetchPage={(cursor, signal) =>
          api.get<UnusedToolsResponse>(
            "/usage/unused-tools",
            { ...period, cursor, limit: cursor ? 500 : 30 },
            signal,
          )
        }
        renderEmpty={() => <p class="card-body muted">No tool went unused in this period.</p>}
      >
        {(tools, { unusedCount, toolCount }) => (
          <div class="card-body stack">
            <p>
              {formatNumber(unusedCount)} of {formatCount(toolCount, "tool")} had no call in this period.
            </p>
            <TagList names={tools.map(({ name }) => name)} showAll />
          </div>
        )}
      </PaginatedList>
    </Card>
  );
}
