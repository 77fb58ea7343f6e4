import { FieldError } from "./field-errors.ts";

/** Typed access to a form's values. A blank field is `undefined`, which omits it from a JSON request body. */
export interface FormValues {
  /** Returns the value without trimming. */
  getRaw(name: string): string;
  getText(name: string): string | undefined;
  /** For a value that goes into a URL path. Throws `FieldError` for `.` and `..`, which URL parsing removes. */
  getPathSegment(name: string): string;
  getNumber(name: string): number | undefined;
  getList(name: string): string[] | undefined;
  isChecked(name: string): boolean;
}

export function readFormValues(form: HTMLFormElement): FormValues {
  const formData = new FormData(form);
  const getRaw = (name: string): string => String(formData.get(name) ?? "");
  const getText = (name: string): string | undefined => getRaw(name).trim() || undefined;

  function getPathSegment(name: string): string {
    const segment = getRaw(name).trim();
    if (segment === "." || segment === "..") throw new FieldError(name, `must not be "${segment}"`);
    return segment;
  }

  return {
    getRaw,
    getText,
    getPathSegment,
    getNumber: (name) => (getText(name) === undefined ? undefined : Number(getText(name))),
    getList: (name) => (formData.has(name) ? formData.getAll(name).map(String) : undefined),
    isChecked: (name) => formData.has(name),
  };
}
