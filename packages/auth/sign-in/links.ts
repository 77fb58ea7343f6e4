import { encodeCredential, generateCredentialId, parseCredential } from "#auth/credential-format.ts";
import { type VerifiedCredential, verifyCredential } from "#auth/verify-credential.ts";
import type { CachedTable } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import { getPrincipalKey, principals } from "#core/policy/principals.ts";
import { consumeItem } from "#storage/consume-item.ts";
import { defineItemKind } from "#storage/items.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { DAY } from "#util/size-limits.ts";

interface SignInLink {
  incarnation: string;
  /** Passed on to the browser session. */
  hasHostAccess?: boolean;
}

const signInLinks = defineItemKind<SignInLink>("state", "sign-in-link");

/** Returns a single-use URL, valid for one day, that signs the principal `name` in to Studio. */
export async function createSignInLink(
  { table, platform }: Gateway,
  workspace: string,
  name: string,
  { hasHostAccess }: Pick<SignInLink, "hasHostAccess"> = {},
): Promise<string> {
  const principal = await principals.get(table, getPrincipalKey(workspace, name));
  if (principal === undefined) throw new RequestError("not_found", `Principal "${name}" does not exist.`);

  const token = encodeCredential("link", { workspace, principal: name, id: generateCredentialId() });
  const link = { incarnation: principal.incarnation, hasHostAccess };
  await table.put(
    signInLinks.createItem(signInLinks.getKey(workspace, sha256(token)), link, Date.now() + DAY),
  );
  return `${platform.publicUrl}/sign-in/link?token=${token}`;
}

export async function consumeSignInLink(
  table: CachedTable,
  token: string,
): Promise<VerifiedCredential<SignInLink> | undefined> {
  const claim = parseCredential("link", token);
  if (claim === undefined) return undefined;

  const key = signInLinks.getKey(claim.workspace, sha256(token));
  const link = await consumeItem(table, signInLinks, key);
  return link && verifyCredential(table, claim, { key, verify: () => link });
}
