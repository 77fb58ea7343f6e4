import { disconnectAllAccounts } from "#auth/accounts.ts";
import { groupNameSchema, principalNameSchema } from "#core/model/schemas.ts";
import {
  createPrincipal,
  getPrincipalKey,
  PATH_UNSAFE_CHARACTERS,
  type Principal,
  principalIndex,
  principals,
} from "#core/policy/principals.ts";
import { defineItemKind } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId, sha256 } from "#util/ids.ts";
import { isObject } from "#util/json.ts";
import type { OidcClaims } from "./oidc.ts";
import type { IdentityProvider } from "./settings.ts";

const MAX_GROUPS = 500;
const GOOGLE_ISSUER = "https://accounts.google.com";
const UNIX_EPOCH = new Date(0).toISOString();

/** Keyed by issuer and subject, because an email address can change or be reassigned. */
export interface SsoUser {
  principal: string;
  /** The principal's groups that came from the identity provider. Admins assigned the others. */
  groups: string[];
  /** The `email:` and `domain:` rules that matched at the last sign-in. Release 0.2.0 did not store them. */
  emailRules?: string[];
}

const ssoUsers = defineItemKind<SsoUser>("config", "person");

/** Returns the principal for the verified `claims`, creating it at first sign-in (JIT provisioning). */
export async function provisionSsoUser(
  table: Table,
  workspace: string,
  provider: IdentityProvider,
  claims: OidcClaims,
): Promise<Principal> {
  const digest = getIdentityDigest(claims);
  const key = ssoUsers.getKey(workspace, digest);
  const existingUser = await ssoUsers.get(table, key);
  const groups = getGroups(claims, provider.groupsClaim);
  const emailRules = listEmailRules(claims);

  if (!matchesJoinRules(provider, emailRules, groups)) {
    if (existingUser !== undefined) await expireSignIn(table, workspace, existingUser.principal, claims);
    throw new RequestError(
      "forbidden",
      "Your account is not among those that may use this workspace. Ask an admin.",
    );
  }

  const preferredName = getPrincipalName(claims) ?? `person-${digest.slice(0, 12)}`;
  const fallbackNames = [digest.slice(0, 6), createRandomId().slice(0, 12)].map(
    (suffix) => `${preferredName.slice(0, 110)}-${suffix}`,
  );

  for (const name of existingUser === undefined
    ? [preferredName, ...fallbackNames]
    : [existingUser.principal, preferredName, ...fallbackNames]) {
    const principal = await principalIndex.update(
      table,
      workspace,
      name,
      async (current): Promise<Principal> => {
        if (current !== undefined && (!matchesIdentity(current, claims) || current.disabled)) return current;
        // Accounts are keyed by principal name, and may remain from an interrupted deletion.
        if (current === undefined) await disconnectAllAccounts(table, workspace, name);

        const basePrincipal = current ?? createPrincipal(name);
        const adminAssignedGroups = basePrincipal.groups.filter(
          (group) => !existingUser?.groups.includes(group),
        );
        const signIn = { issuer: claims.iss, subject: claims.sub, signedInAt: new Date().toISOString() };
        return {
          ...basePrincipal,
          groups: [...new Set([...adminAssignedGroups, ...groups])],
          provider: signIn,
        };
      },
    );
    if (!matchesIdentity(principal, claims)) continue;
    if (principal.disabled) {
      throw new RequestError("forbidden", "Your access to this workspace is disabled. Ask an admin.");
    }

    await table.put(ssoUsers.createItem(key, { principal: name, groups, emailRules }));
    return principal;
  }
  throw new RequestError(
    "conflict",
    `The principal name "${preferredName}" is already in use. Sign in again.`,
  );
}

/**
 * Like `provisionSsoUser`, for an ID-JAG. It often carries fewer claims than an ID token, and must not drop a group
 * that a policy denies. A known user's last sign-in then stands, and `maxAgeHours` still applies to it.
 */
export async function resolveAssertedUser(
  table: Table,
  workspace: string,
  provider: IdentityProvider,
  claims: OidcClaims,
): Promise<Principal> {
  const existing = await findSsoPrincipal(table, workspace, claims);
  if (existing !== undefined) {
    const { user, principal } = existing;
    const lacksGroups = user.groups.length > 0 && getClaim(claims, provider.groupsClaim) === undefined;
    const lacksEmail =
      getVerifiedEmail(claims) === undefined &&
      !matchesJoinRules(provider, [], getGroups(claims, provider.groupsClaim)) &&
      provider.join?.some((rule) => /^(domain|email):/.test(rule));
    if (lacksGroups || lacksEmail) return principal;
  }
  return provisionSsoUser(table, workspace, provider, claims);
}

/** Returns the principal that an earlier sign-in with the identity in `claims` created, if it still exists. */
export async function findSsoPrincipal(
  table: Table,
  workspace: string,
  claims: OidcClaims,
): Promise<{ user: SsoUser; principal: Principal } | undefined> {
  const user = await ssoUsers.get(table, ssoUsers.getKey(workspace, getIdentityDigest(claims)));
  const principal = user && (await principals.get(table, getPrincipalKey(workspace, user.principal)));
  return user && principal && matchesIdentity(principal, claims) ? { user, principal } : undefined;
}

