import type { CachedTable } from "#core/caches.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { getPrincipalKey, type Principal, principals } from "#core/policy/principals.ts";
import { getManifestKey, loadWorkspaceFromItem } from "#core/workspaces/workspace.ts";
import type { Item, ItemKey } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { HOUR } from "#util/size-limits.ts";
import { apiKeys, isKeyExpired, type StoredApiKey } from "./api-keys.ts";
import type { CredentialClaim } from "./credential-format.ts";

/** A valid credential whose principal exists and is enabled. */
export interface VerifiedCredential<Stored> {
  stored: Stored;
  workspace: Workspace;
  principal: Principal;
  signInKey?: StoredApiKey;
  /** The item at `CredentialLookup.prefetchKey`. */
  prefetchedItem?: Item;
}

export interface CredentialLookup<Stored> {
  key: ItemKey;
  /** Returns the stored credential if `item` matches the claim. */
  verify(item: Item | undefined): Stored | undefined;
  /** An additional item to fetch in the same batch read. */
  prefetchKey?: ItemKey;
}

/**
 * Verifies every kind of credential. It makes one consistent read, so any change applies from the next
 * request. Throws an `unauthenticated` `RequestError`.
 */
export async function verifyCredential<Stored extends { incarnation: string }>(
  table: CachedTable,
  claim: CredentialClaim,
  { key, verify, prefetchKey }: CredentialLookup<Stored>,
): Promise<VerifiedCredential<Stored>> {
  const itemKeys = [key, getPrincipalKey(claim.workspace, claim.principal), getManifestKey(claim.workspace)];
  if (claim.signInKey !== undefined) itemKeys.push(apiKeys.getKey(claim.workspace, claim.signInKey));
  if (prefetchKey !== undefined) itemKeys.push(prefetchKey);
  const items = await table.get(itemKeys);

  const stored = verify(items[0]);
  const principal = principals.parseCached(items[1]);
  if (stored === undefined || principal?.incarnation !== stored.incarnation)
    throw createInvalidCredentialError();

  const signInKey = claim.signInKey === undefined ? undefined : apiKeys.parseCached(items[3]);
  if (claim.signInKey !== undefined && (signInKey === undefined || isKeyExpired(signInKey))) {
    throw createInvalidCredentialError();
  }

  const workspace = await loadWorkspaceFromItem(table, items[2]);
  if (workspace === undefined) throw createInvalidCredentialError();
  assertPrincipalActive(workspace, principal);
  return { stored, workspace, principal, signInKey, prefetchedItem: prefetchKey && items.at(-1) };
}

export function assertPrincipalActive(workspace: Workspace, principal: Principal): void {
  if (principal.disabled) throw new RequestError("unauthenticated", "This principal is disabled.");
  if (requiresReauthentication(workspace, principal)) {
    throw new RequestError(
      "unauthenticated",
      workspace.rules.signIn === undefined
        ? "This workspace has turned off single sign-on, so your keys and clients no longer work. Ask an admin."
        : `Sign in again in a browser, at /w/${workspace.id}/sign-in on this gateway. Your keys then work as before.`,
    );
  }
}

export function assertWorkspaceActive(workspace: Workspace): void {
  if (workspace.status !== "active") {
    throw new RequestError("forbidden", "This workspace is suspended. Ask the gateway's operator.");
  }
}

export function createInvalidCredentialError(): RequestError {
  return new RequestError("unauthenticated", "This key or token is wrong, has expired or has been revoked.");
}

/**
 * Only the identity provider knows that a user was offboarded, so users must sign in again after
 * `maxAgeHours`. Removing the provider ends their access.
 */
export function requiresReauthentication({ rules }: Workspace, { provider }: Principal): boolean {
  if (provider === undefined) return false;
  if (Date.parse(provider.signedInAt) < (rules.signIn?.since ?? 0)) return true;
  return Date.parse(provider.signedInAt) + (rules.signIn?.maxAgeHours ?? 0) * HOUR <= Date.now();
}
