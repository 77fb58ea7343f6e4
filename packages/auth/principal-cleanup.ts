import type { Gateway } from "#core/gateway.ts";
import { disconnectAllAccounts } from "./accounts.ts";
import { deleteApiKey, listPrincipalKeys } from "./api-keys.ts";

/** Deletes a deleted principal's accounts and API keys. Grants and browser sessions are left to expire. */
export async function deletePrincipalCredentials(
  gateway: Gateway,
  workspace: string,
  principalName: string,
): Promise<void> {
  const { table } = gateway;
  await disconnectAllAccounts(table, workspace, principalName);

  for (const key of await listPrincipalKeys(table, workspace, principalName))
    await deleteApiKey(table, workspace, key.id);
}
