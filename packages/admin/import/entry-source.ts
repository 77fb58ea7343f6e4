import { maskAccess } from "#core/servers/server-secrets.ts";
import { RequestError } from "#util/errors.ts";
import { MASK } from "#util/masking.ts";
import { parseConnection } from "./client-entry.ts";
import type { ImportInput } from "./inputs.ts";
import type { ImportedServer } from "./report.ts";

/**
 * Returns the URL or the command of an entry, for display. A variable's value is masked unless `inputs` declares that
 * it is not secret, and a variable without a value stays as it is written.
 */
export function getMaskedSource(
  fields: unknown,
  values: Readonly<Record<string, string>>,
  inputs: readonly ImportInput[],
): Pick<ImportedServer, "url" | "command" | "args"> {
  try {
    const connection = parseConnection(fields, ({ name }) => {
      if (!Object.hasOwn(values, name)) return undefined;
      return inputs.some((input) => input.name === name && !input.secret)
        ? values[name]
        : values[name] && MASK;
    });
    const { url, command, args } = maskAccess({ ...connection, auth: { type: "none" } });
    return { url, command, args };
  } catch (error) {
    // `importServer` reports the invalid entry.
    if (error instanceof RequestError) return {};
    throw error;
  }
}
