import {
  findStoredRule,
  getStoredRules,
  getVisibleFields,
  prepareRule,
  RULE_COLLECTIONS,
  RULE_SECTIONS,
  type Rule,
  type RuleSection,
  type StoredRule,
} from "#admin/rule-collections.ts";
import { assertAuthorKeepsAccess } from "#auth/sign-in/consequences.ts";
import { getMaskedSignInSettings, prepareSignInSettings, signInSchema } from "#auth/sign-in/settings.ts";
import type { Gateway } from "#core/gateway.ts";
import { type AuditSink, type AuditSinkDefinition, auditSinkSchema } from "#core/model/audit-sink.ts";
import { type ServerDefinition, serverSchema, settingsSchema } from "#core/model/schemas.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import type { Principal } from "#core/policy/principals.ts";
import { loadDefinitionParts, loadMaskedDefinition } from "#core/servers/definitions.ts";
import { findMissingSecrets } from "#core/servers/placeholders.ts";
import { createServerDraft, type ServerDraft } from "#core/servers/registration.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { findAuditSink, getMaskedAuditSink, prepareAuditSink } from "#core/workspaces/audit-sinks.ts";
import { getMaskedSettings, getSettings, prepareSettings } from "#core/workspaces/settings.ts";
import { RequestError } from "#util/errors.ts";
import { diffFields } from "#util/field-changes.ts";
import { isObject, toCanonicalJson } from "#util/json.ts";
import {
  type ConfigurationDifference,
  configurationDifferenceSchema,
  defaultToSecretChange,
  diffServers,
} from "./differences.ts";
import type { ConfigurationFile, ConfigurationIssue } from "./file.ts";
import { type ConfigurationPath, maskStoredSecrets } from "./variables.ts";

/** The changes that applying a configuration file would make. */
interface ConfigurationPlan {
  differences: ConfigurationDifference[];
  /** Entries that are in the workspace but not in the file. Only `prune` removes them. */
  kept: string[];
  missingSecrets: string[];
  drafts: ServerDraft[];
  rules: Partial<Omit<WorkspaceRules, RuleSection>>;
  /** The added and changed rules, by their path in the file. */
  changedRules: Map<string, StoredRule>;
  /** The signing secrets that were generated for rules, by the rule's path in the file. */
  ruleSecrets: Record<string, string>;
  /** The added and changed audit sinks, by id. */
  auditSinks: Map<string, AuditSink>;
  webhookSecret?: string;
}

interface PlanContext {
  gateway: Gateway;
  workspace: Workspace;
  file: ConfigurationFile;
  hasHostAccess: boolean;
  /** The principal who applies the file. Absent for the operator. */
  author?: Principal;
  prune: boolean;
}

