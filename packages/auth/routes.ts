import { type Context, Hono } from "hono";
import { html } from "hono/html";
import type { Gateway } from "#core/gateway.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { RequestError } from "#util/errors.ts";
import { createOAuthRoutes } from "./oauth/endpoints.ts";
import { OAuthError } from "./oauth/errors.ts";
import { createMetadataRoutes } from "./oauth/metadata.ts";
import { createApprovalRoutes } from "./pages/approval.ts";
import { createConnectRoutes } from "./pages/connect.ts";
import { createConsentRoutes } from "./pages/consent.ts";
import { type Markup, renderPage } from "./pages/layout.ts";
import { getSignInPath } from "./pages/page-request.ts";
import { createSignInRoutes } from "./pages/sign-in.ts";
import { findBrowserSession } from "./sign-in/browser-sessions.ts";

/** The OAuth authorization server, and the pages for sign-in, consent, account connection and approvals. */
export function createAuthRoutes(gateway: Gateway): Hono {
  const routes = new Hono()
    .route("/", createMetadataRoutes(gateway))
    .route("/", createOAuthRoutes(gateway))
    .route("/", createSignInRoutes(gateway))
    .route("/", createConsentRoutes(gateway))
    .route("/", createConnectRoutes(gateway))
    .route("/", createApprovalRoutes(gateway));

  return routes.onError(async (error, context) => {
    if (error instanceof OAuthError) {
      const body = html`<p>${error.message}</p><p>Nothing was granted. Report this error code to the application's developer: <code>${error.code}</code>.</p>${renderLinks(context)}`;
      return renderPage(context, { title: "The application's request is invalid", body, status: 400 });
    }
    if (error instanceof RequestError) {
      // The usual cause is being signed in as the wrong principal, so show the footer's sign-out button.
      const session =
        context.req.method === "GET" ? await findBrowserSession(gateway, context.req.raw) : undefined;
      const status = error.kind === "not_found" ? 404 : error.kind === "forbidden" ? 403 : 400;
      const title = { 400: "Invalid request", 403: "Not allowed", 404: "Not found" }[status];
      return renderPage(context, {
        title,
        body: html`<p>${error.message}</p>${renderLinks(context, error)}`,
        status,
        session,
      });
    }

    reportUnexpectedError(gateway.telemetry, "A page request failed.", error);
    return renderPage(context, {
      title: "Internal error",
      body: html`<p>Try again in a moment.</p>${renderLinks(context)}`,
      status: 503,
    });
  });
}

/** After a `not_found` error, the workspace in the path may not exist, and its sign-in page would fail too. */
function renderLinks(context: Context, error?: RequestError): Markup {
  const workspace = error?.kind === "not_found" ? undefined : /^\/w\/([^/]+)\//.exec(context.req.path)?.[1];
  return html`<div class="actions">
<a class="button primary" href="${getSignInPath(workspace, "/studio")}">Go to sign-in</a>
<a class="button" href="/studio">Open Studio</a>
</div>`;
}
