import { escapeBidiControls } from "./bidi.ts";

const TOAST_DURATION_MS = 5000;

/** Added at startup, because screen readers only announce changes to a live region that already exists. */
const liveRegion = document.createElement("div");
liveRegion.className = "toasts";
liveRegion.role = "status";
document.body.append(liveRegion);

/** Called when an action fails, so that an earlier success is not read as its outcome. */
export function hideToast(): void {
  liveRegion.replaceChildren();
}

export function showToast(text: string): void {
  const paragraph = document.createElement("p");
  paragraph.textContent = escapeBidiControls(text);
  liveRegion.replaceChildren(paragraph);
  setTimeout(() => paragraph.remove(), TOAST_DURATION_MS);
}
