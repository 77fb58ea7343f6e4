import type * as z from "zod";
import {
  disconnectNewlyTrustedPrincipals,
  prepareTrustedIssuer,
  validateTrustedIssuer,
} from "#auth/workloads/trusted-issuers.ts";
import { encryptGuardrail, validateGuardrail } from "#core/guardrails/definitions.ts";
import { guardrailSchema } from "#core/model/guardrail.ts";
import { policySchema, rateLimitSchema } from "#core/model/schemas.ts";
import { toolsetSchema } from "#core/model/toolset.ts";
import { trustedIssuerSchema } from "#core/model/trusted-issuer.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import type { RuleContext as PatternContext } from "#core/policy/pattern-validation.ts";
import { validatePolicy, validateRateLimit, validateToolset } from "#core/policy/rules.ts";
import type { RuleWithSubjects } from "#core/policy/unknown-subjects.ts";
import type { JsonObject } from "#util/json.ts";

/** The keys of `WorkspaceRules`, and the sections of the configuration file, that hold rules by id. */
export const RULE_SECTIONS = ["policies", "limits", "guardrails", "toolsets", "trustedIssuers"] as const;
export type RuleSection = (typeof RULE_SECTIONS)[number];

export type Rule = RuleWithSubjects & JsonObject & { tools?: string[]; when?: string };
export type StoredRule = Rule & { id: string };

type RuleContext = PatternContext & { hasHostAccess: boolean };

/** One kind of rule. Its API routes, and its plan, apply and export, derive from this definition. */
interface RuleCollection {
  noun: string;
  /** Its path segment in the API. Defaults to the section. */
  path?: string;
  /** The fields that users write and read. A stored rule's other fields are never shown. */
  schema: z.ZodObject;
  /** Throws a `RequestError` if `rule`, which `schema` has parsed, cannot be saved. */
  validateRule(context: RuleContext, rule: Rule): Promise<void>;
  /** For a rule with secrets or hidden fields: returns its stored form, and `newSecret` if a secret was generated. */
  encryptRule?(context: RuleContext, rule: StoredRule): Promise<{ rule: StoredRule; newSecret?: string }>;
  /** Runs after `rule` was added or changed. `context.workspace` is the state before the change. */
  onSaved?(context: RuleContext, rule: StoredRule): Promise<void>;
}

export const RULE_COLLECTIONS: Record<RuleSection, RuleCollection> = {
  policies: { noun: "policy", schema: policySchema, validateRule: validatePolicy },
  limits: { noun: "limit", schema: rateLimitSchema, validateRule: validateRateLimit },
  guardrails: {
    noun: "guardrail",
    schema: guardrailSchema,
    validateRule: validateGuardrail,
    encryptRule: encryptGuardrail,
  },
  toolsets: { noun: "toolset", schema: toolsetSchema, validateRule: validateToolset },
  trustedIssuers: {
    noun: "trusted-issuer",
    path: "trusted-issuers",
    schema: trustedIssuerSchema,
    validateRule: validateTrustedIssuer,
    encryptRule: prepareTrustedIssuer,
    onSaved: disconnectNewlyTrustedPrincipals,
  },
};

export function getStoredRules(rules: WorkspaceRules, section: RuleSection): StoredRule[] {
  return rules[section] ?? [];
}

export function findStoredRule(
  { rules }: Workspace,
  section: RuleSection,
  id: string,
): StoredRule | undefined {
  return getStoredRules(rules, section).find((rule) => rule.id === id);
}

/** Validates `rule` and returns its stored form. Writes nothing. */
export async function prepareRule(
  context: RuleContext,
  section: RuleSection,
  rule: StoredRule,
): Promise<{ rule: StoredRule; newSecret?: string }> {
  const collection = RULE_COLLECTIONS[section];
  await collection.validateRule(context, rule);
  return collection.encryptRule?.(context, rule) ?? { rule };
}

/** Returns the update that applies `changes`, by id, to `section`. An `undefined` value removes the rule. */
export function createRulesUpdate(
  rules: WorkspaceRules,
  section: RuleSection,
  changes: ReadonlyMap<string, StoredRule | undefined>,
): Partial<WorkspaceRules> {
  const unchangedRules = getStoredRules(rules, section).filter(({ id }) => !changes.has(id));
  const changedRules = changes.values().filter((rule) => rule !== undefined);
  return {
    [section]: [...unchangedRules, ...changedRules].sort((left, right) => (left.id < right.id ? -1 : 1)),
  };
}

/** A rule that omits `tools` applies to all of them, unless its kind has no such field. */
export function getRulePatterns(section: RuleSection, { tools }: Rule): string[] {
  return tools ?? ("tools" in RULE_COLLECTIONS[section].schema.shape ? ["*"] : []);
}

export function getVisibleFields(section: RuleSection, rule: JsonObject): Rule {
  return pickSchemaFields(RULE_COLLECTIONS[section].schema.shape, rule);
}

/** Returns the fields of `value` that `shape` declares, in the order of `shape`. */
export function pickSchemaFields(shape: object, value: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.keys(shape).flatMap((name) => (value[name] === undefined ? [] : [[name, value[name]]])),
  );
}
