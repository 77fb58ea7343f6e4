import { FieldError } from "#studio/web/components/field-errors.ts";
import type { FormValues } from "#studio/web/components/form.tsx";

type Separator = "=" | ": ";

/** Formats headers or environment variables as one `name`, `separator`, `value` per line. */
export function formatKeyValueLines(pairs: Record<string, string> | undefined, separator: Separator): string {
  return Object.entries(pairs ?? {})
    .map((pair) => pair.join(separator))
    .join("\n");
}

/** Returns `undefined` for a blank field. */
export function readKeyValueLines(
  formValues: FormValues,
  name: string,
  separator: Separator,
): Record<string, string> | undefined {
  const pairs = formValues
    .getRaw(name)
    .split("\n")
    .flatMap((line, index) => {
      if (line.trim() === "") return [];

      const separatorIndex = line.indexOf(separator.trim());
      // The error omits the line's text, which may contain a secret.
      if (separatorIndex < 1)
        throw new FieldError(name, `line ${index + 1} is not of the form NAME${separator}value`);
      return [[line.slice(0, separatorIndex).trim(), line.slice(separatorIndex + 1).trim()]];
    });
  return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
}
