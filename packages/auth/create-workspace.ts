import type { Gateway } from "#core/gateway.ts";
import { recordAdminAction } from "#core/pipeline/admin-actions.ts";
import { createPrincipal, principalIndex } from "#core/policy/principals.ts";
import { prepareWorkspaceManifest, saveInitialManifest } from "#core/workspaces/lifecycle.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { deleteApiKey, issueApiKey, keyIndex } from "./api-keys.ts";

/** Returns the first admin's API key. The manifest is written last, so a failed creation can be retried. */
export async function createWorkspace(gateway: Gateway, id: string): Promise<string> {
  const { table } = gateway;
  const manifest = await prepareWorkspaceManifest(gateway, id);

  return recordAdminAction(
    gateway,
    manifest,
    "operator",
    { action: "workspace.create", target: id },
    async () => {
      await Promise.all([keyIndex.initialize(table, id), principalIndex.initialize(table, id)]);
      const adminKey = await addFirstAdmin(table, id);
      try {
        await saveInitialManifest(table, manifest);
      } catch (error) {
        if (error instanceof RequestError) await deleteApiKey(table, id, adminKey.id);
        throw error;
      }
      return adminKey.key;
    },
  );
}

/** Creates the principal `admin` in `workspace` with an API key. The caller writes the audit record. */
export async function addFirstAdmin(table: Table, workspace: string): ReturnType<typeof issueApiKey> {
  const admin = await principalIndex.update(
    table,
    workspace,
    "admin",
    (existing) => existing ?? createPrincipal("admin", "admin"),
  );
  return issueApiKey(table, workspace, admin);
}
