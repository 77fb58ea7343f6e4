import type { VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { FieldError } from "#studio/web/components/field-errors.ts";
import { CheckboxField, SelectField, TextField } from "#studio/web/components/fields.tsx";
import type { FormValues } from "#studio/web/components/form.tsx";
import { FormContext } from "#studio/web/components/form-context.ts";
import { readJsonField } from "#studio/web/components/json-field.ts";
import { toStringOrEmpty } from "#studio/web/format.ts";
import { isObject, type JsonObject, parseJson, stringifyJson } from "#util/json.ts";
import { getParameters, type ToolParameter } from "./parameters.ts";

/** Renders one field per top-level property of `schema`, or a single field for all arguments as JSON. */
export function ArgumentFields({ schema }: { schema: unknown }): VNode {
  const form = useContext(FormContext);
  const parameters = getParameters(schema);
  const [{ asJson, values }, setEditor] = useState<{ asJson: boolean; values: JsonObject }>({
    asJson: false,
    values: {},
  });
  const [refusalCount, setRefusalCount] = useState(0);

  /** Carries the input over to the other editor. If it cannot, the form shows why and the editor stays. */
  function switchEditor(formValues: FormValues): void {
    try {
      const typedValues = asJson ? readJsonArguments(formValues, "json") : readFields(formValues, parameters);
      if (asJson) assertFitsFields(typedValues, parameters);
      setEditor({ asJson: !asJson, values: typedValues });
    } catch (error) {
      setRefusalCount(refusalCount + 1);
      throw error;
    }
  }

  return (
    <>
      {asJson ? (
        <TextField
          name="json"
          paths={["arguments"]}
          label="Arguments"
          value={stringifyJson(values, 2)}
          rows={6}
          mono
        />
      ) : (
        parameters.map((parameter) => (
          <ParameterField key={parameter.name} parameter={parameter} value={toFieldText(parameter, values)} />
        ))
      )}
      <CheckboxField
        key={refusalCount}
        name="asJson"
        label="Write the arguments as JSON"
        checked={asJson}
        onChange={() => form?.runAction?.(switchEditor)}
      />
    </>
  );
}

function ParameterField({ parameter, value }: { parameter: ToolParameter; value: string }): VNode {
  const { name, required, description, type, choices, defaultJson } = parameter;
  const hint = [required && "Required.", defaultJson && `Default: ${defaultJson}.`, description]
    .filter(Boolean)
    .join(" ");
  const fieldProps = {
    name: toFieldName(name),
    paths: [`arguments.${name}`],
    label: name,
    hint,
    required,
    value,
  };

  if (choices !== undefined) {
    return <SelectField {...fieldProps} options={[["", ""], ...listChoiceOptions(choices)]} />;
  }
  if (type === "string") return <TextField {...fieldProps} rows={1} />;

  const isNumber = isNumberType(type);
  return (
    <TextField
      {...fieldProps}
      placeholder={isNumber ? type : `${type || "value"}, as JSON`}
      rows={isNumber ? undefined : 2}
      mono
    />
  );
}

/** Labels strings without their quotes, unless that would make two choices, or one and the blank option, look alike. */
function listChoiceOptions(choices: readonly string[]): [json: string, label: string][] {
  const arePlainStrings = choices.every((json) => toStringOrEmpty(parseJson(json)).trim() !== "");
  return choices.map((json) => [json, arePlainStrings ? String(parseJson(json)) : json]);
}

export function readToolArguments(formValues: FormValues, schema: unknown): JsonObject {
  return formValues.getList("json")
    ? readJsonArguments(formValues, "json")
    : readFields(formValues, getParameters(schema));
}

export function readJsonArguments(formValues: FormValues, fieldName: string): JsonObject {
  const value = readJsonField(formValues, fieldName) ?? {};
  if (isObject(value)) return value;
  throw new FieldError(fieldName, 'must be an object, such as {"name": "value"}');
}

function readFields(formValues: FormValues, parameters: readonly ToolParameter[]): JsonObject {
  return Object.fromEntries(
    parameters.flatMap((parameter) => {
      const fieldName = toFieldName(parameter.name);
      const text = formValues.getRaw(fieldName);
      if (text === "") return [];

      const problem = isNumberType(parameter.type) ? "must be a number" : undefined;
      return [[parameter.name, isVerbatim(parameter) ? text : readJsonField(formValues, fieldName, problem)]];
    }),
  );
}

/** Returns `""` if `values` has no such argument, or the parameter's field cannot hold it. */
function toFieldText(parameter: ToolParameter, values: JsonObject): string {
  if (!Object.hasOwn(values, parameter.name)) return "";

  const value = values[parameter.name];
  if (isVerbatim(parameter)) return toStringOrEmpty(value);
  const json = stringifyJson(value);
  return (parameter.choices?.includes(json) ?? true) ? json : "";
}

function assertFitsFields(values: JsonObject, parameters: readonly ToolParameter[]): void {
  const lostName = Object.keys(values).find(
    (name) =>
      !parameters.some((parameter) => parameter.name === name && toFieldText(parameter, values) !== ""),
  );
  if (lostName !== undefined)
    throw new FieldError(
      "json",
      `no field can hold the value of "${lostName}". Remove it, or continue in JSON`,
    );
}

function isVerbatim({ type, choices }: ToolParameter): boolean {
  return type === "string" && choices === undefined;
}

function isNumberType(type: string): boolean {
  return type === "number" || type === "integer";
}

function toFieldName(parameter: string): string {
  return `argument:${parameter}`;
}
