import { getServerName } from "#core/servers/names.ts";
import type { PolicyTarget } from "./policies.ts";

export type ToolFieldsRead = Record<"name" | "server" | "readOnly", boolean>;

export interface TrackedTool {
  tool: PolicyTarget;
  fieldsRead: ToolFieldsRead;
}

/** Returns a live view of `target` that records which of its fields are read. */
export function createTrackedTool(target: Omit<PolicyTarget, "server">): TrackedTool {
  const fieldsRead = { name: false, server: false, readOnly: false };
  const tool = {
    get name() {
      fieldsRead.name = true;
      return target.name;
    },
    get server() {
      fieldsRead.server = true;
      return getServerName(target.name);
    },
    get readOnly() {
      fieldsRead.readOnly = true;
      return target.readOnly;
    },
  };
  return { tool, fieldsRead };
}
