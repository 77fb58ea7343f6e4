import type { Table } from "#storage/table.ts";
import { deleteApiKey, listDerivedKeys } from "./api-keys.ts";

/**
 * Revokes the key `id` and every key that was issued with it, directly or not. If `requestKeyId` is one of those
 * keys, the request is a rotation, and only `id` is revoked.
 */
export async function revokeApiKey(
  table: Table,
  workspace: string,
  id: string,
  requestKeyId: string | undefined,
): Promise<void> {
  const deleteKey = (keyId: string): Promise<void> => deleteApiKey(table, workspace, keyId);

  async function listDerivedKeyIds(): Promise<string[]> {
    return (await listDerivedKeys(table, workspace, id)).map((key) => key.id);
  }

  const derivedKeyIds = await listDerivedKeyIds();
  if (requestKeyId === id || derivedKeyIds.some((keyId) => keyId === requestKeyId)) {
    await deleteKey(id);
    return;
  }

  // `id` is deleted after its derived keys, so that a request that failed midway can be repeated.
  await Promise.all(derivedKeyIds.map(deleteKey));
  await deleteKey(id);

  // Finds keys issued concurrently. `issueApiKey` discards any that it writes after its parent's deletion.
  await Promise.all((await listDerivedKeyIds()).map(deleteKey));
}
