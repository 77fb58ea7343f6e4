import type { VNode } from "preact";
import type { WorkspaceView } from "#admin/routes/workspaces.ts";
import { CheckboxField } from "#studio/web/components/fields.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit, currentUser, isOperator } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";

/** Returns whether the current user may set a command. For an admin it is false until the workspace has loaded. */
export function useMaySetCommands(): boolean {
  const { value: workspace } = useQuery(() => api.get<WorkspaceView>(""), [], { once: true });
  return isOperator || (canEdit && (currentUser.hasHostAccess || workspace?.allowCommands === true));
}

export function EphemeralField(props: { checked?: boolean; onChange?(): void }): VNode {
  return (
    <CheckboxField
      {...props}
      name="ephemeral"
      invalidMessage="must be selected, because a hosted command can lose its files and memory between calls"
      label="Ephemeral: the command keeps no data of its own"
      hint="Required on AWS, where a command can lose its files and memory between any two calls."
    />
  );
}
