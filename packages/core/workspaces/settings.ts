import { TOOL_MODES } from "#core/client-setup.ts";
import type { Gateway } from "#core/gateway.ts";
import type { SettingsInput } from "#core/model/schemas.ts";
import type { Webhook, Workspace, WorkspaceRules } from "#core/model/workspace.ts";
import { MASK } from "#util/masking.ts";
import { maskUrl } from "#util/url-masking.ts";
import { changeRetention } from "./retention.ts";
import { decryptWebhook, prepareWebhook, WEBHOOK_PURPOSE } from "./webhook.ts";

export type WorkspaceSettings = Pick<
  WorkspaceRules,
  | "requireSession"
  | "learnFromUse"
  | "maxResultBytes"
  | "modes"
  | "webhook"
  | "retentionDays"
  | "previousRetention"
>;

export const DEFAULT_SETTINGS: WorkspaceSettings = {
  requireSession: false,
  learnFromUse: true,
  maxResultBytes: undefined,
  modes: undefined,
  webhook: undefined,
  retentionDays: undefined,
  previousRetention: undefined,
};

export function getSettings({
  rules: { requireSession, learnFromUse, maxResultBytes, modes, webhook, retentionDays, previousRetention },
}: Workspace): WorkspaceSettings {
  return { requireSession, learnFromUse, maxResultBytes, modes, webhook, retentionDays, previousRetention };
}

export async function getMaskedSettings(
  gateway: Gateway,
  workspace: Workspace,
): Promise<
  Omit<WorkspaceSettings, "webhook" | "previousRetention"> & { webhook?: Pick<Webhook, "url" | "secret"> }
> {
  const webhook = await decryptWebhook(gateway, workspace);
  const { previousRetention, ...settings } = getSettings(workspace);
  return { ...settings, webhook: webhook && { url: maskUrl(webhook.url), secret: MASK } };
}

/** Returns the settings to store for `input`, and `newSecret` if a webhook secret was generated. */
export async function prepareSettings(
  gateway: Gateway,
  workspace: Workspace,
  input: SettingsInput,
  hasHostAccess: boolean,
): Promise<{ settings: WorkspaceSettings; newSecret?: string }> {
  const { requireSession, learnFromUse } = input;
  const maxResultBytes = input.maxResultBytes ?? undefined;
  const modes = TOOL_MODES.every((mode) => input.modes?.includes(mode)) ? undefined : input.modes;
  const requestedWebhook = typeof input.webhook === "string" ? { url: input.webhook } : input.webhook;
  const retention = changeRetention(workspace.rules, input.retentionDays ?? undefined);
  const settings = { requireSession, learnFromUse, maxResultBytes, modes, ...retention };
  if (!requestedWebhook) return { settings: { ...settings, webhook: undefined } };

  const { encrypted, newSecret } = await prepareWebhook(
    { gateway, workspace, hasHostAccess },
    requestedWebhook,
    {
      purpose: WEBHOOK_PURPOSE,
      urlField: "webhook.url",
      stored: workspace.rules.webhook,
    },
  );
  return { settings: { ...settings, webhook: encrypted }, newSecret };
}
