import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { useFieldError } from "./form-context.ts";
import type { FormValues } from "./form-values.ts";

export interface FieldProps {
  name: string;
  label: string;
  hint?: ComponentChildren;
  required?: boolean;
  placeholder?: string;
  /** The dotted paths in the request, other than `name`, whose errors this field shows. */
  paths?: readonly string[] | ((formValues: FormValues) => string[]);
  /** Replaces the API's message, for a field whose unit differs from the API's. */
  invalidMessage?: string;
}

interface ControlAttributes {
  id: string;
  name: string;
  "aria-describedby"?: string;
  "aria-invalid"?: true;
}

/** Generates field ids. Preact's `useId` restarts in each render root, and each dialog is its own root. */
let fieldCount = 0;

function useField(props: FieldProps, isList?: boolean): { control: ControlAttributes; notes: VNode } {
  const { name, label, hint, paths = [], invalidMessage } = props;
  const [id] = useState(() => `field-${++fieldCount}`);
  const error = useFieldError(id, name, (formValues) => ({
    name,
    label,
    paths: [name, ...(typeof paths === "function" ? paths(formValues) : paths)],
    entries: isList ? formValues.getList(name) : undefined,
    invalidMessage,
  }));
  const describedBy = [error && `${id}-error`, hint && `${id}-hint`].filter(Boolean).join(" ");

  return {
    control: {
      id,
      name,
      "aria-describedby": describedBy || undefined,
      "aria-invalid": error ? true : undefined,
    },
    notes: (
      <>
        {error && (
          <p class="field-error" id={`${id}-error`} role="alert">
            {error}
          </p>
        )}
        {hint && (
          <p class="hint" id={`${id}-hint`}>
            {hint}
          </p>
        )}
      </>
    ),
  };
}

/** Associates `label`, `hint` and the field's error with the form control that `children` renders. */
export function Field(
  props: FieldProps & { isList?: boolean; children(control: ControlAttributes): VNode },
): VNode {
  const { control, notes } = useField(props, props.isList);
  return (
    <div class="field">
      <label for={control.id}>{props.label}</label>
      {props.children(control)}
      {notes}
    </div>
  );
}

/** Checkboxes that make up one value of the request, so that its error belongs to all of them. */
export function FieldGroup(props: FieldProps & { children: ComponentChildren }): VNode {
  const { control, notes } = useField(props);
  return (
    <fieldset class="field" {...control}>
      <legend>{props.label}</legend>
      {notes}
      {props.children}
    </fieldset>
  );
}

const INPUT_ATTRIBUTES = {
  text: { type: "text" },
  password: { type: "password", autocomplete: "new-password" },
  number: { type: "number", step: "any" },
} as const;

interface TextFieldProps extends FieldProps {
  /** The initial value. The input is uncontrolled. */
  value?: string | number;
  type?: keyof typeof INPUT_ATTRIBUTES;
  mono?: boolean;
  /** If set, renders a `<textarea>` with this many rows. */
  rows?: number;
  /** Offered as the user types. */
  suggestions?: readonly string[];
  onInput?(text: string): void;
}

export function TextField(props: TextFieldProps): VNode {
  const { value = "", type, mono, rows, required, placeholder, suggestions, onInput } = props;
  const [inputText, setInputText] = useState("");
  const commonAttributes = {
    required,
    placeholder,
    class: mono ? "mono" : undefined,
    defaultValue: String(value),
    spellcheck: false,
    autocapitalize: "none",
    autocomplete: "off",
    onInput({ currentTarget }: { currentTarget: { value: string } }) {
      if (suggestions) setInputText(currentTarget.value);
      onInput?.(currentTarget.value);
    },
  } as const;

  return (
    <Field {...props}>
      {(control) =>
        rows ? (
          <textarea {...control} {...commonAttributes} rows={rows} />
        ) : (
          <>
            <input
              {...control}
              {...commonAttributes}
              {...INPUT_ATTRIBUTES[type ?? "text"]}
              {...(suggestions && { list: `${control.id}-options` })}
            />
            {suggestions && (
              <SuggestionList id={`${control.id}-options`} suggestions={suggestions} text={inputText} />
            )}
          </>
        )
      }
    </Field>
  );
}

const MAX_SUGGESTIONS = 50;

/** Renders only the first matches of `text`, so that the DOM stays small with thousands of names. */
export function SuggestionList(props: { id: string; suggestions: readonly string[]; text: string }): VNode {
  const searchText = props.text.trim().toLowerCase();
  return (
    <datalist id={props.id}>
      {props.suggestions
        .filter((value) => value.toLowerCase().includes(searchText))
        .slice(0, MAX_SUGGESTIONS)
        .map((value) => (
          <option key={value} value={value} />
        ))}
    </datalist>
  );
}

interface SelectFieldProps<Value> extends FieldProps {
  options: readonly (readonly [value: Value, label: string])[];
  value?: string;
  onChange?(value: NoInfer<Value>): void;
}

export function SelectField<Value extends string>(props: SelectFieldProps<Value>): VNode {
  const { options, value, required, onChange } = props;
  function selectOption(index: number): void {
    const option = options[index];
    if (option !== undefined) onChange?.(option[0]);
  }

  return (
    <Field {...props}>
      {(control) => (
        <select
          {...control}
          required={required}
          onChange={(event) => selectOption(event.currentTarget.selectedIndex)}
        >
          {options.map(([option, label]) => (
            <option key={option} value={option} selected={option === value}>
              {label}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function CheckboxField(
  props: FieldProps & { checked?: boolean; onChange?(checked: boolean): void },
): VNode {
  return (
    <div class="check">
      <Field {...props}>
        {(control) => (
          <input
            {...control}
            type="checkbox"
            defaultChecked={props.checked}
            onChange={(event) => props.onChange?.(event.currentTarget.checked)}
          />
        )}
      </Field>
    </div>
  );
}
