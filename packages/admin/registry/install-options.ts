import * as z from "zod";
import { RequestError } from "#util/errors.ts";
import { type ConnectionFields, type InputResolver, resolveInput, resolveNamedInputs } from "./inputs.ts";
import { buildPackageCommand, getUnsupportedReason } from "./packages.ts";
import type { ServerJson, ServerJsonInput, ServerJsonRemote } from "./server-json.ts";

/** A value that a `server.json` requires or accepts at installation. */
const installParameterSchema = z.object({
  name: z.string(),
  description: z.string().optional(),
  required: z.boolean(),
  secret: z.boolean(),
  default: z.string().optional(),
  choices: z.array(z.string()).optional(),
});
export type InstallParameter = z.infer<typeof installParameterSchema>;

/** One of a server's remotes or packages. The API calls it a `way`, and its parameters `questions`. */
export const installOptionSchema = z.object({
  kind: z.string().describe("remote, or the package type, such as npm."),
  label: z.string().describe("The URL or the package identifier."),
  unsupported: z.string().optional().describe("Why the gateway cannot use it."),
  questions: z.array(installParameterSchema),
});

interface InstallOption extends z.infer<typeof installOptionSchema> {
  /** Throws an `invalid` `RequestError` that names a missing or invalid value. */
  build(values: Readonly<Record<string, string>>): ConnectionFields;
}

/** Returns the options in order of preference: remotes first, as they run nothing on the gateway's host. */
export function listInstallOptions(
  { remotes, packages }: ServerJson,
  usesUserToken = false,
): InstallOption[] {
  const sseLastRemotes = remotes.toSorted(
    (left, right) => Number(left.type === "sse") - Number(right.type === "sse"),
  );
  return [
    ...sseLastRemotes.map((remote) =>
      usesUserToken
        ? createUserTokenOption(remote)
        : createInstallOption("remote", remote.url, (getInputValue) =>
            buildRemoteFields(remote, getInputValue),
          ),
    ),
    ...packages.map((serverPackage) => ({
      ...createInstallOption(serverPackage.registryType, serverPackage.identifier, (getInputValue) =>
        buildPackageCommand(serverPackage, getInputValue),
      ),
      unsupported: usesUserToken
        ? "A package cannot use per-user tokens."
        : getUnsupportedReason(serverPackage),
    })),
  ];
}

/** Returns the first supported option, filtered by `kindOrLabel` if it is given. */
export function selectInstallOption(options: InstallOption[], kindOrLabel?: string): InstallOption {
  const matchingOptions = options.filter(
    ({ kind, label }) => kindOrLabel === undefined || kindOrLabel === kind || kindOrLabel === label,
  );
  const option = matchingOptions.find(({ unsupported }) => unsupported === undefined);
  if (option !== undefined) return option;

  const availableOptions =
    options.map(({ kind, label }) => `${kind} ${label}`).join(", ") || "no remote and no package";
  throw new RequestError(
    "invalid",
    matchingOptions[0]?.unsupported ?? `This server has ${availableOptions}.`,
  );
}

/** Collects the parameters from a dry run of `buildFields`, so that they match the inputs that it reads. */
function createInstallOption(
  kind: string,
  label: string,
  buildFields: (getInputValue: InputResolver) => ConnectionFields,
): InstallOption {
  const parameters = new Map<string, InstallParameter>();
  buildFields(
    (name, { description, isRequired = false, isSecret = false, choices, default: defaultValue }) => {
      const required = isRequired && defaultValue === undefined;
      const parameter = { name, description, required, secret: isSecret, default: defaultValue };
      if (!parameters.get(name)?.required)
        parameters.set(name, { ...parameter, ...(choices.length > 0 && { choices }) });
      return undefined;
    },
  );

  return {
    kind,
    label,
    questions: [...parameters.values()],
    build(values) {
      const suppliedValues = new Map(Object.entries(values).filter(([, value]) => value !== ""));
      assertValuesMatchParameters(parameters, suppliedValues);
      return buildFields((name, input) =>
        validateInputValue(name, input, suppliedValues.get(name) ?? input.default),
      );
    },
  };
}

function assertValuesMatchParameters(
  parameters: ReadonlyMap<string, InstallParameter>,
  suppliedValues: ReadonlyMap<string, string>,
): void {
  const unknownName = [...suppliedValues.keys()].find((name) => !parameters.has(name));
  if (unknownName !== undefined) {
    const knownNames = [...parameters.keys()].join(", ") || "none";
    throw new RequestError(
      "invalid",
      `Unknown parameter "${unknownName}". This server accepts: ${knownNames}.`,
    );
  }

  const missingParameters = [...parameters.values()].filter(
    ({ name, required }) => required && !suppliedValues.has(name),
  );
  if (missingParameters.length > 0) {
    const names = missingParameters.map(({ name, description }) =>
      description ? `${name} (${description})` : name,
    );
    throw new RequestError("invalid", `This server needs a value for ${names.join(", ")}.`);
  }
}

function validateInputValue(
  name: string,
  { choices, format }: ServerJsonInput,
  value: string | undefined,
): string | undefined {
  const allowedValues = format === "boolean" ? ["true", "false"] : choices;
  if (value === undefined) return undefined;

  if (allowedValues.length > 0 && !allowedValues.includes(value)) {
    throw createValueError(name, `must be one of: ${allowedValues.join(", ")}`);
  }
  if (format === "number" && !/^-?\d+(?:\.\d+)?$/.test(value))
    throw createValueError(name, "must be a number");
  return value;
}

function createValueError(name: string, detail: string): RequestError {
  return new RequestError("invalid", `${name} ${detail}.`, [{ field: `values.${name}`, detail }]);
}

function buildRemoteFields(
  { url: template, variables, headers: declaredHeaders }: ServerJsonRemote,
  getInputValue: InputResolver,
): ConnectionFields {
  const url = resolveInput(
    "url",
    { value: template, variables, isRequired: true, choices: [] },
    getInputValue,
  );
  const headers = resolveNamedInputs(declaredHeaders, getInputValue);
  return Object.keys(headers).length === 0 ? { url } : { url, auth: { type: "headers", headers } };
}

/** A `user-token` server is sent only one header: the user's token. */
function createUserTokenOption(remote: ServerJsonRemote): InstallOption {
  const header = remote.headers.find(({ isSecret }) => isSecret)?.name ?? "Authorization";
  const auth = { type: "user-token" as const, ...(!/^authorization$/i.test(header) && { header }) };
  const otherRequiredHeader = remote.headers.find(
    ({ name, isRequired }) => isRequired && name.toLowerCase() !== header.toLowerCase(),
  );

  return {
    ...createInstallOption("remote", remote.url, (getInputValue) => ({
      ...buildRemoteFields({ ...remote, headers: [] }, getInputValue),
      auth,
    })),
    unsupported:
      otherRequiredHeader &&
      `The remote also needs the header ${otherRequiredHeader.name}, so it cannot use per-user tokens.`,
  };
}
