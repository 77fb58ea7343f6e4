import type { VNode } from "preact";
import type { UsageView } from "#admin/routes/usage.ts";
import { LinkButton } from "#studio/web/components/button.tsx";
import { EmptyState, NoResults } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { api } from "#studio/web/data/api.ts";
import { canAudit } from "#studio/web/data/current-user.ts";
import { appendQuery } from "#studio/web/data/http.ts";
import { type QueryState, useQuery } from "#studio/web/data/queries.ts";
import { getQueryParams } from "#studio/web/navigation.ts";

const MAX_SIMILAR_NAMES = 5;

/** For each filter that takes a name, the list that has the names with no usage. Members cannot read these lists. */
const LIST_PATHS = { principal: "/principals", tool: "/usage/unused-tools", server: "/servers" };

export type NameFilter = keyof typeof LIST_PATHS;

export function isNameFilter(name: string): name is NameFilter {
  return Object.hasOwn(LIST_PATHS, name);
}

/** Usage has the names that the user's records contain, including those of removed people and tools. */
async function fetchNames(filter: NameFilter): Promise<string[]> {
  const [usage, listedItems] = await Promise.all([
    api.listAll<UsageView>("/usage", { groupBy: filter }).catch(() => []),
    canAudit ? api.listAll<{ name: string }>(LIST_PATHS[filter]).catch(() => []) : [],
  ]);
  return [...new Set([...usage.map(({ key }) => key), ...listedItems.map(({ name }) => name)])].filter(
    Boolean,
  );
}

export function useNameSuggestions(filter: NameFilter, isEnabled: boolean): QueryState<string[]> {
  return useQuery(async () => (isEnabled ? fetchNames(filter) : []), [isEnabled], { once: true });
}

/** Returns the `names` that contain `text` in any letter case, closest first. A pattern's `*` is ignored. */
function findSimilarNames(text: string, names: readonly string[]): string[] {
  const parts = text.toLowerCase().split("*");
  return names
    .filter((name) => name !== text && parts.every((part) => name.toLowerCase().includes(part)))
    .sort((left, right) => left.length - right.length)
    .slice(0, MAX_SIMILAR_NAMES);
}

/** The empty state of a filtered list. Filters match whole names, so it offers those that contain the text. */
export function NoMatches({ filters }: { filters: Record<string, string | undefined> }): VNode {
  async function findAlternatives(filter: NameFilter): Promise<[NameFilter, string][]> {
    const text = filters[filter] ?? "";
    return findSimilarNames(text, await fetchNames(filter)).map((name) => [filter, name]);
  }
  const alternatives = useQuery(
    async () => (await Promise.all(Object.keys(filters).filter(isNameFilter).map(findAlternatives))).flat(),
    [filters],
  );

  const renderLink = ([filter, name]: [NameFilter, string]): VNode => (
    <LinkButton
      key={`${filter} ${name}`}
      small
      href={appendQuery(location.pathname, { ...getQueryParams(), [filter]: name })}
    >
      {name}
    </LinkButton>
  );
  return (
    <QueryView query={alternatives}>
      {(names) =>
        names.length === 0 ? (
          <NoResults />
        ) : (
          <EmptyState
            icon="search"
            title="Nothing matches"
            action={<div class="row">{names.map(renderLink)}</div>}
          >
            A filter matches a whole name, in its exact letter case. Did you mean one of these?
          </EmptyState>
        )
      }
    </QueryView>
  );
}
