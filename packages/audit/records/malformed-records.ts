import { getIdTimestamp } from "#util/ids.ts";
import { isObject, type JsonObject } from "#util/json.ts";
import type { AuditRecord } from "./audit-record.ts";
import { RECORD_FIELDS } from "./views.ts";

type TypeCheck = (value: unknown) => boolean;

const isString: TypeCheck = (value) => typeof value === "string";
const isNumber: TypeCheck = (value) => typeof value === "number";
const isBoolean: TypeCheck = (value) => typeof value === "boolean";

/**
 * Every other field is a string. `kind` and `outcome` are not compared with their known values, because a newer
 * release can add some while this one still seals its records.
 */
const TYPE_CHECKS = new Map<string, TypeCheck>([
  ["time", (value) => typeof value === "string" && !Number.isNaN(Date.parse(value))],
  ["found", (value) => Array.isArray(value) && value.every(isString)],
  ["changes", (value) => Array.isArray(value) && value.every((change) => isString(change?.field))],
  ["findings", (value) => isObject(value) && Object.values(value).every(Number.isSafeInteger)],
  ["arguments", isObject],
  ...["durationMs", "bytes", "deadline"].map((name) => [name, isNumber] as const),
  ["count", Number.isSafeInteger],
  ...["hidden", "opened"].map((name) => [name, isBoolean] as const),
]);

const REQUIRED_FIELDS = ["time", "principal", "kind", "outcome"] as const;
const CHECKED_FIELDS = new Set([...RECORD_FIELDS, ...TYPE_CHECKS.keys(), "asked"]);

/** Returns `record`, or else a copy that has only its well-formed fields and names the others in `altered`. */
export function omitMalformedFields(record: AuditRecord): AuditRecord {
  const malformedNames: string[] = REQUIRED_FIELDS.filter((name) => (record[name] ?? null) === null);
  for (const [name, value] of Object.entries(record)) {
    if (value !== null && CHECKED_FIELDS.has(name) && !(TYPE_CHECKS.get(name) ?? isString)(value))
      malformedNames.push(name);
  }
  if (malformedNames.length === 0) return record;

  const fields: JsonObject = { ...record };
  for (const name of malformedNames) delete fields[name];
  const altered = `Malformed in the store: ${malformedNames.join(", ")}.`;
  return { ...createPlaceholderRecord(record.id), ...fields, altered };
}

/** What is known of a record from its id alone. */
export function createPlaceholderRecord(id: string): AuditRecord {
  const time = new Date(getIdTimestamp(id)).toISOString();
  return { id, time, principal: "(unknown)", kind: "unknown", outcome: "unknown" };
}
