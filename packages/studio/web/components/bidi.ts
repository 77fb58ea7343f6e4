import { options } from "preact";

/** The embeddings, overrides and isolates of Unicode's bidirectional algorithm (UAX #9, section 2). */
const BIDI_CONTROLS = /[\u202a-\u202e\u2066-\u2069]/g;

/** Shows the control characters that would reorder `text`. Right-to-left scripts do not need them. */
export function escapeBidiControls(text: string): string {
  return text.replace(BIDI_CONTROLS, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/** Applies `escapeBidiControls` to every text node that Preact renders. The values of inputs are unchanged. */
export function installBidiEscaping(): void {
  const previousHook = options.vnode;
  options.vnode = (vnode) => {
    // A text node has its text in place of props.
    const { props }: { props: unknown } = vnode;
    if (typeof props === "string") Object.assign(vnode, { props: escapeBidiControls(props) });
    previousHook?.(vnode);
  };
}
