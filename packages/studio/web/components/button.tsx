import type { ComponentChildren, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { useAction } from "#studio/web/data/queries.ts";
import { openDialog } from "./dialog.tsx";
import { Icon, type IconName } from "./icon.tsx";
import { ErrorNotice } from "./notice.tsx";
import { hideToast } from "./toast.ts";

interface ButtonProps {
  kind?: "primary" | "danger" | "ghost";
  small?: boolean;
  icon?: IconName;
  /** The `aria-label`, for buttons that have no text or share their text with others. */
  label?: string;
  children?: ComponentChildren;
}

const getClassName = ({ kind, small }: ButtonProps): string => `button ${kind ?? ""} ${small ? "small" : ""}`;

/** Sets `aria-busy` until `onClick` settles, and opens an error dialog if it throws. */
export function Button({ onClick, ...props }: ButtonProps & { onClick(): unknown }): VNode {
  const { busy, error, run } = useAction();

  useEffect(() => {
    if (error === undefined) return;
    hideToast();
    openDialog("The action failed", () => <ErrorNotice error={error} />);
  }, [error]);

  return (
    <button
      type="button"
      class={getClassName(props)}
      aria-label={props.label}
      aria-busy={busy}
      onClick={() => run(onClick)}
    >
      {props.icon && <Icon name={props.icon} />}
      {props.children}
    </button>
  );
}

export function LinkButton({ href, ...props }: ButtonProps & { href: string }): VNode {
  return (
    <a class={getClassName(props)} href={href} aria-label={props.label}>
      {props.icon && <Icon name={props.icon} />}
      {props.children}
    </a>
  );
}
