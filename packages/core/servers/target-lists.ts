import type { Server, ToolSummary } from "#core/model/server.ts";
import type { SelectedRange, ServerRange, TargetList, TargetSelection } from "#core/model/target-list.ts";
import { Bitset } from "#util/bitset.ts";
import { createRandomId } from "#util/ids.ts";
import { memoizeByIdentity } from "#util/memoize.ts";
import { getServerName, toResourcesName } from "./names.ts";

const getToolOffsets = memoizeByIdentity(
  ({ tools }: Server) => new Map(tools.map(({ name }, offset) => [name, offset])),
);

/** `servers` must be sorted by name. */
export function createTargetList(servers: readonly Server[]): TargetList {
  const length = servers.reduce((sum, { tools, prompts }) => sum + tools.length + prompts.length + 1, 0);
  const [readOnly, offeredTools] = [new Bitset(length), new Bitset(length)];
  const ranges = new Map<string, ServerRange>();
  const names: string[] = [];

  for (const server of servers) {
    const start = names.length;
    for (const tool of server.tools) {
      if (tool.readOnly) readOnly.add(names.length);
      if (!tool.appOnly) offeredTools.add(names.length);
      names.push(tool.name);
    }
    for (const name of [...server.prompts, toResourcesName(server.name)]) {
      readOnly.add(names.length);
      names.push(name);
    }
    ranges.set(server.name, { server, start, end: names.length });
  }
  return { id: createRandomId(), ranges, names, readOnly, offeredTools };
}

/** Returns the servers that have a selected target, sorted by name. */
export function listSelectedRanges({ lists, masks }: TargetSelection): SelectedRange[] {
  const selectedRanges: SelectedRange[] = [];
  for (const [listIndex, mask] of masks.entries()) {
    for (const { server, start, end } of lists[listIndex]?.ranges.values() ?? []) {
      if (mask.findNext(start, end) !== -1) selectedRanges.push({ server, start, end, mask });
    }
  }
  return lists.length === 1
    ? selectedRanges
    : selectedRanges.sort((left, right) => (left.server.name < right.server.name ? -1 : 1));
}

function findSelectedRange({ lists, masks }: TargetSelection, serverName: string): SelectedRange | undefined {
  for (const [listIndex, mask] of masks.entries()) {
    const range = lists[listIndex]?.ranges.get(serverName);
    if (range !== undefined && mask.findNext(range.start, range.end) !== -1) return { ...range, mask };
  }
  return undefined;
}

export function listSelectedTools({ server, start, mask }: SelectedRange): ToolSummary[] {
  return server.tools.filter((_, offset) => mask.has(start + offset));
}

/** Returns full names, sorted by server and then in upstream order. */
export function listSelectedToolNames(selection: TargetSelection): string[] {
  return listSelectedRanges(selection).flatMap((range) => listSelectedTools(range).map(({ name }) => name));
}

export function isToolSelected(selection: TargetSelection, fullName: string): boolean {
  const range = findSelectedRange(selection, getServerName(fullName));
  const offset = range ? getToolOffsets(range.server).get(fullName) : undefined;
  return range !== undefined && offset !== undefined && range.mask.has(range.start + offset);
}

/** Returns the part of `selection` that is on the servers in `serverNames`. */
export function selectServers(
  { lists, masks }: TargetSelection,
  serverNames: readonly string[],
): TargetSelection {
  return {
    lists,
    masks: masks.map((mask, listIndex) => {
      const ranges = serverNames.flatMap((name) => lists[listIndex]?.ranges.get(name) ?? []);
      return ranges.reduce((part, { start, end }) => part.addAll(mask, start, end), new Bitset(mask.length));
    }),
  };
}
