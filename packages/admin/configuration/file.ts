import * as z from "zod";
import { createExpansionLimiter } from "#admin/expansion-limit.ts";
import { SECRET_VARIABLE_PREFIX } from "#core/servers/placeholders.ts";
import { RequestError } from "#util/errors.ts";
import { isObject } from "#util/json.ts";
import { validateInput } from "#util/validation.ts";
import { parseYaml } from "#util/yaml.ts";
import { coerceToSchema } from "./coercion.ts";
import { type Configuration, configurationSchema, getConfigurationJsonSchema } from "./schema.ts";
import { type ConfigurationPath, interpolateVariables, mapInterpolatedStrings } from "./variables.ts";

const MAX_REPORTED_ISSUES = 20;

export type VariableValues = Readonly<Record<string, string | undefined>>;

export interface ConfigurationIssue {
  path: readonly PropertyKey[];
  message: string;
}

export interface ConfigurationFile {
  configuration: Configuration;
  /** The variables that the file references and that have a value, by name. */
  usedVariables: Record<string, string>;
  /** Returns an error that lists `issues` by line number. */
  createError(issues: readonly ConfigurationIssue[], kind?: RequestError["kind"]): RequestError;
}

export const configurationVariableSchema = z.object({
  name: z.string(),
  required: z
    .boolean()
    .describe("False for a secret of an export, and for a variable that always has a fallback."),
});
export type ConfigurationVariable = z.infer<typeof configurationVariableSchema>;

/** Returns the variables that the file references, in its order. Only the file's syntax is validated. */
export function listConfigurationVariables(text: string): ConfigurationVariable[] {
  const { value, locate } = parseYaml(text);
  const coerced = coerceToSchema(value, getConfigurationJsonSchema(), {
    getSourceText: (path) => locate(path).source,
    onKeyRenamed: () => undefined,
    onDuplicateKey: () => undefined,
  });

  const variables = new Map<string, ConfigurationVariable>();
  mapInterpolatedStrings(coerced, [], (template) =>
    interpolateVariables(template, (name, fallback) => {
      const variable = variables.getOrInsert(name, { name, required: false });
      variable.required ||= fallback === undefined && !name.startsWith(SECRET_VARIABLE_PREFIX);
      return undefined;
    }),
  );
  return [...variables.values()];
}

/** Throws an `invalid` `RequestError` that names the line and the field of each issue. */
export function parseConfigurationFile(text: string, values: VariableValues): ConfigurationFile {
  const { value, locate } = parseYaml(text);
  if (!isObject(value)) {
    throw new RequestError("invalid", "Line 1: Expected sections such as servers:, policies: and limits:.");
  }

  const issues: ConfigurationIssue[] = [];
  const sourcePaths = new Map<string, ConfigurationPath>();
  const coerced = coerceToSchema(value, getConfigurationJsonSchema(), {
    getSourceText: (path) => locate(path).source,
    onKeyRenamed: (from, to) => sourcePaths.set(JSON.stringify(to), from),
    onDuplicateKey: (path) => issues.push({ path, message: "duplicate key with a different spelling" }),
  });

  function getSourcePath(path: ConfigurationIssue["path"]): ConfigurationIssue["path"] {
    if (path.length === 0) return path;
    return sourcePaths.get(JSON.stringify(path)) ?? [...getSourcePath(path.slice(0, -1)), ...path.slice(-1)];
  }

  const createError: ConfigurationFile["createError"] = (reportedIssues, kind = "invalid") => {
    const lines = reportedIssues
      .map(({ path, message }) => ({
        line: locate(getSourcePath(path)).line,
        text: [path.join("."), message].filter(Boolean).join(": "),
      }))
      .sort((left, right) => left.line - right.line)
      .map(({ line, text }) => `Line ${line}: ${text.slice(0, 500).replace(/\.?$/, ".")}`);
    const omittedCount = lines.length - MAX_REPORTED_ISSUES;
    return new RequestError(
      kind,
      [
        ...lines.slice(0, MAX_REPORTED_ISSUES),
        ...(omittedCount > 0 ? [`And ${omittedCount} more.`] : []),
      ].join("\n"),
    );
  };

  const usedVariables = new Map<string, string>();
  const countExpansion = createExpansionLimiter();
  const interpolated = mapInterpolatedStrings(coerced, [], (template, path) =>
    interpolateVariables(template, (name, fallback) => {
      const variableValue = countExpansion(Object.hasOwn(values, name) ? values[name] : undefined);
      if (variableValue !== undefined) usedVariables.set(name, variableValue);

      // CI services pass an empty string for a secret that is not set.
      if (name.startsWith(SECRET_VARIABLE_PREFIX)) return variableValue || fallback;
      const resolvedValue = fallback === undefined ? variableValue : variableValue || fallback;
      if (resolvedValue === undefined) issues.push({ path, message: `the variable ${name} is not set` });
      return resolvedValue;
    }),
  );
  if (issues.length > 0) throw createError(issues);

  const result = validateInput(configurationSchema, interpolated);
  if ("issues" in result) {
    throw createError(
      result.issues.flatMap(
        (issue) =>
          issue.keys?.map((key) => ({ path: [...issue.path, key], message: "unknown field" })) ?? issue,
      ),
    );
  }
  return { configuration: result.value, usedVariables: Object.fromEntries(usedVariables), createError };
}
