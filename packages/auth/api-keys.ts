import type { Principal } from "#core/policy/principals.ts";
import { defineItemKind } from "#storage/items.ts";
import { defineSecondaryIndex, type IndexItem } from "#storage/secondary-index.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { encodeCredential, generateCredentialId } from "./credential-format.ts";
import { keyUses } from "./key-usage.ts";

const MAX_ANCESTORS = 32;
const MAX_ISSUER_CHAIN_LENGTH = 100;

export interface StoredApiKey {
  id: string;
  principal: string;
  /** Distinguishes the principal from a deleted one of the same name. */
  incarnation: string;
  /** SHA-256 of the whole key, which holds 256 random bits. */
  hash: string;
  createdAt: string;
  expiresAt?: string;
  /** A display name chosen by the owner. */
  label?: string;
  /** An agent key, for an MCP client: valid only at the MCP endpoint, with at most the `member` role. */
  agent?: boolean;
  /** Restricts the key to this toolset, on every URL. */
  toolset?: string;
  /** Restricts the key to read-only tools, on every URL. */
  access?: "read";
  /**
   * Ids of the principal's keys from which this key was derived, oldest first. A holder of any of them could
   * hold this key.
   */
  ancestors?: string[];
  /**
   * Ids of the keys, of any principal, through which this key was issued, oldest first. Revoking one of them revokes
   * this key.
   */
  issuers?: string[];
}

export const apiKeys = defineItemKind<StoredApiKey>("config", "key");

const keyIndexItems = defineItemKind<IndexItem>("config", "key-index");

export const keyIndex = defineSecondaryIndex({
  kind: apiKeys,
  entries: keyIndexItems,
  getSortKey: ({ id }) => id,
  getTerms: (key) => [`principal:${key.principal}`, ...getIssuerChain(key).map((id) => `issuer:${id}`)],
});

export async function listPrincipalKeys(
  table: Table,
  workspace: string,
  principal: string,
): Promise<StoredApiKey[]> {
  return (await keyIndex.openReader(table, workspace)).findAll(`principal:${principal}`);
}

/** Returns the keys that were issued with the key `id`, directly or not. */
export async function listDerivedKeys(table: Table, workspace: string, id: string): Promise<StoredApiKey[]> {
  return (await keyIndex.openReader(table, workspace)).findAll(`issuer:${id}`);
}

export async function issueApiKey(
  table: Table,
  workspace: string,
  { name, incarnation }: Principal,
  {
    expiresAt,
    label,
    agent,
    toolset,
    access,
    parent,
  }: Pick<StoredApiKey, "expiresAt" | "label" | "agent" | "toolset" | "access"> & {
    parent?: StoredApiKey;
  } = {},
): Promise<{ id: string; key: string }> {
  const id = generateCredentialId();
  const key = encodeCredential("key", { workspace, principal: name, id });

  const storedKey: StoredApiKey = {
    id,
    principal: name,
    incarnation,
    hash: sha256(key),
    createdAt: new Date().toISOString(),
    expiresAt,
    label,
    // The admin API would let the holder of a scoped key issue one without the scope.
    agent: agent || (toolset ?? access) !== undefined || undefined,
    toolset,
    access,
    ancestors: parent?.principal === name ? getKeyLineage(parent).slice(0, MAX_ANCESTORS) : undefined,
    issuers: parent && (await extendIssuerChain(table, workspace, parent)),
  };
  await keyIndex.update(table, workspace, id, () => storedKey);

  // A concurrent revocation of `parent` may have listed its derived keys before this one was written.
  if (
    parent !== undefined &&
    (await apiKeys.get(table, apiKeys.getKey(workspace, parent.id))) === undefined
  ) {
    await deleteApiKey(table, workspace, id);
    throw new RequestError("unauthenticated", `API key "${parent.id}" was revoked during this request.`);
  }
  return { id, key };
}

export async function deleteApiKey(table: Table, workspace: string, id: string): Promise<void> {
  await keyIndex.update(table, workspace, id, () => undefined);
  await table.delete(keyUses.getKey(workspace, id));
}

/** Keys stored without `issuers` record only the issuing keys of their own principal. */
export function getIssuerChain({ issuers, ancestors = [] }: StoredApiKey): string[] {
  return issuers ?? ancestors;
}

/** Omits revoked keys, so that repeated rotation does not lengthen the chain. */
async function extendIssuerChain(table: Table, workspace: string, parent: StoredApiKey): Promise<string[]> {
  const items = await table.get(getIssuerChain(parent).map((id) => apiKeys.getKey(workspace, id)));
  const chain = [...items.flatMap((item) => item?.sort ?? []), parent.id];
  if (chain.length <= MAX_ISSUER_CHAIN_LENGTH) return chain;

  throw new RequestError(
    "conflict",
    `A key can derive from at most ${MAX_ISSUER_CHAIN_LENGTH} unrevoked keys. Use this key to revoke those that it replaced.`,
  );
}

export function getKeyLineage(key: StoredApiKey): string[] {
  return [...(key.ancestors ?? []), key.id];
}

export function isKeyExpired({ expiresAt }: StoredApiKey): boolean {
  return expiresAt !== undefined && Date.parse(expiresAt) <= Date.now();
}
