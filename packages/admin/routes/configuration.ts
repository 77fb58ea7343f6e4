import * as z from "zod";
import { applyConfiguration, applyReportSchema, applyRequestSchema } from "#admin/configuration/apply.ts";
import { exportConfiguration } from "#admin/configuration/export.ts";
import { configurationVariableSchema, listConfigurationVariables } from "#admin/configuration/file.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { type Actor, mayAccessHost } from "#core/policy/caller.ts";
import type { Principal } from "#core/policy/principals.ts";

export const configurationRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/configuration",
    summary: "Export the settings, servers, policies and rate limits as YAML, without secrets",
    access: "auditor",
    async handle({ gateway, workspace }) {
      const headers = { "Content-Type": "application/yaml; charset=utf-8", "Cache-Control": "no-store" };
      return new Response(await exportConfiguration(gateway, workspace), { headers });
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/configuration/variables",
    loadsCatalogs: true,
    summary: "List the variables that a configuration file references",
    access: "admin",
    body: applyRequestSchema.pick({ text: true }),
    response: z.object({ items: z.array(configurationVariableSchema) }),
    handle: async ({ body }) => ({ items: listConfigurationVariables(body.text) }),
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/configuration/plan",
    loadsCatalogs: true,
    summary: "Show what applying a configuration file would change",
    access: "admin",
    body: applyRequestSchema,
    response: applyReportSchema,
    handle: ({ actor, body, ...context }) =>
      applyConfiguration({ ...context, ...describeActor(actor), dryRun: true }, body),
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/configuration",
    loadsCatalogs: true,
    summary: "Apply a configuration file atomically",
    access: "admin",
    action: "configuration.apply",
    body: applyRequestSchema,
    response: applyReportSchema,
    async handle({ actor, body, audit, ...context }) {
      const report = await applyConfiguration({ ...context, ...describeActor(actor) }, body);
      audit.target = report.differences
        .map(({ section, name }) => (name ? `${section}/${name}` : section))
        .join(" ");
      return report;
    },
  }),
];

function describeActor(actor: Actor): { hasHostAccess: boolean; author?: Principal } {
  return { hasHostAccess: mayAccessHost(actor), author: actor === "operator" ? undefined : actor.principal };
}
