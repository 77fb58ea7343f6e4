import * as z from "zod";
import {
  createRulesUpdate,
  RULE_COLLECTIONS,
  RULE_SECTIONS,
  type Rule,
  type StoredRule,
} from "#admin/rule-collections.ts";
import type { Gateway } from "#core/gateway.ts";
import { SERVER_STATUSES } from "#core/model/server.ts";
import type { Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import type { Principal } from "#core/policy/principals.ts";
import { createUnknownSubjectFinder } from "#core/policy/unknown-subjects.ts";
import { saveServers } from "#core/servers/registration.ts";
import { loadAllServers } from "#core/servers/servers.ts";
import { listProblems, loadSyncHistories } from "#core/servers/sync-history.ts";
import { mergeAuditSinks } from "#core/workspaces/audit-sinks.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";
import { createCatalogLoader } from "./catalog-loader.ts";
import { describeConsequences } from "./consequences.ts";
import { type ConfigurationDifference, configurationDifferenceSchema } from "./differences.ts";
import { parseConfigurationFile } from "./file.ts";
import { planChanges } from "./plan.ts";
import { countRuleMatches, ruleMatchesSchema } from "./rule-matches.ts";

export const applyRequestSchema = z.strictObject({
  text: z.string().describe("The configuration file, in YAML or JSON."),
  values: z
    .record(z.string(), z.string())
    .default({})
    .describe("The values of the file's variables, by name."),
  prune: z.boolean().default(false).describe("Remove the servers and rules that are not in the file."),
  digest: z
    .string()
    .optional()
    .describe("The digest of a plan. The request fails unless the differences still match it."),
});

export const applyReportSchema = z.object({
  applied: z.boolean(),
  digest: z.string(),
  differences: z.array(configurationDifferenceSchema),
  consequences: z
    .array(z.string())
    .optional()
    .describe("In a plan: whose access the changes to policies and to signIn affect, in sentences."),
  kept: z.array(z.string()).describe("The entries that prune would remove."),
  missingSecrets: z
    .array(z.string())
    .describe("Secret variables that have neither a value nor a stored secret."),
  unknownSubjects: z
    .array(z.string())
    .describe("Principals and groups that the file's rules name but that do not exist."),
  rules: z
    .array(ruleMatchesSchema)
    .describe("The file's rules. A plan fetches no catalog, so it does not count the tools of new servers."),
  servers: z
    .array(
      z.object({
        name: z.string(),
        status: z.enum(SERVER_STATUSES),
        toolCount: z.int(),
        problems: z.array(z.string()),
      }),
    )
    .describe("The servers that were added or changed."),
  webhookSecret: z
    .string()
    .optional()
    .describe("The signing secret, if the gateway generated one. Returned only once."),
  ruleSecrets: z
    .record(z.string(), z.string())
    .optional()
    .describe("The signing secrets that the gateway generated for rules, by path. Returned only once."),
});
export type ApplyReport = z.infer<typeof applyReportSchema>;

interface ApplyOptions {
  gateway: Gateway;
  workspace: Workspace;
  hasHostAccess: boolean;
  /** The principal who applies the file. Absent for the operator. */
  author?: Principal;
  deadline: number;
  dryRun?: boolean;
}

/** Applies the configuration file in `request.text` to `workspace` in one atomic write. */
export async function applyConfiguration(
  { gateway, workspace, hasHostAccess, author, deadline, dryRun }: ApplyOptions,
  request: z.infer<typeof applyRequestSchema>,
): Promise<ApplyReport> {
  const file = parseConfigurationFile(request.text, request.values);
  const plan = await planChanges({ gateway, workspace, file, hasHostAccess, author, prune: request.prune });
  const { differences, kept, missingSecrets } = plan;
  const digest = sha256(toCanonicalJson(differences));

  if (request.digest !== undefined && request.digest !== digest) {
    throw new RequestError(
      "conflict",
      "digest: the workspace has changed since the plan was computed. Review the differences again.",
    );
  }

  const fileRules = RULE_SECTIONS.flatMap((section) =>
    Object.values<Rule>(file.configuration[section] ?? {}),
  );
  const findUnknownSubjects = await createUnknownSubjectFinder(gateway.table, workspace.id, fileRules);
  const unknownSubjects = [...new Set(fileRules.flatMap(findUnknownSubjects))];

  const rules = await countRuleMatches(gateway.table, workspace, file.configuration);
  const report = {
    applied: false,
    rules,
    digest,
    differences,
    kept,
    missingSecrets,
    unknownSubjects,
    servers: [],
  };
  if (differences.length === 0) return report;
  if (dryRun) {
    const plannedRules = {
      ...workspace.rules,
      ...plan.rules,
      ...mergeRules(workspace.rules, differences, plan.changedRules),
    };
    return {
      ...report,
      consequences: await describeConsequences({ gateway, workspace, author }, plannedRules, differences),
    };
  }

  const drafts = await Promise.all(plan.drafts.map(createCatalogLoader(gateway, workspace, deadline)));
  const removedServers = differences.filter(
    ({ section, action }) => section === "servers" && action === "remove",
  );

  const sinkChanges = new Map(
    differences
      .filter(({ section }) => section === "auditSinks")
      .map(({ name = "" }) => [name, plan.auditSinks.get(name)]),
  );

  // Only the differences are written, so concurrent changes to other entries are preserved.
  const savedWorkspace = await saveServers(gateway, workspace.id, drafts, async (current) => ({
    servers: new Map(removedServers.map(({ name = "" }) => [name, undefined])),
    rules: {
      ...plan.rules,
      ...mergeRules(current.rules, differences, plan.changedRules),
      auditSinks: mergeAuditSinks(current.rules.auditSinks, sinkChanges),
    },
  }));

  for (const section of RULE_SECTIONS) {
    for (const [path, rule] of plan.changedRules) {
      if (path.startsWith(`${section}.`))
        await RULE_COLLECTIONS[section].onSaved?.({ gateway, workspace, hasHostAccess }, rule);
    }
  }

  const draftNames = new Set(drafts.map(({ server: draft }) => draft.name));
  const savedServers = [...(await loadAllServers(gateway.table, savedWorkspace)).values()].filter(
    ({ name }) => draftNames.has(name),
  );
  const histories = await loadSyncHistories(
    gateway.table,
    workspace.id,
    savedServers.filter(({ status }) => status === "unreachable"),
  );
  const servers = savedServers.map((server) => ({
    name: server.name,
    status: server.status,
    toolCount: server.tools.length,
    problems: listProblems(server, histories.get(server.name), hasHostAccess),
  }));
  return {
    ...report,
    applied: true,
    rules: await countRuleMatches(gateway.table, savedWorkspace, file.configuration),
    servers,
    webhookSecret: plan.webhookSecret,
    ruleSecrets: Object.keys(plan.ruleSecrets).length > 0 ? plan.ruleSecrets : undefined,
  };
}

function mergeRules(
  rules: WorkspaceRules,
  differences: readonly ConfigurationDifference[],
  changedRules: ReadonlyMap<string, StoredRule>,
): Partial<WorkspaceRules> {
  const updates = RULE_SECTIONS.map((section) => {
    const changes = differences
      .filter((difference) => difference.section === section)
      .map(({ name = "" }) => [name, changedRules.get(`${section}.${name}`)] as const);
    return createRulesUpdate(rules, section, new Map(changes));
  });
  return Object.assign({}, ...updates);
}
