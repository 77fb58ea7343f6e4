import { type ComponentChildren, render } from "preact";
import { Icon } from "./icon.tsx";

const FIELD_SELECTOR = ":is(input:not([type=hidden]), textarea, select):enabled:not([readonly])";

/** Whether a dialog awaits a request that closing it would not cancel. The styles then hide its Close button. */
function hasPendingSubmission(): boolean {
  return document.querySelector("dialog form[data-pending=true]") !== null;
}

/**
 * Opens a modal dialog, which also closes on navigation. The `drawer` variant is a full-height side panel.
 * The native `<dialog>` traps focus, closes on Escape and restores focus. Neither Escape nor Back closes it
 * during a submission, whose outcome would go unseen.
 */
export function openDialog(
  title: string,
  renderContent: (close: () => void) => ComponentChildren,
  variant: "modal" | "drawer" = "modal",
): void {
  const dialog = document.createElement("dialog");
  const close = (): void => dialog.close();
  dialog.className = variant;
  dialog.ariaLabel = title;

  function handleNavigation({ isTrusted }: PopStateEvent): void {
    if (!(isTrusted && hasPendingSubmission())) close();
  }

  // Browsers let a page prevent only the first `cancel` event, but every Escape `keydown`.
  function handleKeyDown(event: KeyboardEvent): void {
    if (event.key === "Escape" && hasPendingSubmission()) event.preventDefault();
  }

  const listeners = new AbortController();
  addEventListener("popstate", handleNavigation, { signal: listeners.signal });
  addEventListener("keydown", handleKeyDown, { signal: listeners.signal });
  dialog.addEventListener("close", () => {
    listeners.abort();
    render(null, dialog);
    dialog.remove();
  });

  render(
    <>
      <div class="dialog-header">
        <h2>{title}</h2>
        <button type="button" class="button ghost small" aria-label="Close" onClick={close}>
          <Icon name="close" />
        </button>
      </div>
      <div class="dialog-body stack">{renderContent(close)}</div>
    </>,
    dialog,
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector<HTMLElement>(FIELD_SELECTOR)?.focus({ preventScroll: true });
}