/** Validates the file without writing. Throws one `RequestError` that lists all rejected entries. */
export async function planChanges(context: PlanContext): Promise<ConfigurationPlan> {
  const { gateway, workspace, file } = context;
  const { servers = {}, auditSinks = {} } = file.configuration;
  const storedServers = await loadAllServers(gateway.table, workspace);

  const plan: ConfigurationPlan = {
    differences: [],
    kept: [],
    missingSecrets: [],
    drafts: [],
    rules: {},
    changedRules: new Map(),
    auditSinks: new Map(),
    ruleSecrets: {},
  };
  const issues: (ConfigurationIssue & { kind: RequestError["kind"] })[] = [];
  const collectIssuesAt = (path: ConfigurationPath, runStep: () => Promise<void>): Promise<void> =>
    runStep().catch((error: unknown) => {
      if (!(error instanceof RequestError)) throw error;
      const [, field, message = error.message] = /^([\w.-]+): (.*)/s.exec(error.message) ?? [];
      issues.push({ path: [...path, ...(field?.split(".") ?? [])], message, kind: error.kind });
    });

  await Promise.all([
    collectIssuesAt(["settings"], () => planSettings(context, plan)),
    collectIssuesAt(["signIn"], () => planSignIn(context, plan)),
    ...Object.entries(servers).map(([name, definition]) =>
      collectIssuesAt(["servers", name], () =>
        planServer(context, plan, name, definition, storedServers.get(name)),
      ),
    ),
    ...Object.entries(auditSinks).map(([id, sink]) =>
      collectIssuesAt(["auditSinks", id], () => planAuditSink(context, plan, id, sink)),
    ),
    ...RULE_SECTIONS.flatMap((section) =>
      Object.entries<Rule>(file.configuration[section] ?? {}).map(([id, rule]) =>
        collectIssuesAt([section, id], () => planRule(context, plan, section, id, rule)),
      ),
    ),
  ]);
  if (issues.length > 0) {
    throw file.createError(
      issues,
      issues.every(({ kind }) => kind === "forbidden") ? "forbidden" : "invalid",
    );
  }

  for (const name of storedServers.keys()) {
    if (!Object.hasOwn(servers, name)) planRemoval(context, plan, "servers", name);
  }
  for (const { id } of workspace.rules.auditSinks ?? []) {
    if (!Object.hasOwn(auditSinks, id)) planRemoval(context, plan, "auditSinks", id);
  }
  for (const section of RULE_SECTIONS) {
    for (const { id } of getStoredRules(workspace.rules, section)) {
      if (!Object.hasOwn(file.configuration[section] ?? {}, id)) planRemoval(context, plan, section, id);
    }
  }

  const sections = configurationDifferenceSchema.shape.section.options;
  const getSortKey = ({ section, name }: ConfigurationDifference): string =>
    `${sections.indexOf(section)} ${name}`;
  plan.differences.sort((left, right) => (getSortKey(left) < getSortKey(right) ? -1 : 1));
  plan.kept.sort();
  plan.missingSecrets.sort();
  return plan;
}

async function planSettings(
  { gateway, workspace, file, prune, hasHostAccess }: PlanContext,
  plan: ConfigurationPlan,
): Promise<void> {
  if (file.configuration.settings === undefined) return;

  const before = await getMaskedSettings(gateway, workspace);
  const input = settingsSchema.parse(maskStoredSecrets(file.configuration.settings, ["settings"], before));
  const { webhook } = input;
  if (webhook === undefined && before.webhook !== undefined && !prune) {
    input.webhook = before.webhook;
    plan.kept.push("settings.webhook");
  }
  // The gateway generates a signing secret if none is supplied.
  if (isObject(webhook) && findMissingSecrets([webhook.secret]).length > 0) webhook.secret = undefined;
  plan.missingSecrets.push(...findMissingSecrets(input));

  const { settings, newSecret } = await prepareSettings(gateway, workspace, input, hasHostAccess);
  if (toCanonicalJson(settings) === toCanonicalJson(getSettings(workspace))) return;

  const after = await getMaskedSettings(gateway, {
    ...workspace,
    rules: { ...workspace.rules, ...settings },
  });
  plan.differences.push({
    section: "settings",
    action: "change",
    fields: defaultToSecretChange(diffFields(before, after), "webhook"),
  });
  Object.assign(plan.rules, settings);
  plan.webhookSecret = newSecret;
}

async function planSignIn(context: PlanContext, plan: ConfigurationPlan): Promise<void> {
  const { gateway, workspace, file, hasHostAccess, author, prune } = context;
  const before = await getMaskedSignInSettings(gateway, workspace);
  if (file.configuration.signIn === undefined) {
    if (before !== undefined) planRemoval(context, plan, "signIn");
    if (before === undefined || !prune) return;

    await assertAuthorKeepsAccess({ gateway, workspace, author, signIn: undefined });
    plan.rules.signIn = undefined;
    return;
  }

  const input = signInSchema.parse(maskStoredSecrets(file.configuration.signIn, ["signIn"], before));
  plan.missingSecrets.push(...findMissingSecrets(input));
  const signIn = await prepareSignInSettings(gateway, workspace, input, hasHostAccess);
  if (signIn === workspace.rules.signIn) return;
  await assertAuthorKeepsAccess({ gateway, workspace, author, signIn });

  const after = await getMaskedSignInSettings(gateway, {
    ...workspace,
    rules: { ...workspace.rules, signIn },
  });
  const fields = defaultToSecretChange(diffFields(before, after), "clientSecret");
  plan.differences.push({ section: "signIn", action: before ? "change" : "add", fields });
  plan.rules.signIn = signIn;
}

