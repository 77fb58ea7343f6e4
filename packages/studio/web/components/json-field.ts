import { getErrorMessage } from "#util/errors.ts";
import { parseJson } from "#util/json.ts";
import { FieldError } from "./field-errors.ts";
import type { FormValues } from "./form-values.ts";

/** Returns `undefined` for a blank field. `problem` replaces the parser's message. */
export function readJsonField(formValues: FormValues, name: string, problem?: string): unknown {
  const text = formValues.getText(name);
  try {
    return text && parseJson(text);
  } catch (error) {
    throw new FieldError(name, problem ?? `must be valid JSON. ${getErrorMessage(error)}`);
  }
}
