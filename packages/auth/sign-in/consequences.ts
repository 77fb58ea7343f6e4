import * as z from "zod";
import { requiresReauthentication } from "#auth/verify-credential.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import { type Principal, principals } from "#core/policy/principals.ts";
import { listAllItems } from "#storage/list-all.ts";
import { RequestError } from "#util/errors.ts";
import { formatCount, formatNames } from "#util/plural.ts";
import { decryptProvider, type IdentityProvider } from "./settings.ts";
import { loadSsoUsers, matchesStoredUser, type SsoUser } from "./user-provisioning.ts";

const MAX_NAMES = 20;

const peopleSchema = z.object({ count: z.int(), names: z.array(z.string()).describe("The first 20 names.") });

export const signInPreviewSchema = z.object({
  excluded: peopleSchema.describe("The users whose credentials stop working, and who cannot sign in again."),
  interrupted: peopleSchema.describe(
    "The other users whose credentials stop working until they sign in again.",
  ),
  affectsYou: z.boolean(),
  consequences: z.array(z.string()).describe("The same in sentences. Empty if nobody is affected."),
});
export type SignInPreview = z.infer<typeof signInPreviewSchema>;

export interface SignInChange {
  gateway: Gateway;
  workspace: Workspace;
  /** The principal who makes the change. `undefined` for the operator. */
  author: Principal | undefined;
  /** The value to store. `undefined` turns SSO off. */
  signIn: WorkspaceRules["signIn"];
}

/** Throws if an author who signs in through the provider could not do so after the change. */
export async function assertAuthorKeepsAccess(change: SignInChange): Promise<void> {
  const { gateway, workspace, author } = change;
  if (author?.provider === undefined) return;

  const [before, after] = await decryptProviders(change);
  if (after === undefined) return assertAdminWithoutSso(change);
  if (after.issuer !== before?.issuer) {
    throw new RequestError(
      "invalid",
      "issuer: you signed in through the current provider, so changing it would lock you out. Make this change as an admin who signs in with an API key.",
    );
  }

  // The groups that another claim lists are unknown until the next sign-in.
  const keepsClaim = after.groupsClaim === before.groupsClaim;
  if (keepsClaim && (before.join ?? ["*"]).every((rule) => (after.join ?? ["*"]).includes(rule))) return;

  const [user] = await loadSsoUsers(gateway.table, workspace.id, [author]);
  if (matchesStoredUser(after, keepsClaim ? user : user && { ...user, groups: [] })) return;

  const remedy = user?.emailRules?.[0]
    ? `Add a rule that admits you, such as ${user.emailRules[0]}.`
    : "If one should, sign in again and retry.";
  throw new RequestError(
    "invalid",
    keepsClaim
      ? `join: no rule matches your own account, so you would be locked out. ${remedy}`
      : "groupsClaim: your groups in this claim are unknown, so you could be locked out. First add an email: or domain: rule that admits you.",
  );
}

/** Returns whose API keys, clients and browser sessions the change would stop. */
export async function previewSignInChange(change: SignInChange): Promise<SignInPreview> {
  const { gateway, workspace, author } = change;
  const [before, after] = await decryptProviders(change);
  const people = (
    await listAllItems(gateway.table, principals, principals.getPartition(workspace.id))
  ).filter(({ provider, disabled }) => provider !== undefined && before !== undefined && !disabled);
  const users = await loadSsoUsers(gateway.table, workspace.id, people);

  const keepsProvider = after !== undefined && after.issuer === before?.issuer;
  const isExcluded = (user: SsoUser | undefined): boolean =>
    !keepsProvider || (matchesStoredUser(before, user) !== false && matchesStoredUser(after, user) === false);
  const isInterrupted = (person: Principal): boolean =>
    !requiresReauthentication(workspace, person) && requiresReauthentication(applyChange(change), person);

  const { excluded = [], interrupted = [] } = Object.groupBy(people, (person, index) => {
    if (isExcluded(users[index])) return "excluded";
    return isInterrupted(person) ? "interrupted" : "unaffected";
  });
  const affectsYou = [...excluded, ...interrupted].some(({ name }) => name === author?.name);

  return {
    excluded: summarizePeople(excluded),
    interrupted: summarizePeople(interrupted),
    affectsYou,
    consequences: [
      describePeople(excluded, "stop working at once, and they cannot sign in again"),
      describePeople(interrupted, "stop working at once, until they sign in again in a browser"),
      affectsYou ? "You are among them, and will be signed out." : [],
    ].flat(),
  };
}

async function assertAdminWithoutSso({ gateway, workspace }: SignInChange): Promise<void> {
  const allPrincipals = await listAllItems(gateway.table, principals, principals.getPartition(workspace.id));
  if (allPrincipals.some(({ role, disabled, provider }) => role === "admin" && !disabled && !provider))
    return;

  throw new RequestError(
    "conflict",
    "Every admin signs in through the provider, so turning SSO off would lock them all out. First add an admin who has an API key.",
  );
}

function applyChange({ workspace, signIn }: SignInChange): Workspace {
  return { ...workspace, rules: { ...workspace.rules, signIn } };
}

function decryptProviders(change: SignInChange): Promise<(IdentityProvider | undefined)[]> {
  const { gateway, workspace } = change;
  return Promise.all([decryptProvider(gateway, workspace), decryptProvider(gateway, applyChange(change))]);
}

function summarizePeople(people: readonly Principal[]): z.infer<typeof peopleSchema> {
  return { count: people.length, names: people.slice(0, MAX_NAMES).map(({ name }) => name) };
}

function describePeople(people: readonly Principal[], predicate: string): string[] {
  const { count, names } = summarizePeople(people);
  if (count === 0) return [];
  return [
    `The API keys and clients of ${formatCount(count, "person", "people")} ${predicate}: ${formatNames(names, count)}.`,
  ];
}
