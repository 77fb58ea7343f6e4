import * as z from "zod";
import { assertPreconditions, setEtagHeader } from "#admin/etags.ts";
import { defineWorkspaceRoute, toReadOnlyFields } from "#admin/route.ts";
import type { Gateway } from "#core/gateway.ts";
import { settingsSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import { getPreviousRetention } from "#core/workspaces/retention.ts";
import {
  DEFAULT_SETTINGS,
  getMaskedSettings,
  getSettings,
  prepareSettings,
} from "#core/workspaces/settings.ts";

const computedFieldsSchema = z.object({
  previousRetention: z
    .object({
      days: z.int().optional().describe("Absent if records are kept indefinitely."),
      until: z.string(),
    })
    .optional()
    .describe("The longer period that applies until a shortened retentionDays takes effect."),
});

const settingsViewSchema = settingsSchema.extend({
  ...computedFieldsSchema.shape,
  webhook: z
    .object({
      url: z.string(),
      secret: z.string().describe("Returned only once, when the gateway generates it."),
    })
    .optional(),
});
export type SettingsView = z.infer<typeof settingsViewSchema>;

export const settingsRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/settings",
    summary: "Read the workspace's settings",
    access: "auditor",
    response: settingsViewSchema,
    handle(context) {
      setEtagHeader(context, getSettings(context.workspace));
      return toSettingsView(context.gateway, context.workspace);
    },
  }),

  defineWorkspaceRoute({
    method: "put",
    path: "/settings",
    summary:
      "Update the workspace's settings. Omitted fields are unchanged, and null removes the webhook or the retention period",
    access: "admin",
    action: "settings.put",
    body: settingsSchema.extend({
      ...toReadOnlyFields(computedFieldsSchema),
      requireSession: settingsSchema.shape.requireSession.unwrap().optional(),
      learnFromUse: settingsSchema.shape.learnFromUse.unwrap().optional(),
    }),
    response: settingsViewSchema,
    async handle(context) {
      const { gateway, actor, body } = context;
      let newSecret: string | undefined;

      const workspace = await changeWorkspace(gateway.table, context.workspace.id, async (current) => {
        assertPreconditions(context, getSettings(current));
        const input = { ...(await getMaskedSettings(gateway, current)), ...body };
        const prepared = await prepareSettings(gateway, current, input, mayAccessHost(actor));
        newSecret = prepared.newSecret;
        const { retentionDays, previousRetention } = prepared.settings;
        if (previousRetention !== undefined && retentionDays !== current.rules.retentionDays)
          context.audit.target = `retentionDays ${retentionDays}, effective ${previousRetention.until}`;
        return { rules: prepared.settings };
      });

      setEtagHeader(context, getSettings(workspace));
      const view = await toSettingsView(gateway, workspace);
      return view.webhook && newSecret ? { ...view, webhook: { ...view.webhook, secret: newSecret } } : view;
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/settings",
    summary: "Reset the settings to their defaults",
    access: "admin",
    action: "settings.delete",
    async handle(context) {
      await changeWorkspace(context.gateway.table, context.workspace.id, (current) => {
        assertPreconditions(context, getSettings(current));
        return { rules: DEFAULT_SETTINGS };
      });
    },
  }),
];

async function toSettingsView(gateway: Gateway, workspace: Workspace): Promise<SettingsView> {
  return {
    ...(await getMaskedSettings(gateway, workspace)),
    previousRetention: getPreviousRetention(workspace.rules),
  };
}
