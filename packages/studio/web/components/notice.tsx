import type { ComponentChildren, VNode } from "preact";
import { ApiError, getSignInUrl } from "#studio/web/data/http.ts";
import { getErrorMessage } from "#util/errors.ts";
import type { Tone } from "./badge.tsx";
import { formatUnassignedIssue, getFieldIssues, replaceFieldNames } from "./field-errors.ts";
import { Icon, type IconName } from "./icon.tsx";

const ICON_BY_TONE: Record<Tone, IconName> = {
  success: "checkCircle",
  error: "alert",
  warning: "alert",
  info: "info",
  neutral: "info",
};

interface NoticeProps {
  tone: Tone;
  action?: ComponentChildren;
  children: ComponentChildren;
}

export function Notice({ tone, action, children }: NoticeProps): VNode {
  return (
    <div class={`notice ${tone}`} role={tone === "error" ? "alert" : "status"}>
      <Icon name={ICON_BY_TONE[tone]} />
      <div class="notice-text">{children}</div>
      {action}
    </div>
  );
}

export function ErrorNotice({ error, retry }: { error: unknown; retry?: () => void }): VNode | null {
  if (error === undefined) return null;

  const action = retry && (
    <button type="button" class="button small" onClick={retry}>
      Try again
    </button>
  );
  const isSignedOut = error instanceof ApiError && error.status === 401;
  return (
    <Notice tone="error" action={action}>
      {isSignedOut ? <SessionExpiredMessage /> : formatError(error)}
    </Notice>
  );
}

function formatError(error: unknown): string {
  const issues = getFieldIssues(error);
  // A message that is a whole sentence needs no label.
  if (issues.some(({ detail }) => detail !== getErrorMessage(error)))
    return issues.map(formatUnassignedIssue).join("\n");
  return error instanceof ApiError && error.status === 412
    ? "Someone else changed this after you opened it, so nothing was saved. Reload the page to see their change."
    : replaceFieldNames(getErrorMessage(error));
}

/** Opens the sign-in page in a new tab, so that unsaved input in this tab is preserved. */
function SessionExpiredMessage(): VNode {
  return (
    <>
      You have been signed out.{" "}
      <a href={getSignInUrl("/studio")} target="_blank" rel="noopener">
        Sign in again in a new tab
      </a>
      , then try again here.
    </>
  );
}
