import type { ComponentChildren, VNode } from "preact";
import type { ApiPage } from "#studio/web/data/api.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useHistoryState } from "#studio/web/history-state.ts";
import { getHistoryEntryId } from "#studio/web/navigation.ts";
import { Button } from "./button.tsx";
import { getFieldIssues } from "./field-errors.ts";
import { QueryView } from "./query-view.tsx";

/** The maximum number of empty pages to skip. An audit log search returns them while it scans records. */
const MAX_EMPTY_PAGES = 5;

interface PaginatedListProps<PageResponse extends ApiPage<unknown>> {
  fetchPage(cursor: string | undefined, signal?: AbortSignal): Promise<PageResponse>;
  /** Pagination restarts from the first page when one of these changes, and at each navigation. */
  dependencies: readonly unknown[];
  /** Renders the filter form, which shows `error` if it concerns a filter. */
  renderFilters?(error: unknown): ComponentChildren;
  /** Renders content above the list from the other fields of `firstPage`. */
  renderHeader?(firstPage: NoInfer<PageResponse>): ComponentChildren;
  renderEmpty(): ComponentChildren;
  children(items: PageResponse["items"][number][], firstPage: PageResponse): ComponentChildren;
}

/** A cursor-paginated list with a button that fetches the next page. Back restores the loaded pages. */
export function PaginatedList<PageResponse extends ApiPage<unknown>>({
  fetchPage,
  dependencies,
  renderFilters,
  renderHeader,
  renderEmpty,
  children,
}: PaginatedListProps<PageResponse>): VNode {
  async function fetchNonEmptyPage(cursor: string | undefined, signal?: AbortSignal): Promise<PageResponse> {
    let page = await fetchPage(cursor, signal);
    for (
      let attemptCount = 1;
      page.items.length === 0 && page.nextCursor && attemptCount < MAX_EMPTY_PAGES;
      attemptCount++
    ) {
      page = await fetchPage(page.nextCursor, signal);
    }
    return page;
  }

  const [loadedPages, setLoadedPages] = useHistoryState<PageResponse[]>(JSON.stringify(dependencies));
  const query = useQuery(
    async (signal) => loadedPages?.[0] ?? fetchNonEmptyPage(undefined, signal),
    [getHistoryEntryId(), ...dependencies],
    { once: true },
  );
  const hasFilterError = renderFilters !== undefined && getFieldIssues(query.error).length > 0;

  function renderList(firstPage: PageResponse): ComponentChildren {
    const pages = loadedPages ?? [firstPage];
    const items = pages.flatMap((page) => page.items);
    const cursor = pages.at(-1)?.nextCursor;
    if (items.length === 0 && cursor === undefined) return renderEmpty();

    const fetchNextPage = async (): Promise<void> =>
      setLoadedPages([...pages, await fetchNonEmptyPage(cursor)]);
    return (
      <>
        {items.length > 0 && children(items, firstPage)}
        {cursor !== undefined && (
          <div class="card-footer">
            {items.length === 0 && <span class="muted">No matches in the newest records.</span>}
            <Button small onClick={fetchNextPage}>
              {items.length === 0 ? "Search older records" : "Show more"}
            </Button>
          </div>
        )}
      </>
    );
  }

  return (
    <>
      {renderFilters?.(hasFilterError ? query.error : undefined)}
      {!hasFilterError && (
        <QueryView query={{ ...query, value: loadedPages?.[0] ?? query.value }}>
          {(firstPage) => (
            <>
              {renderHeader?.(firstPage)}
              {renderList(firstPage)}
            </>
          )}
        </QueryView>
      )}
    </>
  );
}
