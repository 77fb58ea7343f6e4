import type { UpstreamToolView } from "#admin/routes/servers.ts";
import type { ToolSettings } from "#core/model/schemas.ts";
import { getToolSettings, hasReadOnlyHint } from "#core/servers/tool-settings.ts";
import type { JsonObject } from "#util/json.ts";
import type { ServerView } from "./server-view.ts";

export function getToolViewSettings(server: ServerView, { definition }: UpstreamToolView): ToolSettings {
  return getToolSettings(server, definition);
}

/** Returns the `PUT` body for `server` with one tool's settings replaced, or removed if they are empty. */
export function withToolSettings(
  server: ServerView,
  { definition }: UpstreamToolView,
  settings: ToolSettings,
): JsonObject {
  const hasSettings = Object.values(settings).some((value) => value !== undefined);
  return {
    ...server,
    tools: { ...server.tools, [String(definition.name)]: hasSettings ? settings : undefined },
  };
}

/** Returns a view for each name that has settings on `server` and is not among `tools`, so that they can be removed. */
export function listMissingTools(server: ServerView, tools: readonly UpstreamToolView[]): UpstreamToolView[] {
  const upstreamNames = new Set(tools.map(({ definition }) => definition.name));
  return Object.keys(server.tools ?? {})
    .filter((name) => !upstreamNames.has(name))
    .map((name) => ({ name: `${server.name}__${name}`, definition: { name } }));
}

export function isToolViewReadOnly({ definition }: UpstreamToolView, { readOnly }: ToolSettings): boolean {
  return readOnly ?? hasReadOnlyHint(definition);
}
