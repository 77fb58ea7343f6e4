import * as z from "zod";
import { isObject, type JsonObject, toText } from "#util/json.ts";
import { listEntryVariables } from "./client-entry.ts";
import type { ClientConfigFile } from "./client-file.ts";

/** An editor's variables for paths, which are not secret. */
const PATH_VARIABLE_PATTERN =
  /^(?:userHome|workspace(?:Folder|Root)\w*|CLAUDE_PROJECT_DIR|pathSeparator|\/)$/;

export const importInputSchema = z.object({
  name: z.string().describe("The variable's key in values."),
  secret: z.boolean(),
  description: z.string().optional(),
  options: z.array(z.object({ label: z.string(), value: z.string() })).optional(),
  default: z.string().optional().describe("Used if values has no such key."),
});
export type ImportInput = z.infer<typeof importInputSchema>;

/** Returns the variables that `servers` need a value for, each with its declaration in VS Code's `inputs`. */
export function listImportInputs({ servers, inputs }: ClientConfigFile): ImportInput[] {
  const declarations = new Map(inputs.map((input) => [`input:${toText(input.id)}`, input]));
  const variables = servers.flatMap(({ fields }) => listEntryVariables(fields));
  const names = new Set(variables.filter(({ optional }) => !optional).map(({ name }) => name));
  return [...names].map((name) => toImportInput(name, declarations.get(name)));
}

export function toImportInput(name: string, declaration: JsonObject | undefined): ImportInput {
  if (declaration === undefined) return { name, secret: !PATH_VARIABLE_PATTERN.test(name) };

  const { description, options, password } = declaration;
  return {
    name,
    secret: password === true,
    description: typeof description === "string" ? description : undefined,
    options: Array.isArray(options) ? options.map(toOption) : undefined,
    default: typeof declaration.default === "string" ? declaration.default : undefined,
  };
}

/** An option of a `pickString` input is a string, or an object with a `label` and a `value`. */
function toOption(option: unknown): { label: string; value: string } {
  const { label, value } = isObject(option) ? option : { label: option, value: option };
  return { label: toText(label ?? value), value: toText(value) };
}
