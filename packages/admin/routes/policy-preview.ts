import * as z from "zod";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { findStoredRule } from "#admin/rule-collections.ts";
import { policyPreviewSchema } from "#core/model/policy-preview.ts";
import { policySchema, ruleIdSchema } from "#core/model/schemas.ts";
import { previewPolicies } from "#core/policy/preview/preview.ts";
import { validatePolicy } from "#core/policy/rules.ts";
import { RequestError } from "#util/errors.ts";

const paramsSchema = z.object({ id: ruleIdSchema });

export const policyPreviewRoutes = [
  defineWorkspaceRoute({
    method: "post",
    path: "/policies/{id}/preview",
    summary: "Show whose access would change if this policy were saved. Changes nothing",
    access: "admin",
    params: paramsSchema,
    body: policySchema,
    response: policyPreviewSchema,
    async handle({ gateway, workspace, params: { id }, body }) {
      await validatePolicy({ gateway, workspace }, body);
      const otherPolicies = workspace.rules.policies.filter((policy) => policy.id !== id);
      return previewPolicies(gateway.table, workspace, [...otherPolicies, { ...body, id }]);
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/policies/{id}/preview-removal",
    summary: "Show whose access would change if this policy were removed. Changes nothing",
    access: "admin",
    params: paramsSchema,
    response: policyPreviewSchema,
    async handle({ gateway, workspace, params: { id } }) {
      if (findStoredRule(workspace, "policies", id) === undefined)
        throw new RequestError("not_found", `There is no policy ${id}.`);
      const otherPolicies = workspace.rules.policies.filter((policy) => policy.id !== id);
      return previewPolicies(gateway.table, workspace, otherPolicies);
    },
  }),
];
