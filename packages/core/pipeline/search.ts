import type { Gateway } from "#core/gateway.ts";
import type { Tool } from "#core/model/catalog.ts";
import {
  type AccessContext,
  type CompactAccess,
  getCompactAccess,
  listAccessibleServerNames,
  restrictToServers,
} from "#core/policy/compact-access.ts";
import { loadToolsForCaller } from "#core/policy/fixed-arguments.ts";
import type { SearchHit } from "#core/ports/search.ts";
import { getServerName, normalizeServerName } from "#core/servers/names.ts";
import { isToolSelected } from "#core/servers/target-lists.ts";

const MAX_SERVERS_IN_HINT = 15;
const MAX_WORDS_IN_HINT = 8;
const MAX_CONNECT_LINKS = 5;

export interface CatalogQuery {
  query: string;
  /** Server names as the agent sent them, before normalization. */
  servers?: readonly string[];
  limit: number;
  explain?: boolean;
}

/** A server with per-user authentication for which the caller has not connected an account. */
export interface ConnectLink {
  server: string;
  url: string;
}

export interface CatalogSearchResult {
  hits: (SearchHit & { tool: Tool })[];
  connect: ConnectLink[];
  /** Advice for the agent when `hits` is empty, or probably holds no tool that fits the query. */
  hint?: string;
}

/** Searches the tools that the caller may access. It does no rate limiting or auditing. */
export async function searchCatalog(
  gateway: Gateway,
  accessContext: AccessContext,
  { query, servers = [], limit, explain }: CatalogQuery,
): Promise<CatalogSearchResult> {
  const { workspace } = accessContext;
  const fullAccess = await getCompactAccess(gateway, accessContext);
  const access =
    servers.length === 0 ? fullAccess : restrictToServers(fullAccess, servers.map(normalizeServerName));

  // The index can be stale, so every hit is checked against `access` again.
  const { hits: rankedHits, unmatchedWords } = await gateway.search.rank({
    workspace,
    query,
    limit,
    explain,
    allowedTools: access.tools,
  });
  const allowedHits = new Map(
    rankedHits.filter(({ name }) => isToolSelected(access.tools, name)).map((hit) => [hit.name, hit]),
  );
  const tools = await loadToolsForCaller(gateway.table, accessContext, [...allowedHits.keys()]);
  const hits = tools.map((tool) => {
    const { score = 0, explanation } = allowedHits.get(tool.name) ?? {};
    return { name: tool.name, score, explanation, tool };
  });

  const unconnectedNames =
    servers.length > 0
      ? access.unconnected.map(({ name }) => name)
      : await findUnconnectedMatches(gateway, accessContext, access, query);
  const connect = createConnectLinks(gateway, workspace.id, unconnectedNames, accessContext.principal.name);
  const needsHint = hits.length === 0 || unmatchedWords.length > 0;
  return {
    hits,
    connect,
    hint: needsHint ? createHint(fullAccess, access, connect, unmatchedWords) : undefined,
  };
}

export function createConnectLinks(
  gateway: Gateway,
  workspace: string,
  servers: readonly string[],
  principal?: string,
): ConnectLink[] {
  return servers.map((server) => ({
    server,
    url: gateway.credentials.getConnectUrl(workspace, server, principal),
  }));
}

/**
 * Returns the unconnected servers that match `query` by name or description, or whose tools would be hits.
 */
async function findUnconnectedMatches(
  { search }: Gateway,
  { workspace }: AccessContext,
  access: CompactAccess,
  query: string,
): Promise<string[]> {
  if (access.unconnected.length === 0) return [];

  const { hits } = await search.rank({
    workspace,
    query,
    limit: MAX_CONNECT_LINKS,
    allowedTools: access.toolsIfConnected,
  });
  const serversMatchedByTools = hits
    .filter(
      ({ name }) => isToolSelected(access.toolsIfConnected, name) && !isToolSelected(access.tools, name),
    )
    .map(({ name }) => getServerName(name));
  return [...new Set([...search.matchServers(query, access.unconnected), ...serversMatchedByTools])].slice(
    0,
    MAX_CONNECT_LINKS,
  );
}

/** Depends only on what the caller can access, so a hidden server looks like one that does not exist. */
function createHint(
  fullAccess: CompactAccess,
  searchedAccess: CompactAccess,
  connect: readonly ConnectLink[],
  unmatchedWords: readonly string[],
): string {
  const quotedWords = unmatchedWords.slice(0, MAX_WORDS_IN_HINT).map((word) => `"${word}"`);
  const finding = quotedWords.length > 0 ? `No tool matches ${quotedWords.join(", ")}.` : "No tool matches.";
  if (connect.length > 0)
    return `${finding} Ask the user to open the url under connect and connect their account, then search again.`;

  const names = [...listAccessibleServerNames(fullAccess), ...fullAccess.unconnected.map(({ name }) => name)];
  if (names.length === 0)
    return "You have no tools here. Ask an admin to add a server or to give you access.";

  const overflowSuffix =
    names.length > MAX_SERVERS_IN_HINT ? ` and ${names.length - MAX_SERVERS_IN_HINT} more` : "";
  const servers = `Your servers: ${names.slice(0, MAX_SERVERS_IN_HINT).join(", ")}${overflowSuffix}.`;
  if (searchedAccess.targets.masks.every((mask) => mask.findNext(0) === -1))
    return `You have none of those servers. Leave "servers" out, or name one of yours. ${servers}`;

  const widenAdvice = searchedAccess === fullAccess ? "" : ', or leave "servers" out';
  return `${finding} Try other words for the action and its object${widenAdvice}, or tell the user that there is no such tool. mcp__describe_tools with "servers" lists all of a server's tools. ${servers}`;
}
