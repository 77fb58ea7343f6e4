import type { Gateway } from "#core/gateway.ts";
import type { TargetList, TargetSelection } from "#core/model/target-list.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { NAME_SEPARATOR } from "#core/servers/names.ts";
import { isToolSelected } from "#core/servers/target-lists.ts";
import { MAX_RECORDED_NAME_LENGTH } from "#util/masking.ts";
import { memoizeByIdentity } from "#util/memoize.ts";

const MAX_SUGGESTIONS = 3;

/** Indexes all tools by normalized name, both with and without the server prefix. */
const getNormalizedNameIndex = memoizeByIdentity(({ ranges }: TargetList) => {
  const index = new Map<string, string[]>();
  for (const { server } of ranges.values()) {
    for (const { name } of server.tools) {
      for (const variant of [name, name.slice(server.name.length + NAME_SEPARATOR.length)])
        index.getOrInsertComputed(normalizeName(variant), () => []).push(name);
    }
  }
  return index;
});

/** Returns accessible tools that match a near miss: `create_issue`, `linear.create_issue` or a typo. */
export async function suggestToolNames(
  gateway: Gateway,
  workspace: Workspace,
  allowedTools: TargetSelection,
  requestedName: string,
): Promise<string[]> {
  const name = requestedName.slice(0, MAX_RECORDED_NAME_LENGTH);
  const lastPart = name.split(/__|[./:]/).at(-1) ?? name;
  const isAllowed = (fullName: string): boolean => isToolSelected(allowedTools, fullName);

  for (const variant of [name, lastPart].map(normalizeName)) {
    const names = allowedTools.lists.flatMap((list) => getNormalizedNameIndex(list).get(variant) ?? []);
    const matches = [...new Set(names)].filter(isAllowed);
    if (matches.length > 0) return matches.slice(0, MAX_SUGGESTIONS);
  }

  const { hits } = await gateway.search.rank({
    workspace,
    query: name,
    limit: MAX_SUGGESTIONS,
    allowedTools,
  });
  return hits.map((hit) => hit.name).filter(isAllowed);
}

function normalizeName(name: string): string {
  return name.toLowerCase().replace(/[^a-z0-9]/g, "");
}
