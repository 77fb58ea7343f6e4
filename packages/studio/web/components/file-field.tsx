import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Field, type FieldProps } from "./fields.tsx";
import { Icon } from "./icon.tsx";
import { ErrorNotice } from "./notice.tsx";

/** A text area that can also be filled from a local file. */
export function FileField(props: FieldProps & { onInput?(): void }): VNode {
  const textAreaRef = useRef<HTMLTextAreaElement>(null);
  const [error, setError] = useState<unknown>(undefined);

  function loadFile(file: File | undefined, encoding = "utf-8"): void {
    if (file === undefined) return;

    // Unlike `file.text()`, `FileReader` honors the byte order mark of a UTF-16 file saved on Windows.
    const reader = new FileReader();
    reader.onerror = () => setError(reader.error);
    reader.onload = () => {
      // As in the CLI, a file that is not valid UTF-8 is read as Windows-1252.
      if (encoding === "utf-8" && String(reader.result).includes("\ufffd"))
        return loadFile(file, "windows-1252");
      const text = String(reader.result);
      if (textAreaRef.current) textAreaRef.current.value = text;
      setError(text.trim() === "" ? new Error(`The file "${file.name}" is empty.`) : undefined);
      props.onInput?.();
    };
    reader.readAsText(file, encoding);
  }

  return (
    <Field {...props}>
      {(control) => (
        <>
          <textarea
            {...control}
            ref={textAreaRef}
            class="mono"
            rows={10}
            required={props.required}
            placeholder={props.placeholder}
            spellcheck={false}
            onInput={() => {
              setError(undefined);
              props.onInput?.();
            }}
          />
          <label class="button small file">
            <Icon name="file" />
            Open a file
            <input
              class="visually-hidden"
              type="file"
              onChange={({ currentTarget }) => {
                loadFile(currentTarget.files?.[0]);
                // Otherwise opening the same file again, after editing it, fires no event.
                currentTarget.value = "";
              }}
            />
          </label>
          <ErrorNotice error={error} />
        </>
      )}
    </Field>
  );
}
