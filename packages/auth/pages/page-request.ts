import type { Context } from "hono";
import {
  type BrowserSession,
  classifyRequestOrigin,
  findBrowserSession,
} from "#auth/sign-in/browser-sessions.ts";
import { assertWorkspaceActive } from "#auth/verify-credential.ts";
import type { Gateway } from "#core/gateway.ts";
import { workspaceIdSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { Caller } from "#core/policy/caller.ts";
import { createWorkspaceNotFoundError, loadWorkspace } from "#core/workspaces/workspace.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { getCurrentPath } from "./layout.ts";

/** An authenticated request for a page in the principal's own workspace. */
export interface PageRequest {
  session: BrowserSession;
  caller: Caller;
  /** Empty for a `GET`. */
  form: URLSearchParams;
}

/**
 * Returns the authenticated request, or a redirect to the sign-in page that leads back here. If `workspace`
 * is `undefined`, a principal of any workspace is accepted.
 */
export async function authenticatePageRequest(
  gateway: Gateway,
  context: Context,
  workspace: string | undefined,
): Promise<PageRequest | Response> {
  const form = await readForm(gateway, context);
  const session = await findBrowserSession(gateway, context.req.raw);
  const caller = session?.actor === "operator" ? undefined : session?.actor;

  if (
    session === undefined ||
    caller === undefined ||
    (workspace ?? caller.workspace.id) !== caller.workspace.id
  ) {
    if (context.req.method === "POST") {
      throw new RequestError("forbidden", "You are not signed in. Go back, reload the page and try again.");
    }
    return context.redirect(getSignInPath(workspace, getCurrentPath(context)), 303);
  }

  assertWorkspaceActive(caller.workspace);
  if (context.req.method === "POST") assertCsrfToken(session, form);
  return { session, caller, form };
}

export async function readForm({ platform }: Gateway, context: Context): Promise<URLSearchParams> {
  if (context.req.method !== "POST") return new URLSearchParams();
  if (classifyRequestOrigin(platform.publicUrl, context.req.raw) === "cross-origin") throw createCsrfError();
  return new URLSearchParams(await context.req.text());
}

export function assertCsrfToken(session: BrowserSession, form: URLSearchParams): void {
  if (sha256(form.get("form_token") ?? "") !== sha256(session.csrfToken)) throw createCsrfError();
}

export function getSignInPath(workspace: string | undefined, next: string): string {
  const prefix = workspace === undefined ? "" : `/w/${encodeURIComponent(workspace)}`;
  return `${prefix}/sign-in?${new URLSearchParams({ next })}`;
}

/** Returns `path` if it is local, to prevent open redirects. In browsers, `//` and `/\` start a host. */
export function toLocalPath(path: string | null | undefined): string | undefined {
  return path && /^\/(?![/\\])[\x21-\x7e]{0,8000}$/.test(path) ? path : undefined;
}

/** Validates `id` first, because it may come from an unauthenticated client. */
export async function loadRequestedWorkspace({ table }: Gateway, id: string): Promise<Workspace> {
  if (!workspaceIdSchema.safeParse(id).success) throw createWorkspaceNotFoundError(id.slice(0, 64));
  return loadWorkspace(table, id);
}

export async function loadActiveWorkspace(gateway: Gateway, id: string): Promise<Workspace> {
  const workspace = await loadRequestedWorkspace(gateway, id);
  assertWorkspaceActive(workspace);
  return workspace;
}

function createCsrfError(): RequestError {
  return new RequestError(
    "forbidden",
    "The CSRF check failed: this form did not come from the gateway's own page. Nothing was changed.",
  );
}
