import { useEffect, useState } from "preact/hooks";
import { appendQuery, type QueryParams } from "./data/http.ts";

/** The operator's URLs include `/w/{workspace}`. Switching workspaces is a full page load. */
const BASE_PATH_PATTERN = /^\/studio(?:\/w\/([a-z0-9-]+))?(?=\/|$)/;

const [basePath = "/studio", matchedWorkspace] = BASE_PATH_PATTERN.exec(location.pathname) ?? [];
export const workspaceInUrl = matchedWorkspace;

/** Returns the URL of the Studio page `page`, relative to the origin. */
export function createHref(page: string, query?: QueryParams): string {
  return appendQuery(page === "/" ? basePath : basePath + page, query);
}

export function navigateTo(url: string, { replace = false } = {}): void {
  if (replace) history.replaceState(null, "", url);
  else {
    history.replaceState({ ...history.state, scrollY }, "");
    history.pushState(null, "", url);
  }
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Fetches the page's paginated lists again, from their first pages. */
export function refreshLists(): void {
  navigateTo(location.href, { replace: true });
}

/** Each navigation gets a new id, even to the same URL. Back and Forward return to an earlier id. */
export function getHistoryEntryId(): number {
  if (history.state?.id === undefined) history.replaceState({ id: Math.random() }, "");
  return history.state.id;
}

/** Returns the query parameters of the current URL, where pages store their filters. */
export function getQueryParams(): Record<string, string | undefined> {
  return Object.fromEntries(new URLSearchParams(location.search));
}

export function setQueryParams(changes: QueryParams, options?: { replace: boolean }): void {
  const url = appendQuery(location.pathname, { ...getQueryParams(), ...changes });
  navigateTo(url, options ?? { replace: url === location.pathname + location.search });
}

/** Returns the decoded path segments after `basePath`, and re-renders the calling component on navigation. */
export function usePathSegments(): string[] {
  const [, setEntryId] = useState(getHistoryEntryId);

  useEffect(() => {
    const updateEntryId = (): void => setEntryId(getHistoryEntryId());
    addEventListener("popstate", updateEntryId);
    addEventListener("click", handleLinkClick);
    return () => {
      removeEventListener("popstate", updateEntryId);
      removeEventListener("click", handleLinkClick);
    };
  }, []);

  return location.pathname.slice(basePath.length).split("/").filter(Boolean).map(decodeSegment);
}

function handleLinkClick(event: MouseEvent): void {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  if (link === null || link.target !== "" || link.hash !== "" || link.origin !== location.origin) return;
  if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
  if (BASE_PATH_PATTERN.exec(link.pathname)?.[0] !== basePath) return;

  event.preventDefault();
  navigateTo(link.href, { replace: link.href === location.href });
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
