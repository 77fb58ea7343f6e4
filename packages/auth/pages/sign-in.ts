import { type Context, Hono } from "hono";
import { html } from "hono/html";
import { verifyApiKey } from "#auth/authenticate.ts";
import { limitBodySize } from "#auth/body-limit.ts";
import { parseCredential } from "#auth/credential-format.ts";
import { consumeSignInAttempt, saveSignInAttempt } from "#auth/sign-in/attempts.ts";
import {
  endBrowserSession,
  findBrowserSession,
  type SessionOwner,
  startBrowserSession,
} from "#auth/sign-in/browser-sessions.ts";
import { consumeSignInLink } from "#auth/sign-in/links.ts";
import { decryptProvider, type IdentityProvider } from "#auth/sign-in/settings.ts";
import { findSsoPrincipal, provisionSsoUser } from "#auth/sign-in/user-provisioning.ts";
import { assertWorkspaceActive, createInvalidCredentialError } from "#auth/verify-credential.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { recordAdminAction } from "#core/pipeline/admin-actions.ts";
import type { Principal } from "#core/policy/principals.ts";
import { reportAuthenticationFailure } from "#core/ports/telemetry.ts";
import { RequestError } from "#util/errors.ts";
import { type Markup, renderHiddenInput, renderNotice, renderPage } from "./layout.ts";
import {
  assertCsrfToken,
  getSignInPath,
  loadRequestedWorkspace,
  readForm,
  toLocalPath,
} from "./page-request.ts";

const DEFAULT_REDIRECT_PATH = "/studio";

export function createSignInRoutes(gateway: Gateway): Hono {
  const routes = new Hono();
  const paths = ["/sign-in", "/w/:workspace/sign-in"];

  routes.on("GET", paths, async (context) => {
    const next = toLocalPath(context.req.query("next")) ?? DEFAULT_REDIRECT_PATH;
    const workspaceInput = context.req.query("workspace")?.trim().toLowerCase();
    return workspaceInput
      ? context.redirect(getSignInPath(workspaceInput, next), 303)
      : renderSignInPage(gateway, context, next);
  });

  routes.on("POST", paths, limitBodySize, async (context) => {
    const form = await readForm(gateway, context);
    const next = toLocalPath(form.get("next")) ?? DEFAULT_REDIRECT_PATH;
    try {
      const identity = await authenticateWithKey(
        gateway,
        form.get("key")?.trim() ?? "",
        context.req.param("workspace"),
      );
      return await signInAndRedirect(gateway, context, identity, next);
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      return renderSignInPage(gateway, context, next, error.message);
    }
  });

  routes.post("/w/:workspace/sign-in/provider", limitBodySize, (context) =>
    redirectToProvider(gateway, context),
  );
  routes.get("/w/:workspace/sign-in/callback", (context) => handleProviderCallback(gateway, context));

  routes.get("/sign-in/link", async (context) => {
    const credential = await consumeSignInLink(gateway.table, context.req.query("token") ?? "");
    if (credential !== undefined) {
      const identity = { ...credential, hasHostAccess: credential.stored.hasHostAccess };
      return signInAndRedirect(gateway, context, identity, DEFAULT_REDIRECT_PATH);
    }
    if (await findBrowserSession(gateway, context.req.raw))
      return context.redirect(DEFAULT_REDIRECT_PATH, 303);
    return renderSignInPage(
      gateway,
      context,
      DEFAULT_REDIRECT_PATH,
      "This link has been used or has expired. Sign in with a key.",
    );
  });

  routes.post("/sign-out", limitBodySize, async (context) => {
    const form = await readForm(gateway, context);
    const session = await findBrowserSession(gateway, context.req.raw);
    if (session !== undefined) assertCsrfToken(session, form);

    context.header("set-cookie", await endBrowserSession(gateway, context.req.raw));
    return context.redirect(toLocalPath(form.get("next")) ?? DEFAULT_REDIRECT_PATH, 303);
  });
  return routes;
}

async function renderSignInPage(
  gateway: Gateway,
  context: Context,
  next: string,
  errorMessage?: string,
): Promise<Response> {
  const workspaceId = context.req.param("workspace");
  const provider =
    workspaceId === undefined
      ? undefined
      : await decryptProvider(gateway, await loadRequestedWorkspace(gateway, workspaceId));

  const renderKeyForm = (
    isPrimary: boolean,
  ): Markup => html`<form method="post" action="${workspaceId && `/w/${workspaceId}`}/sign-in">
${renderHiddenInput("next", next)}<label for="key">Key</label>
<input id="key" name="key" type="password" autocomplete="current-password" required>
<button class="${isPrimary ? "primary" : ""}">Sign in</button>
</form>`;

  const workspaceForm = html`<details><summary>Sign in with your company account</summary>
<form action="/sign-in">${renderHiddenInput("next", next)}<label for="workspace">Workspace</label>
<input id="workspace" name="workspace" autocapitalize="none" spellcheck="false" required>
<button>Continue</button></form></details>`;

  const signInForms =
    provider === undefined
      ? html`<p>Paste your API key.</p>${renderNotice("error", errorMessage)}${renderKeyForm(true)}${workspaceId === undefined && workspaceForm}`
      : html`<p>Use your company account to continue to <strong>${workspaceId}</strong>.</p>${renderNotice("error", errorMessage)}
<form method="post" action="/w/${workspaceId}/sign-in/provider">${renderHiddenInput("next", next)}
<button class="primary">Continue with ${new URL(provider.issuer).hostname}</button></form>
<details ${errorMessage && "open"}><summary>Sign in with a key</summary>${renderKeyForm(false)}</details>`;

  // `errorMessage` can quote an identity provider, so it is not logged.
  if (errorMessage !== undefined)
    reportAuthenticationFailure(gateway.telemetry, "sign-in", "The sign-in was rejected.");

  const status = errorMessage === undefined ? 200 : 401;
  return renderPage(context, {
    title: "Sign in",
    body: signInForms,
    status,
    workspace: workspaceId,
    allowsExternalRedirect: provider !== undefined,
  });
}

