import { ADMIN_TERM, type Principal, principalIndex } from "#core/workspaces/principal-items.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import type { Actor } from "./caller.ts";

/**
 * Updates or deletes the principal `name`. Throws a `conflict` error if the workspace would have no enabled admin
 * left, unless `actor` is the operator.
 */
export async function updatePrincipalKeepingAdmin<Next extends Principal | undefined>(
  table: Table,
  actor: Actor,
  { workspace, name }: { workspace: string; name: string },
  applyUpdate: (current: Principal | undefined) => Next,
): Promise<Next> {
  const lastAdminError = new RequestError(
    "conflict",
    `Principal "${name}" is the only enabled admin. Make another principal an admin first.`,
  );

  async function hasOtherAdmin(): Promise<boolean> {
    const reader = await principalIndex.openReader(table, workspace);
    return reader.hasMatch(ADMIN_TERM, (principal) => principal.name !== name && isEnabledAdmin(principal));
  }

  let removedAdmin: Principal | undefined;
  const updatedPrincipal = await principalIndex.update(table, workspace, name, async (current) => {
    const next = applyUpdate(current);
    const removesAdmin = actor !== "operator" && isEnabledAdmin(current) && !isEnabledAdmin(next);
    if (removesAdmin && !(await hasOtherAdmin())) throw lastAdminError;
    removedAdmin = removesAdmin ? current : undefined;
    return next;
  });

  // The store has no transactions, so the last two admins can pass the check above at the same time.
  if (removedAdmin === undefined || (await hasOtherAdmin())) return updatedPrincipal;
  await principalIndex.update(table, workspace, name, () => removedAdmin);
  throw lastAdminError;
}

function isEnabledAdmin(principal: Principal | undefined): boolean {
  return principal?.role === "admin" && !principal.disabled;
}
