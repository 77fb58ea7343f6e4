import { randomBytes } from "node:crypto";
import { parse, serialize } from "hono/utils/cookie";
import { getKeyLineage } from "#auth/api-keys.ts";
import { encodeCredential, generateCredentialId, parseCredential } from "#auth/credential-format.ts";
import { verifyCredential } from "#auth/verify-credential.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Actor } from "#core/policy/caller.ts";
import type { Principal } from "#core/policy/principals.ts";
import { DEPLOYMENT_SCOPE, defineItemKind } from "#storage/items.ts";
import type { ItemKey } from "#storage/table.ts";
import { createVault, type Encrypted, type Vault } from "#storage/vault.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { HOUR, SECOND } from "#util/size-limits.ts";

const COOKIE_NAME = "session";
const LIFETIME_MS = 12 * HOUR;

/** A session for the gateway's pages and for Studio. */
export interface BrowserSession {
  actor: Actor;
  /** The id of the API key used to sign in, preceded by its ancestors. Empty if no key was used. */
  keyLineage: string[];
  /** Known only to pages that were served with this session's cookie. */
  csrfToken: string;
}

export type SessionOwner =
  | { workspace: string; principal: Principal; signInKey?: string; hasHostAccess?: boolean }
  | { operatorKey: string };

const principalSessions = defineItemKind<{ incarnation: string; hasHostAccess?: boolean }>(
  "state",
  "browser-session",
);

/** Stores the operator key, encrypted with the cookie value, so that rotating the key ends the session. */
const operatorSessions = defineItemKind<Encrypted<string>>("state", "operator-session");

/** Returns the `Set-Cookie` header. */
export async function startBrowserSession(
  { table, platform }: Gateway,
  owner: SessionOwner,
): Promise<string> {
  const expiresAt = Date.now() + LIFETIME_MS;
  let cookie: string;

  if ("operatorKey" in owner) {
    cookie = `tgo_${randomBytes(32).toString("hex")}`;
    const encryptedKey = createCookieVault(cookie).encrypt("operator", owner.operatorKey);
    await table.put(operatorSessions.createItem(getSessionItemKey(cookie), encryptedKey, expiresAt));
  } else {
    const { workspace, principal, signInKey, hasHostAccess } = owner;
    cookie = encodeCredential("browser", {
      workspace,
      principal: principal.name,
      id: generateCredentialId(),
      signInKey,
    });
    const storedSession = { incarnation: principal.incarnation, hasHostAccess };
    await table.put(principalSessions.createItem(getSessionItemKey(cookie), storedSession, expiresAt));
  }
  return serializeCookie(platform.publicUrl, COOKIE_NAME, cookie, LIFETIME_MS);
}

export async function findBrowserSession(
  gateway: Gateway,
  request: Request,
): Promise<BrowserSession | undefined> {
  const cookie = readCookie(gateway.platform.publicUrl, request, COOKIE_NAME);
  if (cookie === undefined) return undefined;

  const csrfToken = sha256(`form ${cookie}`);
  const claim = parseCredential("browser", cookie);
  if (claim === undefined) {
    const encryptedKey = await operatorSessions.get(gateway.table, getSessionItemKey(cookie));
    const isValid =
      encryptedKey !== undefined &&
      (await gateway.isOperatorKey(createCookieVault(cookie).decrypt("operator", encryptedKey)));
    return isValid ? { actor: "operator", keyLineage: [], csrfToken } : undefined;
  }

  try {
    const { workspace, principal, signInKey, stored } = await verifyCredential(gateway.table, claim, {
      key: getSessionItemKey(cookie),
      verify: principalSessions.parse,
    });
    // The session outlives the process, and its data directory can be served again without `--demo`.
    const hasHostAccess = stored.hasHostAccess && gateway.platform.isDemo;
    const actor = { workspace, principal, keyId: signInKey?.id ?? claim.id, hasHostAccess };
    return { actor, keyLineage: signInKey === undefined ? [] : getKeyLineage(signInKey), csrfToken };
  } catch (error) {
    if (error instanceof RequestError) return undefined;
    throw error;
  }
}

/** Returns the `Set-Cookie` header. */
export async function endBrowserSession({ table, platform }: Gateway, request: Request): Promise<string> {
  const cookie = readCookie(platform.publicUrl, request, COOKIE_NAME);
  if (cookie !== undefined) await table.delete(getSessionItemKey(cookie));
  return serializeCookie(platform.publicUrl, COOKIE_NAME, "", 0);
}

/** For CSRF protection: `SameSite` alone would accept a sibling subdomain or another port. */
export function classifyRequestOrigin(
  publicUrl: string,
  { headers }: Request,
): "same-origin" | "cross-origin" | "unknown" {
  const site = headers.get("sec-fetch-site");
  if (site !== null) return site === "same-origin" ? "same-origin" : "cross-origin";

  const origin = headers.get("origin");
  if (origin === null) return "unknown";
  return origin === new URL(publicUrl).origin ? "same-origin" : "cross-origin";
}

export function serializeCookie(publicUrl: string, name: string, value: string, lifetimeMs: number): string {
  // Lax, not Strict: the cookie must be sent on navigation from an OAuth client or the identity provider.
  return serialize(getCookieName(publicUrl, name), value, {
    httpOnly: true,
    sameSite: "Lax",
    secure: publicUrl.startsWith("https:"),
    path: "/",
    maxAge: lifetimeMs / SECOND,
  });
}

export function readCookie(publicUrl: string, request: Request, name: string): string | undefined {
  const fullName = getCookieName(publicUrl, name);
  return parse(request.headers.get("cookie") ?? "", fullName)[fullName] || undefined;
}

/** No other host can set a `__Host-` cookie. Cookies ignore ports, so the name includes the port. */
function getCookieName(publicUrl: string, name: string): string {
  const { protocol, port } = new URL(publicUrl);
  return `${protocol === "https:" ? "__Host-" : ""}toolgate${port}-${name}`;
}

/** Sessions are keyed by the hash of `cookie`, so finding the item authenticates the cookie. */
function getSessionItemKey(cookie: string): ItemKey {
  const claim = parseCredential("browser", cookie);
  return claim === undefined
    ? operatorSessions.getKey(DEPLOYMENT_SCOPE, sha256(cookie))
    : principalSessions.getKey(claim.workspace, sha256(cookie));
}

function createCookieVault(cookie: string): Vault {
  return createVault(Buffer.from(cookie));
}