async function planServer(
  { gateway, workspace, hasHostAccess }: PlanContext,
  plan: ConfigurationPlan,
  name: string,
  fileDefinition: ServerDefinition,
  storedServer: Server | undefined,
): Promise<void> {
  const before = storedServer && (await loadMaskedDefinition(gateway, workspace, storedServer));
  const definition = serverSchema.parse(maskStoredSecrets(fileDefinition, ["servers", name], before));
  const serverDraft = await createServerDraft(gateway, workspace, name, definition, hasHostAccess);

  const missingVariables = findMissingSecrets(serverDraft.parts.access);
  plan.missingSecrets.push(...missingVariables);
  if (serverDraft.isUnchanged) return;
  if (missingVariables.length > 0 && storedServer?.catalog !== undefined) {
    throw new RequestError(
      "invalid",
      `This change needs a secret that is not stored. Set ${missingVariables.join(", ")}.`,
    );
  }

  const fields = diffServers(
    storedServer && (await loadDefinitionParts(gateway, workspace, storedServer)),
    serverDraft.parts,
  );
  plan.differences.push({ section: "servers", name, action: storedServer ? "change" : "add", fields });
  plan.drafts.push(serverDraft);
}

async function planRule(
  context: PlanContext,
  plan: ConfigurationPlan,
  section: RuleSection,
  id: string,
  fileRule: Rule,
): Promise<void> {
  const storedRule = findStoredRule(context.workspace, section, id);
  const before = storedRule && getVisibleFields(section, storedRule);
  const input = RULE_COLLECTIONS[section].schema.parse(maskStoredSecrets(fileRule, [section, id], before));

  const plannedServers = Object.keys(context.file.configuration.servers ?? {});
  const { rule, newSecret } = await prepareRule({ ...context, plannedServers }, section, { ...input, id });
  if (toCanonicalJson(rule) === toCanonicalJson(storedRule)) return;

  const fields = defaultToSecretChange(diffFields(before, getVisibleFields(section, rule)), "secret");
  plan.differences.push({ section, name: id, action: storedRule ? "change" : "add", fields });
  plan.changedRules.set(`${section}.${id}`, rule);
  if (newSecret !== undefined) plan.ruleSecrets[`${section}.${id}`] = newSecret;
}

async function planAuditSink(
  { gateway, workspace, hasHostAccess }: PlanContext,
  plan: ConfigurationPlan,
  id: string,
  fileSink: AuditSinkDefinition,
): Promise<void> {
  const storedSink = findAuditSink(workspace, id);
  const before = storedSink && (await getMaskedAuditSink(gateway, workspace, storedSink));
  const input = auditSinkSchema.parse(maskStoredSecrets(fileSink, ["auditSinks", id], before));
  const missingVariables = findMissingSecrets(input);
  plan.missingSecrets.push(...missingVariables);
  // A receiver that accepted a placeholder URL or header would advance the sink's cursor.
  if (missingVariables.length > 0) return;

  const sink = await prepareAuditSink(gateway, workspace, id, input, hasHostAccess);
  if (sink === storedSink) return;

  const fields = defaultToSecretChange(
    diffFields(before, await getMaskedAuditSink(gateway, workspace, sink)),
    "headers",
  );
  plan.differences.push({ section: "auditSinks", name: id, action: storedSink ? "change" : "add", fields });
  plan.auditSinks.set(id, sink);
}

function planRemoval(
  { file, prune }: PlanContext,
  plan: ConfigurationPlan,
  section: ConfigurationDifference["section"],
  name?: string,
): void {
  const entryPath = name === undefined ? section : `${section}.${name}`;
  if (prune || file.configuration.without?.some((rule) => rule === entryPath)) {
    plan.differences.push({ section, name, action: "remove", fields: [] });
  } else {
    plan.kept.push(entryPath);
  }
}
