import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { useAction } from "#studio/web/data/queries.ts";
import { FieldError } from "./field-errors.ts";
import { FormContext, useFormState } from "./form-context.ts";
import { type FormValues, readFormValues } from "./form-values.ts";
import { ErrorNotice, Notice } from "./notice.tsx";
import { hideToast } from "./toast.ts";

export { type FormValues, readFormValues };

interface FormProps {
  submitLabel: string;
  danger?: boolean;
  readOnly?: boolean;
  /** `showError` is for work that continues after `onSubmit` has returned, as in a confirmation dialog. */
  onSubmit(formValues: FormValues, showError: (error: unknown) => void): unknown;
  onCancel?(): void;
  /** Set if unmounting the form aborts its submission, so that it can be cancelled at any time. */
  abortable?: boolean;
  /** Rendered at the opposite end of the row of buttons. */
  footerExtra?: ComponentChildren;
  /** The outcome of the last submission. Hidden while there is an error. */
  result?: ComponentChildren;
  children: ComponentChildren;
}

/**
 * The fields are uncontrolled, so they keep the user's input when `onSubmit` throws. An error that names a field is
 * shown beside that field, and any other error above the buttons.
 */
export function Form({
  submitLabel,
  danger,
  readOnly,
  onSubmit,
  onCancel,
  abortable,
  footerExtra,
  result,
  children,
}: FormProps): VNode {
  const { busy, error, run } = useAction();
  const isPending = busy && !abortable;
  const formRef = useRef<HTMLFormElement>(null);
  const { fields, messages } = useFormState(formRef, error);
  useLayoutEffect(() => {
    if (error !== undefined) hideToast();
  }, [error]);

  const runAction = (action: (formValues: FormValues) => unknown): Promise<void> =>
    run(() => formRef.current && action(readFormValues(formRef.current)));

  return (
    <form
      class="form"
      data-pending={isPending}
      ref={formRef}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        void runAction((formValues) => {
          assertRequiredInputs(form);
          return onSubmit(formValues, (lateError) => run(() => Promise.reject(lateError)));
        });
      }}
    >
      <fieldset class="form" disabled={readOnly}>
        <FormContext value={{ fields, messages, runAction }}>{children}</FormContext>
      </fieldset>
      {!readOnly && (
        <div class="form-footer">
          {messages.byFieldName.size === 0 ? (
            <ErrorNotice error={error} />
          ) : (
            messages.unassigned.length > 0 && <Notice tone="error">{messages.unassigned.join("\n")}</Notice>
          )}
          <div class="row">
            <button type="submit" class={`button ${danger ? "destructive" : "primary"}`} aria-busy={busy}>
              {submitLabel}
            </button>
            {onCancel && (
              <button type="button" class="button" disabled={isPending} onClick={onCancel}>
                Cancel
              </button>
            )}
            {footerExtra && <div class="align-end">{footerExtra}</div>}
          </div>
        </div>
      )}
      {error === undefined && result}
    </form>
  );
}

/** The browser accepts a required input that holds only spaces. */
function assertRequiredInputs(form: HTMLFormElement): void {
  const blankInput = [...form.querySelectorAll<HTMLInputElement>("input[name]:required:enabled")].find(
    ({ value }) => value.trim() === "",
  );
  if (blankInput !== undefined) throw new FieldError(blankInput.name, "must not be blank");
}

/** A collapsible section, for rarely used fields and details. */
export function Disclosure({
  title,
  open,
  children,
}: {
  title: string;
  open?: boolean;
  children: ComponentChildren;
}): VNode {
  return (
    <details open={open}>
      <summary>{title}</summary>
      <div class="form">{children}</div>
    </details>
  );
}
