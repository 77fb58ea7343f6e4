/** The default double-click interval of Windows and macOS. */
const DOUBLE_CLICK_MS = 500;
const DOUBLE_CLICK_RADIUS_PX = 8;

interface Click {
  event: MouseEvent;
  control: Element | null;
  text: string | undefined;
}

/**
 * Drops the second click of a double click that lands on another button or link than the first. That happens when
 * the first click opens or closes a dialog, or removes its row so that the next row moves under the pointer.
 */
export function installDoubleClickGuard(): void {
  let previousClick: Click | undefined;

  function handleClick(event: MouseEvent): void {
    // `detail` is 0 for a click from the keyboard or from a script.
    if (event.detail === 0 || !(event.target instanceof Element)) return;

    const control = event.target.closest("button, a");
    const click = { event, control, text: control?.textContent };
    if (previousClick === undefined || !isDisplacedClick(click, previousClick)) {
      previousClick = click;
      return;
    }
    event.preventDefault();
    event.stopImmediatePropagation();
  }
  addEventListener("click", handleClick, { capture: true });
}

function isDisplacedClick({ event, control, text }: Click, previous: Click): boolean {
  if (control === null || control === previous.control) return false;

  // `detail` counts consecutive clicks by the system's settings, but not every pointing device reports it.
  return (
    event.detail > 1 ||
    (text === previous.text &&
      event.timeStamp - previous.event.timeStamp < DOUBLE_CLICK_MS &&
      Math.hypot(event.x - previous.event.x, event.y - previous.event.y) < DOUBLE_CLICK_RADIUS_PX)
  );
}
