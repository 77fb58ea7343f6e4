import { createHmac, randomBytes } from "node:crypto";
import type { Gateway } from "#core/gateway.ts";
import type { Webhook, Workspace } from "#core/model/workspace.ts";
import { type Encrypted, openVault } from "#storage/vault.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId } from "#util/ids.ts";
import { type JsonObject, stringifyJson } from "#util/json.ts";
import { MASK } from "#util/masking.ts";
import { SECOND } from "#util/size-limits.ts";
import { maskUrl } from "#util/url-masking.ts";
import { authorizePrivateHosts } from "./private-hosts.ts";

/** Short, because an agent's call may wait for it: Lambda cannot deliver in the background. */
const DELIVERY_TIMEOUT_MS = 3 * SECOND;
const SECRET_PREFIX = "whsec_";

type WebhookEvent = { type: string } & JsonObject;

export const WEBHOOK_PURPOSE = "webhook";

export async function decryptWebhook(
  { keyring }: Gateway,
  workspace: Workspace,
): Promise<Webhook | undefined> {
  const { webhook } = workspace.rules;
  return webhook && (await openVault(keyring, workspace)).decrypt(WEBHOOK_PURPOSE, webhook);
}

/**
 * Returns the encrypted form of a signed endpoint, and `newSecret` if its secret was generated. A masked URL or
 * secret in `requested` keeps the value in `stored`.
 */
export async function prepareWebhook(
  { gateway, workspace, hasHostAccess }: { gateway: Gateway; workspace: Workspace; hasHostAccess: boolean },
  requested: { url: string; secret?: string },
  {
    purpose,
    urlField,
    stored,
  }: { purpose: string; urlField: string; stored: Encrypted<Webhook> | undefined },
): Promise<{ encrypted: Encrypted<Webhook>; newSecret?: string }> {
  const vault = await openVault(gateway.keyring, workspace);
  const storedWebhook = stored === undefined ? undefined : vault.decrypt(purpose, stored);
  const url =
    storedWebhook !== undefined && requested.url === maskUrl(storedWebhook.url)
      ? storedWebhook.url
      : requested.url;
  if (url.includes(MASK))
    throw new RequestError("invalid", `${urlField}: the URL is partly masked. Send the unmasked URL.`);
  const privateHosts =
    url === storedWebhook?.url
      ? storedWebhook.privateHosts
      : await authorizePrivateHosts(gateway, workspace, [[urlField, url]], hasHostAccess);

  const existingSecret =
    requested.secret === undefined || requested.secret === MASK ? storedWebhook?.secret : requested.secret;
  const secret = existingSecret ?? createWebhookSecret();
  if (stored !== undefined && url === storedWebhook?.url && secret === storedWebhook.secret)
    return { encrypted: stored };
  return {
    encrypted: vault.encrypt(purpose, { url, secret, privateHosts }),
    newSecret: existingSecret === undefined ? secret : undefined,
  };
}

function createWebhookSecret(): string {
  return SECRET_PREFIX + randomBytes(32).toString("base64");
}

/**
 * Sends an event to the workspace's webhook in the Standard Webhooks format, without retries. Failures are
 * logged, never thrown. The event must not contain arguments, results or secrets.
 */
export async function sendWebhookEvent(
  gateway: Gateway,
  workspace: Workspace,
  event: WebhookEvent,
): Promise<void> {
  const fields = { workspace: workspace.id, type: event.type };
  try {
    const webhook = await decryptWebhook(gateway, workspace);
    if (webhook === undefined) return;

    const response = await postSignedEvent(gateway, workspace, webhook, event, {
      timeoutMs: DELIVERY_TIMEOUT_MS,
    });
    await response.body?.cancel();

    if (!response.ok) {
      gateway.telemetry.log("warn", "The webhook rejected a delivery.", {
        ...fields,
        status: response.status,
      });
    }
  } catch {
    gateway.telemetry.log("warn", "The webhook could not be reached.", fields);
  }
}

/** Sends one event in the Standard Webhooks format, through the SSRF guard. */
export function postSignedEvent(
  { network }: Gateway,
  workspace: Workspace,
  { url, secret, privateHosts }: Webhook,
  { type, ...data }: WebhookEvent,
  limits: { timeoutMs: number; maxBytes?: number },
): Promise<Response> {
  const body = stringifyJson({ type, timestamp: new Date().toISOString(), workspace: workspace.id, data });
  const fetch = network.createFetch([...workspace.privateHosts, ...privateHosts], limits);
  return fetch(url, { method: "POST", headers: createSignedHeaders(secret, body), body });
}

function createSignedHeaders(secret: string, body: string): Record<string, string> {
  const id = `msg_${createRandomId()}`;
  const timestamp = String(Math.floor(Date.now() / SECOND));
  const key = secret.startsWith(SECRET_PREFIX)
    ? Buffer.from(secret.slice(SECRET_PREFIX.length), "base64")
    : secret;

  return {
    "content-type": "application/json",
    "webhook-id": id,
    "webhook-timestamp": timestamp,
    "webhook-signature": `v1,${createHmac("sha256", key).update(`${id}.${timestamp}.${body}`).digest("base64")}`,
  };
}
