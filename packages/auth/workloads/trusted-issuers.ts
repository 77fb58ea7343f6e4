import { disconnectAllAccounts } from "#auth/accounts.ts";
import { isPublicIssuer } from "#auth/sign-in/settings.ts";
import type { Gateway } from "#core/gateway.ts";
import type { StoredTrustedIssuer, TrustedIssuer } from "#core/model/trusted-issuer.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { getPrincipalKey, principals } from "#core/policy/principals.ts";
import { authorizePrivateHosts } from "#core/workspaces/private-hosts.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";

const GITHUB_ACTIONS_ISSUER = "https://token.actions.githubusercontent.com";

interface IssuerContext {
  gateway: Gateway;
  /** The workspace before the change. */
  workspace: Workspace;
  hasHostAccess: boolean;
}

export async function validateTrustedIssuer(
  { gateway }: IssuerContext,
  { issuer, rules, jwks }: TrustedIssuer,
): Promise<void> {
  if (jwks === undefined && issuer.startsWith("http:") && (await gateway.network.isUrlAllowed(issuer, []))) {
    throw new RequestError("invalid", "issuer: a public issuer must use https.");
  }
  if (issuer !== GITHUB_ACTIONS_ISSUER && !isPublicIssuer(issuer)) return;

  // The requester of a token chooses its `aud`, so neither it nor `iss` identifies an account.
  const openRuleIndex = rules.findIndex(({ claims: { iss, aud, ...claims } }) =>
    Object.values(claims).every((pattern) => /^(?:\*+|(?:repo|project_path):[*/:]+)$/.test(pattern)),
  );
  if (openRuleIndex !== -1) {
    throw new RequestError(
      "invalid",
      `rules.${openRuleIndex}.claims: anyone can get a token from ${new URL(issuer).host}, so a claim must name your organization or repository.`,
    );
  }
}

/** Authorizes the host of `input.issuer`, and returns the stored form. */
export async function prepareTrustedIssuer(
  { gateway, workspace, hasHostAccess }: IssuerContext,
  input: TrustedIssuer & { id: string },
): Promise<{ rule: StoredTrustedIssuer }> {
  const previous = findPreviousVersion(workspace, input);
  const privateHosts =
    previous?.privateHosts ??
    (input.jwks === undefined
      ? await authorizePrivateHosts(gateway, workspace, [["issuer", input.issuer]], hasHostAccess)
      : []);
  return { rule: { ...input, generation: previous?.generation ?? createRandomId(), privateHosts } };
}

/** The admin chooses the issuer, and could otherwise use the accounts that a principal connected earlier. */
export async function disconnectNewlyTrustedPrincipals(
  { gateway: { table }, workspace }: IssuerContext,
  trustedIssuer: TrustedIssuer & { id: string },
): Promise<void> {
  const previous = findPreviousVersion(workspace, trustedIssuer);
  const names = new Set(trustedIssuer.rules.map(({ principal }) => principal));
  if (toCanonicalJson(previous?.jwks) === toCanonicalJson(trustedIssuer.jwks)) {
    for (const { principal } of previous?.rules ?? []) names.delete(principal);
  }

  for (const name of names) {
    const principal = await principals.get(table, getPrincipalKey(workspace.id, name));
    if (principal?.provider === undefined) await disconnectAllAccounts(table, workspace.id, name);
  }
}

function findPreviousVersion(
  { rules }: Workspace,
  { id, issuer }: { id: string; issuer: string },
): StoredTrustedIssuer | undefined {
  return rules.trustedIssuers?.find((stored) => stored.id === id && stored.issuer === issuer);
}
