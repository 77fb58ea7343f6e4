import { appendQuery, type QueryParams, sendHttpRequest } from "./data/http.ts";

const OBJECT_URL_LIFETIME_MS = 60_000;

/** Follows the `Link` headers of `path`, and returns every page's body. `onPage` receives the bodies so far. */
export async function fetchFileParts(
  path: string,
  query: QueryParams,
  { signal, onPage }: { signal?: AbortSignal; onPage?(parts: readonly Blob[]): void } = {},
): Promise<Blob[]> {
  const parts: Blob[] = [];
  let nextUrl: string | undefined = appendQuery(path, query);
  while (nextUrl !== undefined) {
    const response = await sendHttpRequest("GET", nextUrl, { signal });
    // Read as a blob, because decoding as text drops the byte order mark that Excel needs.
    parts.push(await response.blob());
    onPage?.(parts);

    const nextQuery: string | undefined = /(\?[^>]*)>; rel="next"/.exec(
      response.headers.get("Link") ?? "",
    )?.[1];
    nextUrl = nextQuery && path + nextQuery;
  }
  return parts;
}

export function downloadFile(fileName: string, parts: Blob[]): void {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(parts, { type: parts[0]?.type }));
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}
