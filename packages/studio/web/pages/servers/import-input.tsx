import type { VNode } from "preact";
import type { ImportInput } from "#admin/import/inputs.ts";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";

/** The field for one variable of a client's configuration file. Its form name is `value:` and the variable's name. */
export function ImportInputField({ input, onChange }: { input: ImportInput; onChange(): void }): VNode {
  const { name, description = "The file references this variable.", options, secret, default: value } = input;
  const fieldProps = { name: `value:${name}`, label: name, hint: description, value };
  if (options === undefined)
    return <TextField {...fieldProps} type={secret ? "password" : "text"} onInput={onChange} />;

  const choices = options.map((option) => [option.value, option.label] as const);
  const hasDefaultOption = options.some((option) => option.value === value);
  return (
    <SelectField
      {...fieldProps}
      options={hasDefaultOption ? choices : [[value ?? "", value ?? "Select a value"], ...choices]}
      onChange={onChange}
    />
  );
}
