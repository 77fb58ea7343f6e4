import type { CachedTable } from "#core/caches.ts";
import type { CatalogEntry, Tool } from "#core/model/catalog.ts";
import { loadTools } from "#core/servers/lookup.ts";
import { getServerName } from "#core/servers/names.ts";
import { isObject, parseJson, stringifyJson } from "#util/json.ts";
import { listRootSchemas } from "#util/json-schema.ts";
import { mapInTimeSlices } from "#util/time-slicing.ts";
import type { AccessContext } from "./compact-access.ts";
import { getFixedArgumentNames, getPrincipalPolicies, type PrincipalPolicies } from "./policies.ts";

/** Like `loadTools`, but each input schema omits the arguments that policies fix for the caller. */
export async function loadToolsForCaller(
  table: CachedTable,
  { workspace, principal }: AccessContext,
  names: readonly string[],
): Promise<Tool[]> {
  const tools = await loadTools(table, workspace, names, principal.name);
  const policies = await getPrincipalPolicies(table, workspace, principal);
  if (!policies.hasFixedArguments) return tools;
  return mapInTimeSlices(tools, (tool) => omitToolArguments(tool, getFixedArgumentNames(policies, tool)));
}

export function omitFixedPromptArguments(policies: PrincipalPolicies, prompt: CatalogEntry): CatalogEntry {
  const { name, definition } = prompt;
  if (!policies.hasFixedArguments || !Array.isArray(definition.arguments)) return prompt;

  const fixedNames = getFixedArgumentNames(policies, { name, server: getServerName(name), readOnly: true });
  const args = definition.arguments.filter((argument) => !fixedNames.includes(argument?.name));
  return { ...prompt, definition: { ...definition, arguments: args } };
}

function omitToolArguments(tool: Tool, names: readonly string[]): Tool {
  if (names.length === 0) return tool;

  // `structuredClone` would turn an `ExactNumber` into a plain object.
  const inputSchema: unknown = parseJson(
    stringifyJson(tool.definition.inputSchema),
    Number.POSITIVE_INFINITY,
  );
  for (const schema of listRootSchemas(inputSchema)) {
    const { properties, required } = schema;
    if (isObject(properties)) for (const name of names) delete properties[name];
    if (Array.isArray(required)) schema.required = required.filter((name) => !names.includes(name));
  }
  return { ...tool, definition: { ...tool.definition, inputSchema } };
}
