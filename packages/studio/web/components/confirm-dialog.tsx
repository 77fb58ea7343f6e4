import type { ComponentChildren } from "preact";
import { openDialog } from "./dialog.tsx";
import { FieldError, getFieldIssues } from "./field-errors.ts";
import { TextField } from "./fields.tsx";
import { Form } from "./form.tsx";
import { showToast } from "./toast.ts";

interface ConfirmOptions {
  title: string;
  /** Describes the effect of the action, and whether it can be undone. */
  consequence: string;
  /** Rendered below `consequence`. */
  details?: ComponentChildren;
  /** Renders a button for a less destructive action. */
  renderAlternative?(close: () => void): ComponentChildren;
  submitLabel: string;
  /** Text that the user must type to confirm an irreversible action. */
  confirmationText?: string;
  onConfirm(): Promise<unknown>;
  /** Gets an error of `onConfirm` that concerns a field of the form behind the dialog, which then closes. */
  onFieldError?(error: unknown): void;
  successMessage?: string;
}

/** Asks for confirmation of a destructive action. An error from `onConfirm` is shown in the dialog. */
export function openConfirmDialog({
  title,
  consequence,
  details,
  renderAlternative,
  submitLabel,
  confirmationText,
  onConfirm,
  onFieldError,
  successMessage,
}: ConfirmOptions): void {
  openDialog(title, (close) => (
    <Form
      submitLabel={submitLabel}
      danger
      onCancel={close}
      footerExtra={renderAlternative?.(close)}
      onSubmit={async (formValues) => {
        if (formValues.getText("typed") !== confirmationText)
          throw new FieldError("typed", "the text does not match");
        try {
          await onConfirm();
        } catch (error) {
          if (onFieldError === undefined || getFieldIssues(error).length === 0) throw error;
          close();
          return onFieldError(error);
        }
        close();
        if (successMessage) showToast(successMessage);
      }}
    >
      <p>{consequence}</p>
      {details}
      {confirmationText && <TextField name="typed" label={`Type ${confirmationText} to confirm`} required />}
    </Form>
  ));
}