type SignInIdentity =
  | { workspace: Workspace; principal: Principal; keyId?: string; hasHostAccess?: boolean }
  | { operatorKey: string };

async function authenticateWithKey(
  gateway: Gateway,
  key: string,
  expectedWorkspace: string | undefined,
): Promise<SignInIdentity> {
  const claim = parseCredential("key", key);
  if (claim === undefined && expectedWorkspace === undefined && (await gateway.isOperatorKey(key))) {
    return { operatorKey: key };
  }
  if (claim === undefined || (expectedWorkspace ?? claim.workspace) !== claim.workspace)
    throw createInvalidCredentialError();

  const { workspace, principal } = await verifyApiKey(gateway.table, key, claim);
  // Otherwise an agent holding an SSO user's API key could act as that user in the browser.
  if (principal.provider !== undefined) {
    throw new RequestError("forbidden", "This key is for your agents. Sign in with your company account.");
  }
  return { workspace, principal, keyId: claim.id };
}

async function signInAndRedirect(
  gateway: Gateway,
  context: Context,
  identity: SignInIdentity,
  next: string,
): Promise<Response> {
  async function startSession(sessionOwner: SessionOwner): Promise<Response> {
    await endBrowserSession(gateway, context.req.raw);
    context.header("set-cookie", await startBrowserSession(gateway, sessionOwner));
    context.header("cache-control", "no-store");
    return context.redirect(next, 303);
  }
  if ("operatorKey" in identity) return startSession(identity);

  const { workspace, principal, keyId, hasHostAccess } = identity;
  assertMaySignIn(workspace, principal);
  const actor = { workspace, principal, keyId: keyId ?? "browser" };
  return recordAdminAction(
    gateway,
    workspace,
    actor,
    { action: "principal.sign-in", target: principal.name },
    () => startSession({ workspace: workspace.id, principal, signInKey: keyId, hasHostAccess }),
  );
}

/** Admins and auditors can sign in to a suspended workspace, to export its records. */
function assertMaySignIn(workspace: Workspace, principal: Principal | undefined): void {
  if (principal === undefined || principal.role === "member") assertWorkspaceActive(workspace);
}

async function redirectToProvider(gateway: Gateway, context: Context): Promise<Response> {
  const next = toLocalPath((await readForm(gateway, context)).get("next")) ?? DEFAULT_REDIRECT_PATH;
  const { workspace, provider } = await loadWorkspaceProvider(gateway, context);
  const { beginSignIn } = await import("#auth/sign-in/oidc.ts");
  const { url, checks } = await beginSignIn(gateway, workspace, provider);

  context.header(
    "set-cookie",
    await saveSignInAttempt(gateway, workspace, context.req.raw, { ...checks, next }),
  );
  return context.redirect(url, 303);
}

async function handleProviderCallback(gateway: Gateway, context: Context): Promise<Response> {
  const { workspace, provider } = await loadWorkspaceProvider(gateway, context);
  const attempt = await consumeSignInAttempt(
    gateway,
    workspace,
    context.req.raw,
    context.req.query("state") ?? "",
  );
  if (attempt === undefined) {
    return renderSignInPage(
      gateway,
      context,
      DEFAULT_REDIRECT_PATH,
      "This sign-in took too long, or began in another browser. Try again.",
    );
  }

  const { finishSignIn } = await import("#auth/sign-in/oidc.ts");
  try {
    const claims = await finishSignIn(gateway, workspace, provider, attempt, new URL(context.req.url).search);
    // Checked before provisioning, so that a suspended workspace gains no members.
    if (workspace.status !== "active")
      assertMaySignIn(workspace, (await findSsoPrincipal(gateway.table, workspace.id, claims))?.principal);

    const principal = await provisionSsoUser(gateway.table, workspace.id, provider, claims);
    return await signInAndRedirect(gateway, context, { workspace, principal }, attempt.next);
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    return renderSignInPage(gateway, context, attempt.next, error.message);
  }
}

async function loadWorkspaceProvider(
  gateway: Gateway,
  context: Context,
): Promise<{ workspace: Workspace; provider: IdentityProvider }> {
  const workspace = await loadRequestedWorkspace(gateway, context.req.param("workspace") ?? "");
  const provider = await decryptProvider(gateway, workspace);
  if (provider === undefined) {
    throw new RequestError("not_found", "This workspace has no identity provider. Sign in with an API key.");
  }
  return { workspace, provider };
}
