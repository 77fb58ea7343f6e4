import type { VNode } from "preact";
import type { ServerView } from "#admin/server-view.ts";
import { Badge, type Tone } from "#studio/web/components/badge.tsx";
import { formatCount } from "#util/plural.ts";

export const SERVER_STATUSES: Record<ServerView["status"], [tone: Tone, label: string]> = {
  ready: ["success", "Ready"],
  unreachable: ["error", "Unreachable"],
  unauthorized: ["error", "Credential rejected"],
  awaiting_connection: ["warning", "Needs an account"],
  installing: ["neutral", "Installing"],
};

export function ServerStatusBadge({ status }: Pick<ServerView, "status">): VNode {
  const [tone, label] = SERVER_STATUSES[status];
  return <Badge tone={tone}>{label}</Badge>;
}

export function OwnerBadge({ owner }: Pick<ServerView, "owner">): VNode | null {
  return owner ? <Badge>Private to {owner}</Badge> : null;
}

export function countPendingChanges({ pendingChanges }: ServerView): number {
  return pendingChanges ? pendingChanges.added.length + pendingChanges.changed.length : 0;
}

/** Returns a suffix for a toast, which is empty if no change is pending. */
export function describePendingChanges(server: ServerView): string {
  const changeCount = countPendingChanges(server);
  if (changeCount === 0) return "";
  return `. ${formatCount(changeCount, "change")} ${changeCount === 1 ? "waits" : "wait"} for review, under Changes.`;
}

export function formatServerSource({
  url,
  command,
  args = [],
  openapi,
}: Pick<ServerView, "url" | "command" | "args" | "openapi">): string {
  if (command !== undefined) return [command, ...args].join(" ");
  return url ?? openapi?.baseUrl ?? openapi?.url ?? "An OpenAPI document";
}
