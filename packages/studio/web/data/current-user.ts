import type { CurrentUserView } from "#admin/routes/sign-in.ts";
import { workspaceInUrl } from "#studio/web/navigation.ts";
import { ApiError, getSignInUrl, readJsonBody, sendHttpRequest } from "./http.ts";

export const currentUser = await fetchCurrentUser();

/** The id of the displayed workspace. `undefined` for an operator who has not opened one. */
export const workspace = workspaceInUrl ?? currentUser.workspace;

/** These flags only control what is displayed. The admin API enforces authorization. */
export const isOperator = currentUser.role === "operator";
export const canEdit = isOperator || currentUser.role === "admin";
export const canAudit = currentUser.role !== "member";
export const canCallTools = currentUser.role === "admin" || currentUser.role === "member";

export async function signOut(): Promise<void> {
  await sendHttpRequest("DELETE", "/api/v1/me/session");
  leaveForSignIn();
}

/** Clears the screen first, since the navigation can be slow and the back-forward cache keeps the page. */
export function leaveForSignIn(): void {
  document.body.replaceChildren();
  addEventListener("pageshow", () => location.reload());
  location.replace(currentUser.workspace === undefined ? "/sign-in" : `/w/${currentUser.workspace}/sign-in`);
}

/** Returns the principal that another tab has since signed in as, if any: all tabs share one session cookie. */
export async function findOtherUser(): Promise<string | undefined> {
  const user = await readJsonBody<CurrentUserView>(await sendHttpRequest("GET", "/api/v1/me"));
  if (user.workspace === currentUser.workspace)
    return user.principal === currentUser.principal ? undefined : user.principal;
  return user.workspace === undefined ? user.principal : `${user.principal} in ${user.workspace}`;
}

export async function assertSameUser(): Promise<void> {
  const otherUser = await findOtherUser();
  if (otherUser !== undefined)
    throw new Error(
      `This browser is now signed in as ${otherUser}, so nothing was changed. Reload the page.`,
    );
}

async function fetchCurrentUser(): Promise<CurrentUserView> {
  try {
    return await readJsonBody(await sendHttpRequest("GET", "/api/v1/me"));
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401)) throw error;

    location.replace(getSignInUrl(location.pathname + location.search));
    return new Promise(() => undefined);
  }
}
