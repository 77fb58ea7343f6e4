import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, resolve, sep } from "node:path";
import { parseEnv } from "node:util";
import { listEntryVariables } from "#admin/import/client-entry.ts";
import { type ClientConfigFile, getField, toObjectOrEmpty } from "#admin/import/client-file.ts";
import { toImportInput } from "#admin/import/inputs.ts";
import { OAUTH_JSON_OPTIONS } from "#admin/import/mcp-remote.ts";
import { normalizeKey } from "#admin/import/names.ts";
import { expandClientVariables, type VariableLookup } from "#admin/import/variables.ts";
import { isObject, type JsonObject, toText } from "#util/json.ts";
import { isInteractive, promptUser, readText } from "./input.ts";
import type { Terminal } from "./terminal.ts";

type ClientFileEntry = ClientConfigFile["servers"][number];

/** The local state needed to resolve the servers in a client configuration file. */
export interface ImportContext {
  terminal: Terminal;
  file: string;
  /** Variable values from `--set`. Values entered at a prompt are added. */
  values: Record<string, string>;
  inputs: JsonObject[];
}

/**
 * Resolves the machine-specific parts of `entry`. Returns its fields, only the variables it uses and, for a
 * command, the project directory in which its client would run it.
 */
export async function resolveEntryLocally(
  context: ImportContext,
  entry: ClientFileEntry,
): Promise<{ fields: unknown; values: Record<string, string>; project?: string }> {
  const directory = entry.project ?? getProjectDirectory(context.file);
  const lookup: VariableLookup = ({ name }) => lookUpVariable(context, directory, name);
  const isCommand = Boolean(getField(entry.fields, "command"));
  const fields =
    isCommand && isObject(entry.fields)
      ? await resolveFilePaths(context.terminal, entry.fields, directory, lookup)
      : entry.fields;

  const values = new Map<string, string>();
  for (const variable of listEntryVariables(fields)) {
    const value =
      lookup(variable) ??
      (variable.optional ? undefined : await promptForVariable(context, variable.name, entry.label));
    if (value !== undefined) values.set(variable.name, value);
  }
  return { fields, values: Object.fromEntries(values), project: isCommand ? directory : undefined };
}

/** Editors store `file` in their own subdirectory of the project. */
function getProjectDirectory(file: string): string {
  const directory = dirname(resolve(file));
  return /^\.(?:vscode|cursor|codex|gemini|roo)$/.test(basename(directory)) ? dirname(directory) : directory;
}

function lookUpVariable(
  { terminal: { env }, values }: ImportContext,
  directory: string,
  name: string,
): string | undefined {
  const editorVariables = {
    userHome: env.HOME ?? homedir(),
    workspaceFolder: directory,
    workspaceRoot: directory,
    workspaceFolderBasename: basename(directory),
    CLAUDE_PROJECT_DIR: directory,
    pathSeparator: sep,
    "/": sep,
  };
  const getOwnValue = (source: Record<string, string | undefined>, key: string): string | undefined =>
    Object.hasOwn(source, key) ? source[key] : undefined;
  return (
    getOwnValue(values, name) ??
    getOwnValue(values, name.replace(/^input:/, "")) ??
    getOwnValue(env, name) ??
    getOwnValue(editorVariables, name)
  );
}

async function promptForVariable(
  { terminal, values, inputs }: ImportContext,
  name: string,
  server: string,
): Promise<string | undefined> {
  const declaration = inputs.find(({ id }) => `input:${id}` === name);
  const { description = name, options, secret, default: defaultValue } = toImportInput(name, declaration);
  if (!isInteractive(terminal)) return defaultValue;

  const choices = options ? `, one of ${options.map(({ value }) => value).join(", ")}` : "";
  const question = `${server} needs ${description}${choices} (Enter ${defaultValue ? "for its default" : "to skip"}):`;
  const value = (await promptUser(terminal, question, { secret })) || defaultValue;
  if (value !== undefined) values[name] = value;
  return value;
}

/** The gateway has another working directory, and cannot read this machine's `envFile` or OAuth files. */
async function resolveFilePaths(
  terminal: Terminal,
  fields: JsonObject,
  projectDirectory: string,
  lookup: VariableLookup,
): Promise<JsonObject> {
  const resolveProjectPath = (value: unknown): string =>
    resolve(projectDirectory, expandClientVariables(toText(value), lookup));
  const cwd = getField(fields, "cwd");
  const directory = resolveProjectPath(cwd ?? ".");
  const toAbsolutePath = (argument: unknown): unknown => {
    const isPath =
      typeof argument === "string" && !isAbsolute(argument) && /^\.\.?$|[/\\]|\.\w+$/.test(argument);
    return isPath && (/^\.\.?[/\\]/.test(argument) || existsSync(resolve(directory, argument)))
      ? resolve(directory, argument)
      : argument;
  };

  const resolveArgument = async (argument: unknown, index: number, args: unknown[]): Promise<unknown> => {
    if (!OAUTH_JSON_OPTIONS.includes(toText(args[index - 1]))) return toAbsolutePath(argument);
    const text = toText(argument);
    return text.startsWith("@")
      ? readText(terminal, resolve(directory, expandClientVariables(text.slice(1), lookup)))
      : argument;
  };

  const envFile = getField(fields, "envFile");
  const [command, args, env] = ["command", "args", "env"].map((name) => getField(fields, name));
  const otherFields = Object.entries(fields).filter(
    ([name]) => !["command", "args", "env", "envfile", "cwd"].includes(normalizeKey(name)),
  );

  return {
    ...Object.fromEntries(otherFields),
    command: toAbsolutePath(command),
    args: Array.isArray(args) ? await Promise.all(args.map(resolveArgument)) : args,
    cwd: cwd ? directory : undefined,
    env: envFile
      ? { ...parseEnv(await readText(terminal, resolveProjectPath(envFile))), ...toObjectOrEmpty(env) }
      : env,
  };
}
