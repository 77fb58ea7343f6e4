import { toStringOrEmpty } from "#studio/web/format.ts";
import { isObject, type JsonObject, stringifyJson } from "#util/json.ts";

/** Matches a `$ref` to a named definition, as Pydantic and Zod generate for an enum. */
const DEFINITION_REFERENCE_PATTERN = /^#\/(\$defs|definitions)\/([^/]+)$/;

export interface ToolParameter {
  name: string;
  required: boolean;
  description: string;
  /** The JSON Schema type, or `""` if there are several. A `string` is sent verbatim, any other parsed as JSON. */
  type: string;
  /** The allowed values, each serialized as JSON. */
  choices?: string[];
  /** The schema's `default`, serialized as JSON. */
  defaultJson?: string;
}

/** Returns one parameter for each top-level property of `schema`. */
export function getParameters(schema: unknown): ToolParameter[] {
  if (!isObject(schema) || !isObject(schema.properties)) return [];
  const required = Array.isArray(schema.required) ? schema.required : [];

  return Object.entries(schema.properties).map(([name, propertySchema]) => {
    const property = inlineDefinition(unwrapNullable(propertySchema), schema);
    const types = [property.type].flat().filter((typeName) => typeName !== "null");
    const type = types.length === 1 ? toStringOrEmpty(types[0]) : "";
    const choices = type === "boolean" ? [true, false] : property.enum;
    return {
      name,
      type,
      required: required.includes(name),
      description: toStringOrEmpty(property.description),
      choices: Array.isArray(choices) ? choices.map((choice) => stringifyJson(choice)) : undefined,
      defaultJson: (property.default ?? null) === null ? undefined : stringifyJson(property.default),
    };
  });
}

/** Merges `schema` with the only non-null alternative of its `anyOf`, if there is exactly one. */
function unwrapNullable(schema: unknown): JsonObject {
  if (!isObject(schema)) return {};
  const alternatives = [schema.anyOf]
    .flat()
    .filter(isObject)
    .filter(({ type }) => type !== "null");
  return alternatives.length === 1 ? { ...alternatives[0], ...schema } : schema;
}

function inlineDefinition(schema: JsonObject, rootSchema: JsonObject): JsonObject {
  const [, keyword = "", name = ""] = DEFINITION_REFERENCE_PATTERN.exec(toStringOrEmpty(schema.$ref)) ?? [];
  const definitions = rootSchema[keyword];
  return isObject(definitions) ? { ...unwrapNullable(definitions[name]), ...schema } : schema;
}
