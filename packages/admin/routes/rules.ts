import pLimit from "p-limit";
import * as z from "zod";
import { assertPreconditions, setEtagHeader } from "#admin/etags.ts";
import { createPageSchema, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { type AdminRoute, defineWorkspaceRoute, toReadOnlyFields } from "#admin/route.ts";
import {
  createRulesUpdate,
  findStoredRule,
  getRulePatterns,
  getStoredRules,
  getVisibleFields,
  prepareRule,
  RULE_COLLECTIONS,
  RULE_SECTIONS,
  type RuleSection,
  type StoredRule,
} from "#admin/rule-collections.ts";
import type { CachedTable } from "#core/caches.ts";
import { ruleIdSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { createMatchCounter, type MatchCounts } from "#core/policy/rules.ts";
import { createUnknownSubjectFinder } from "#core/policy/unknown-subjects.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import { RequestError } from "#util/errors.ts";

export type RuleView<Rule> = Rule & MatchCounts & { id: string; unknownSubjects: string[] };

/** The response-only fields of a rule. They are ignored in a `PUT` body. */
const computedFieldsSchema = z.object({
  id: z.string(),
  matches: z.int().describe("The number of tools that the rule currently matches."),
  matchesPrompts: z.int(),
  matchesResources: z.int().describe("The number of servers whose resources the rule currently matches."),
  unknownSubjects: z
    .array(z.string())
    .describe("The principals and groups that the rule names but that do not exist."),
});

export const ruleRoutes = RULE_SECTIONS.flatMap(createRuleRoutes);

function createRuleRoutes(section: RuleSection): AdminRoute[] {
  const { noun, schema, onSaved, path: collectionName = section } = RULE_COLLECTIONS[section];
  const viewSchema = schema.extend(computedFieldsSchema.shape);
  const paramsSchema = z.object({ id: ruleIdSchema });
  const path = `/${collectionName}/{id}`;

  function requireRule(workspace: Workspace, id: string): StoredRule {
    const rule = findStoredRule(workspace, section, id);
    if (rule === undefined) throw new RequestError("not_found", `There is no ${noun} ${id}.`);
    return rule;
  }

  async function createViewMapper(
    table: CachedTable,
    workspace: Workspace,
    rules: StoredRule[],
  ): Promise<(rule: StoredRule) => Promise<RuleView<StoredRule>>> {
    const countMatches = await createMatchCounter(table, workspace);
    const findUnknownSubjects = await createUnknownSubjectFinder(table, workspace.id, rules);
    return async (rule) => ({
      ...getVisibleFields(section, rule),
      id: rule.id,
      ...(await countMatches(getRulePatterns(section, rule), rule.when)),
      unknownSubjects: findUnknownSubjects(rule),
    });
  }

  return [
    defineWorkspaceRoute({
      method: "get",
      path: `/${collectionName}`,
      summary: `List the ${collectionName}`,
      access: "auditor",
      query: pageQuerySchema,
      response: createPageSchema(viewSchema),
      async handle({ gateway, workspace, query }) {
        const page = paginate(getStoredRules(workspace.rules, section), ({ id }) => id, query);
        const toRuleView = await createViewMapper(gateway.table, workspace, page.items);
        return { ...page, items: await pLimit(1).map(page.items, toRuleView) };
      },
    }),

    defineWorkspaceRoute({
      method: "get",
      path,
      summary: `Read a ${noun}`,
      access: "auditor",
      params: paramsSchema,
      response: viewSchema,
      async handle(context) {
        const rule = requireRule(context.workspace, context.params.id);
        setEtagHeader(context, rule);
        return (await createViewMapper(context.gateway.table, context.workspace, [rule]))(rule);
      },
    }),

    defineWorkspaceRoute({
      method: "put",
      path,
      summary: `Add or replace a ${noun}`,
      access: "admin",
      action: `${noun}.put`,
      params: paramsSchema,
      body: schema.extend(toReadOnlyFields(computedFieldsSchema)),
      response: viewSchema,
      async handle(context) {
        const {
          gateway,
          actor,
          params: { id },
        } = context;
        const ruleContext = { gateway, workspace: context.workspace, hasHostAccess: mayAccessHost(actor) };
        const { rule, newSecret } = await prepareRule(ruleContext, section, {
          ...getVisibleFields(section, context.body),
          id,
        });

        const workspace = await changeWorkspace(gateway.table, context.workspace.id, (current) => {
          assertPreconditions(context, findStoredRule(current, section, id));
          return { rules: createRulesUpdate(current.rules, section, new Map([[id, rule]])) };
        });
        await onSaved?.(ruleContext, rule);
        setEtagHeader(context, rule);
        const view = await (await createViewMapper(gateway.table, workspace, [rule]))(rule);
        return newSecret === undefined ? view : { ...view, secret: newSecret };
      },
    }),

    defineWorkspaceRoute({
      method: "delete",
      path,
      summary: `Remove a ${noun}`,
      access: "admin",
      action: `${noun}.delete`,
      params: paramsSchema,
      async handle(context) {
        await changeWorkspace(context.gateway.table, context.workspace.id, (current) => {
          const removedRule = requireRule(current, context.params.id);
          assertPreconditions(context, removedRule);
          return { rules: createRulesUpdate(current.rules, section, new Map([[removedRule.id, undefined]])) };
        });
      },
    }),
  ];
}
