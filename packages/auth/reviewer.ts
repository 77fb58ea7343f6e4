import type { ApprovalReviewer } from "#core/approvals/decisions.ts";
import type { Actor, Caller } from "#core/policy/caller.ts";
import { listAllItems } from "#storage/list-all.ts";
import type { Table } from "#storage/table.ts";
import { getKeyLineage, listPrincipalKeys } from "./api-keys.ts";
import { grants } from "./oauth/grants.ts";

/** Returns the reviewer for `actor`. `sessionKeyIds` is the key lineage of its browser session, if any. */
export async function resolveReviewer(
  table: Table,
  actor: Actor,
  sessionKeyIds: string[] | undefined,
): Promise<ApprovalReviewer> {
  if (actor === "operator" || sessionKeyIds === undefined) return { actor };

  const [rootKeyId] = sessionKeyIds;
  const allowsSelfApproval = actor.workspace.rules.policies.some(({ approvers }) =>
    approvers?.includes("self"),
  );
  const derivedCredentialIds =
    rootKeyId !== undefined && allowsSelfApproval
      ? await listDerivedCredentialIds(table, actor, rootKeyId)
      : [];
  return { actor, browserCredentials: [actor.keyId, ...derivedCredentialIds] };
}

/** Returns `rootKeyId` and the ids of all API keys and grants that its holder could have created unaided. */
async function listDerivedCredentialIds(
  table: Table,
  { workspace, principal }: Caller,
  rootKeyId: string,
): Promise<string[]> {
  const [ownKeys, ownGrants] = await Promise.all([
    listPrincipalKeys(table, workspace.id, principal.name),
    listAllItems(table, grants, grants.getPartition(workspace.id, principal.name)),
  ]);

  const keyIds = ownKeys
    .filter((storedKey) => getKeyLineage(storedKey).includes(rootKeyId))
    .map(({ id }) => id);
  const grantIds = ownGrants.filter(({ signInKey = "" }) => keyIds.includes(signInKey)).map(({ id }) => id);
  return [...keyIds, ...grantIds];
}
