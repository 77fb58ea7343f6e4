import * as z from "zod";
import type { Gateway } from "#core/gateway.ts";
import { httpUrlSchema } from "#core/model/schemas.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import { authorizePrivateHosts } from "#core/workspaces/private-hosts.ts";
import { openVault } from "#storage/vault.ts";
import { RequestError } from "#util/errors.ts";
import { toCanonicalJson } from "#util/json.ts";
import { MASK } from "#util/masking.ts";

const ENCRYPTION_PURPOSE = "sign-in";

/** Identity providers with open registration. */
const PUBLIC_ISSUER_PATTERN =
  /^https:\/\/(accounts\.google\.com|gitlab\.com|appleid\.apple\.com|slack\.com|www\.(linkedin|facebook)\.com|huggingface\.co|login\.salesforce\.com|login\.microsoftonline\.com\/(common|organizations|consumers|9188040d-6c67-4c5b-b112-36a304b66dad))(\/|$)/i;

const joinRuleSchema = z
  .string()
  .trim()
  .normalize("NFC")
  .max(300)
  .regex(
    /^(\*|domain:[^\s@]+|email:\S+@\S+|group:\S.*)$/,
    "Expected *, domain:example.com, email:ADDRESS or group:NAME",
  );

export const signInSchema = z.strictObject({
  issuer: httpUrlSchema.describe("The issuer URL of the OpenID Connect provider."),
  clientId: z.string().trim().min(1).max(1024),
  clientSecret: z.string().min(1).max(4096).optional(),
  groupsClaim: z.string().min(1).max(256).default("groups").describe("The claim that lists a user's groups."),
  join: z
    .preprocess((value) => (typeof value === "string" ? [value] : value), z.array(joinRuleSchema).max(1000))
    .optional()
    .describe(
      "Who may sign in: *, domain:example.com, email:ADDRESS, group:NAME. All of the provider's users by default.",
    ),
  maxAgeHours: z
    .number()
    .positive()
    .max(366 * 24)
    .default(168)
    .describe("How long API keys and tokens stay valid after their owner last signed in."),
  scopes: z
    .array(z.string().regex(/^\S+$/))
    .max(20)
    .optional()
    .describe("Scopes to request in addition to openid, email and profile."),
});
export type SignInSettings = z.infer<typeof signInSchema>;

const providerSchema = signInSchema.extend({ privateHosts: z.array(z.string()) });

/** The decrypted settings, with the private hosts that the operator allowlisted by setting `issuer`. */
export type IdentityProvider = z.infer<typeof providerSchema>;

export async function decryptProvider(
  { keyring }: Gateway,
  workspace: Workspace,
): Promise<IdentityProvider | undefined> {
  const { signIn } = workspace.rules;
  return (
    signIn &&
    providerSchema.parse((await openVault(keyring, workspace)).decrypt(ENCRYPTION_PURPOSE, signIn.provider))
  );
}

export async function getMaskedSignInSettings(
  gateway: Gateway,
  workspace: Workspace,
): Promise<SignInSettings | undefined> {
  const provider = await decryptProvider(gateway, workspace);
  if (provider === undefined) return undefined;

  const { privateHosts: _, ...settings } = provider;
  return { ...settings, clientSecret: settings.clientSecret && MASK };
}

/** Validates and authorizes `settings`. Returns the value to store, or the stored object if unchanged. */
export async function prepareSignInSettings(
  gateway: Gateway,
  workspace: Workspace,
  settings: SignInSettings,
  hasHostAccess: boolean,
): Promise<WorkspaceRules["signIn"]> {
  const { issuer, clientId, join, maxAgeHours } = settings;
  if (join === undefined && isPublicIssuer(issuer)) {
    throw createValidationError(
      `join: anyone can have an account at ${new URL(issuer).host}, so specify who may sign in, such as ["domain:example.com"].`,
    );
  }
  // For such a URL, openid-client does not verify the `issuer` in the discovery document.
  if (new URL(issuer).href.includes("/.well-known/")) {
    throw createValidationError("issuer: omit /.well-known/ and everything after it.");
  }

  const storedProvider = await decryptProvider(gateway, workspace);
  const previousProvider = storedProvider?.issuer === issuer ? storedProvider : undefined;
  if (
    settings.clientSecret === MASK &&
    (previousProvider?.clientSecret === undefined || previousProvider.clientId !== clientId)
  ) {
    throw createValidationError(
      "clientSecret: the stored secret cannot be reused with another issuer or clientId. Send the secret again.",
    );
  }

  const privateHosts =
    previousProvider?.privateHosts ??
    (await authorizePrivateHosts(gateway, workspace, [["issuer", issuer]], hasHostAccess));
  if (issuer.startsWith("http:") && (await gateway.network.isUrlAllowed(issuer, []))) {
    throw createValidationError("issuer: a public provider must use https.");
  }

  const clientSecret =
    settings.clientSecret === MASK ? previousProvider?.clientSecret : settings.clientSecret;
  const provider: IdentityProvider = { ...settings, clientSecret, privateHosts };
  if (toCanonicalJson(provider) === toCanonicalJson(storedProvider)) return workspace.rules.signIn;

  // `join` is evaluated only at sign-in, so a new provider or stricter rules force reauthentication.
  const joinRules = join ?? ["*"];
  const isMoreRestrictive =
    !joinRules.includes("*") && (previousProvider?.join ?? ["*"]).some((rule) => !joinRules.includes(rule));
  const since =
    previousProvider === undefined || isMoreRestrictive ? Date.now() : workspace.rules.signIn?.since;
  return {
    maxAgeHours,
    since,
    provider: (await openVault(gateway.keyring, workspace)).encrypt(ENCRYPTION_PURPOSE, provider),
  };
}

export function isPublicIssuer(issuer: string): boolean {
  return PUBLIC_ISSUER_PATTERN.test(issuer);
}

export function getSignInRedirectUri({ platform }: Gateway, workspace: string): string {
  return `${platform.publicUrl}/w/${workspace}/sign-in/callback`;
}

function createValidationError(message: string): RequestError {
  return new RequestError("invalid", message);
}