/** Returns what the last sign-in of each of `people` recorded, in the same order. */
export async function loadSsoUsers(
  table: Table,
  workspace: string,
  people: readonly Principal[],
): Promise<(SsoUser | undefined)[]> {
  const keys = people.map(({ provider }) =>
    ssoUsers.getKey(
      workspace,
      getIdentityDigest({ iss: provider?.issuer ?? "", sub: provider?.subject ?? "" }),
    ),
  );
  return (await table.get(keys)).map(ssoUsers.parse);
}

/** Whether `provider` admits the claims of the last sign-in of `user`. `undefined` if too little was recorded. */
export function matchesStoredUser(
  provider: IdentityProvider,
  user: SsoUser | undefined,
): boolean | undefined {
  if (matchesJoinRules(provider, user?.emailRules ?? [], user?.groups ?? [])) return true;
  return user?.emailRules === undefined ? undefined : false;
}

function getIdentityDigest({ iss, sub }: Pick<OidcClaims, "iss" | "sub">): string {
  return sha256(JSON.stringify([iss, sub]));
}

function matchesIdentity({ provider }: Principal, claims: OidcClaims): boolean {
  return provider?.issuer === claims.iss && provider.subject === claims.sub;
}

/** Suspends the API keys and tokens of a user who no longer matches `join`, before `maxAgeHours` passes. */
async function expireSignIn(
  table: Table,
  workspace: string,
  name: string,
  claims: OidcClaims,
): Promise<void> {
  await principalIndex.update(table, workspace, name, (current) =>
    current?.provider !== undefined && matchesIdentity(current, claims)
      ? { ...current, provider: { ...current.provider, signedInAt: UNIX_EPOCH } }
      : current,
  );
}

function matchesJoinRules(
  { join = ["*"] }: IdentityProvider,
  emailRules: readonly string[],
  groups: readonly string[],
): boolean {
  return join.some(
    (rule) =>
      rule === "*" ||
      emailRules.includes(rule.toLowerCase()) ||
      groups.some((group) => rule === `group:${group}`),
  );
}

/** Returns the `email:` rule and the `domain:` rule that match `claims`, in lower case. */
function listEmailRules(claims: OidcClaims): string[] {
  const email = getVerifiedEmail(claims);
  if (email === undefined) return [];

  // A private Google account can have an address at any domain. Only a Workspace account has the `hd` claim.
  const domain = email.slice(email.lastIndexOf("@") + 1);
  const belongsToDomain = claims.iss !== GOOGLE_ISSUER || String(claims.hd).toLowerCase() === domain;
  return [`email:${email}`, ...(belongsToDomain ? [`domain:${domain}`] : [])];
}

/** Policies match principals by name, so an unverified address in any claim must not become the name. */
function getPrincipalName(claims: OidcClaims): string | undefined {
  const isUsernameUsable =
    String(claims.email_verified) !== "false" && !String(claims.preferred_username).includes("@");
  return [getVerifiedEmail(claims), isUsernameUsable ? claims.preferred_username : undefined, claims.sub]
    .map((name) =>
      typeof name === "string" ? name.replace(PATH_UNSAFE_CHARACTERS, encodeURIComponent) : name,
    )
    .map((name) => principalNameSchema.safeParse(name).data)
    .find((name) => name !== undefined);
}

/** Entra ID never sends `email_verified`. Its optional claim `xms_edov` says that the domain's owner verified it. */
function getVerifiedEmail({ email, email_verified, xms_edov }: OidcClaims): string | undefined {
  const isVerified = String(email_verified ?? xms_edov) === "true";
  return isVerified && typeof email === "string" && email.includes("@") ? email.toLowerCase() : undefined;
}

/** `claimName` is a claim's name, or else a dotted path. */
function getClaim(claims: OidcClaims, claimName: string): unknown {
  return (
    claims[claimName] ??
    claimName
      .split(".")
      .reduce<unknown>((value, segment) => (isObject(value) ? value[segment] : undefined), claims)
  );
}

/** A policy may deny by group, so an incomplete group list fails the sign-in. */
function getGroups(claims: OidcClaims, claimName: string): string[] {
  const value = getClaim(claims, claimName);

  const isDistributedClaim =
    value === undefined && isObject(claims._claim_names) && claimName in claims._claim_names;
  const groups = [value ?? []]
    .flat()
    .flatMap(
      (group) => groupNameSchema.safeParse(typeof group === "number" ? String(group) : group).data ?? [],
    );
  if (isDistributedClaim || groups.length > MAX_GROUPS) {
    throw new RequestError(
      "forbidden",
      "You are in more groups than your identity provider can send. Ask an admin to limit the groups claim to the relevant groups.",
    );
  }
  return groups;
}
