import type { Server } from "#core/model/server.ts";
import type { EffectiveAccess } from "#core/policy/effective-access.ts";
import { NAME_SEPARATOR } from "#core/servers/names.ts";
import { getToolCategory } from "#core/servers/servers.ts";
import { isToolSelected } from "#core/servers/target-lists.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { summarizeDescription } from "./summary.ts";

/** All descriptions share `total` characters, so a long list gets short descriptions. */
const DESCRIPTION_CHARACTERS = { total: 24_000, max: 160, min: 40 };
const MAX_NAMES_IN_DESCRIPTION = 5;

export interface ToolCategory {
  name: string;
  /** Full names. */
  tools: string[];
  /** The servers whose default category this is. A per-tool `category` does not add its server. */
  servers: Set<Server>;
  /** The names of servers that would add tools if the caller connected their account. */
  unconnected: Set<string>;
}

/** Returns the categories of the accessible tools, keyed and sorted by name. */
export const getCategories = memoizeByIdentity(
  (access: EffectiveAccess): ReadonlyMap<string, ToolCategory> => {
    const categories = new Map<string, ToolCategory>();

    function getOrCreateCategory(server: Server, tool: Server["tools"][number]): ToolCategory {
      const name = getToolCategory(server, tool);
      const category = categories.get(name) ?? {
        name,
        tools: [],
        servers: new Set(),
        unconnected: new Set(),
      };
      categories.set(name, category);
      if (tool.category === undefined) category.servers.add(server);
      return category;
    }

    for (const { server, tools } of access.servers.values()) {
      for (const tool of tools) if (!tool.appOnly) getOrCreateCategory(server, tool).tools.push(tool.name);
    }
    for (const server of access.unconnected) {
      // A server that no user has connected has no catalog yet, but its category must still be listed.
      const tools =
        server.catalog === undefined
          ? [{ name: "" }]
          : server.tools.filter(({ name }) => isToolSelected(access.toolsIfConnected, name));
      for (const tool of tools) getOrCreateCategory(server, tool).unconnected.add(server.name);
    }
    return new Map([...categories].sort(([left], [right]) => (left < right ? -1 : 1)));
  },
);

/** Returns the result text of `mcp__list_categories`. */
export const getCategoryListing = memoizeByIdentity((access: EffectiveAccess): string => {
  const categories = [...getCategories(access).values()];
  const charactersPerCategory = Math.floor(DESCRIPTION_CHARACTERS.total / categories.length);
  const maxCharacters = Math.min(
    DESCRIPTION_CHARACTERS.max,
    Math.max(DESCRIPTION_CHARACTERS.min, charactersPerCategory),
  );

  return JSON.stringify({
    categories: categories.map((category) => ({
      name: category.name,
      description: summarizeDescription(describeCategory(category), maxCharacters),
      tool_count: category.tools.length,
    })),
  });
});

/** Categories have no configured description, so one is derived from their servers or tools. */
function describeCategory({ tools, servers, unconnected }: ToolCategory): string {
  const [firstServer] = servers;
  if (servers.size > 1) return [...servers].map(({ title, name }) => title ?? name).join(", ");
  if (firstServer?.description) return firstServer.description;
  if (tools.length === 0) return `Connect an account to use ${[...unconnected].join(", ")}.`;

  const names = tools.slice(0, MAX_NAMES_IN_DESCRIPTION).map((name) => name.split(NAME_SEPARATOR)[1]);
  return names.join(", ") + (tools.length > names.length ? ", …" : "");
}
