import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Field, type FieldProps, SuggestionList } from "./fields.tsx";
import { Icon } from "./icon.tsx";

interface ListFieldProps extends FieldProps {
  values?: readonly string[];
  suggestions?: readonly string[];
}

/** A multi-value input. Pressing Enter or submitting the form adds the pending text. */
export function ListField(props: ListFieldProps): VNode {
  const { name, suggestions = [], placeholder, required } = props;
  const [values, setValues] = useState(props.values ?? []);
  const [inputText, setInputText] = useState("");

  // Commas separate values, except in a suggestion or an LDAP distinguished name such as `CN=ops,DC=example`.
  const isSingleValue = inputText.includes("=") || suggestions.includes(inputText.trim());
  const pendingValues = (isSingleValue ? [inputText] : inputText.split(","))
    .map((value) => value.trim())
    .filter(Boolean);
  const allValues = [...new Set([...values, ...pendingValues])];

  function addOnEnter(event: KeyboardEvent): void {
    if (event.key !== "Enter" || event.isComposing || pendingValues.length === 0) return;
    event.preventDefault();
    setValues(allValues);
    setInputText("");
  }

  return (
    <Field {...props} isList>
      {({ name: _, ...control }) => (
        <div class="chips">
          {values.map((value) => (
            <span class="chip" key={value}>
              {value}
              <button
                type="button"
                aria-label={`Remove ${value}`}
                onClick={() => setValues(values.filter((other) => other !== value))}
              >
                <Icon name="close" />
              </button>
            </span>
          ))}
          <input
            {...control}
            list={`${control.id}-options`}
            value={inputText}
            required={required && values.length === 0}
            placeholder={values.length === 0 ? placeholder : undefined}
            autocomplete="off"
            autocapitalize="none"
            spellcheck={false}
            onInput={(event) => setInputText(event.currentTarget.value)}
            onKeyDown={addOnEnter}
          />
          <SuggestionList
            id={`${control.id}-options`}
            suggestions={suggestions.filter((value) => !values.includes(value))}
            text={inputText}
          />
          {allValues.map((value) => (
            <input key={value} type="hidden" name={name} value={value} />
          ))}
        </div>
      )}
    </Field>
  );
}
