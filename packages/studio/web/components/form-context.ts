import { createContext, type RefObject } from "preact";
import { useContext, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { assignIssues, type FieldDescriptor, type FieldMessages, getFieldIssues } from "./field-errors.ts";
import { type FormValues, readFormValues } from "./form-values.ts";

type DescribeField = (formValues: FormValues) => FieldDescriptor;

interface FormState {
  /** The mounted fields, by element id. */
  fields: Map<string, DescribeField>;
  messages: FieldMessages;
  /** Runs `action` with the form's values, and shows its error as for a submission. */
  runAction?(action: (formValues: FormValues) => unknown): Promise<void>;
}

export const FormContext = createContext<FormState | undefined>(undefined);

/** Assigns the issues of `error` to the fields of the form, and focuses the first of those fields. */
export function useFormState(formRef: RefObject<HTMLFormElement | null>, error: unknown): FormState {
  const [fields] = useState(() => new Map<string, DescribeField>());
  const messages = useMemo(() => {
    const formValues = formRef.current && readFormValues(formRef.current);
    const descriptors = formValues ? [...fields.values()].map((describe) => describe(formValues)) : [];
    return assignIssues(getFieldIssues(error), descriptors);
  }, [error]);

  // The fields render their errors after this component, in the same task.
  useLayoutEffect(() => queueMicrotask(() => revealInvalidFields(formRef.current)), [messages]);

  return { fields, messages };
}

function revealInvalidFields(form: HTMLFormElement | null): void {
  const invalidElements = [...(form?.querySelectorAll<HTMLElement>("[aria-invalid=true]") ?? [])];
  for (const element of invalidElements) element.closest("details")?.setAttribute("open", "");
  const [firstElement] = invalidElements;
  (firstElement?.querySelector("input") ?? firstElement)?.focus();
}

/** Registers a field with the enclosing form, if there is one, and returns its error message. */
export function useFieldError(id: string, name: string, describe: DescribeField): string | undefined {
  const form = useContext(FormContext);
  useLayoutEffect(() => {
    form?.fields.set(id, describe);
    return () => void form?.fields.delete(id);
  });
  return form?.messages.byFieldName.get(name);
}
