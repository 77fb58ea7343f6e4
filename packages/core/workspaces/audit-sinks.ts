import type { Gateway } from "#core/gateway.ts";
import type { AuditSink, AuditSinkDefinition, AuditSinkEndpoint } from "#core/model/audit-sink.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { openVault } from "#storage/vault.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";
import { MASK } from "#util/masking.ts";
import { maskUrl } from "#util/url-masking.ts";
import { authorizePrivateHosts } from "./private-hosts.ts";

const MAX_AUDIT_SINKS = 10;
const ENCRYPTION_PURPOSE = "audit sink";

export function findAuditSink({ rules }: Workspace, id: string): AuditSink | undefined {
  return rules.auditSinks?.find((sink) => sink.id === id);
}

export async function decryptAuditSink(
  { keyring }: Gateway,
  workspace: Workspace,
  sink: AuditSink,
): Promise<AuditSinkEndpoint> {
  return (await openVault(keyring, workspace)).decrypt(ENCRYPTION_PURPOSE, sink.endpoint);
}

export async function getMaskedAuditSink(
  gateway: Gateway,
  workspace: Workspace,
  sink: AuditSink,
): Promise<AuditSinkDefinition> {
  const { url, headers, format } = await decryptAuditSink(gateway, workspace, sink);
  const maskedHeaders = headers && Object.fromEntries(Object.keys(headers).map((name) => [name, MASK]));
  return { url: maskUrl(url), headers: maskedHeaders, format };
}

/** Returns the sink to store for `input`, which is the stored object itself if nothing changes. */
export async function prepareAuditSink(
  gateway: Gateway,
  workspace: Workspace,
  id: string,
  input: AuditSinkDefinition,
  hasHostAccess: boolean,
): Promise<AuditSink> {
  const storedSink = findAuditSink(workspace, id);
  const storedEndpoint = storedSink && (await decryptAuditSink(gateway, workspace, storedSink));
  // A stored header is reused only for the same URL, so that a secret cannot be redirected.
  const reusableEndpoint =
    storedEndpoint && [storedEndpoint.url, maskUrl(storedEndpoint.url)].includes(input.url)
      ? storedEndpoint
      : undefined;

  const url = reusableEndpoint?.url ?? input.url;
  if (url.includes(MASK))
    throw new RequestError("invalid", "url: the URL is partly masked. Send the unmasked URL.");

  const headers = Object.entries(input.headers ?? {}).map(([name, value]) => {
    const unmaskedValue = value === MASK ? reusableEndpoint?.headers?.[name] : value;
    if (typeof unmaskedValue === "string") return [name, unmaskedValue];
    throw new RequestError(
      "invalid",
      `headers.${name}: the value is masked, and none is stored for this url. Send the unmasked value.`,
    );
  });

  const endpoint: AuditSinkEndpoint = {
    url,
    headers: headers.length > 0 ? Object.fromEntries(headers) : undefined,
    format: input.format,
    privateHosts:
      reusableEndpoint?.privateHosts ??
      (await authorizePrivateHosts(gateway, workspace, [["url", url]], hasHostAccess)),
  };
  if (storedSink && toCanonicalJson(endpoint) === toCanonicalJson(storedEndpoint)) return storedSink;

  const vault = await openVault(gateway.keyring, workspace);
  return {
    id,
    generation: storedSink?.generation ?? createRandomId(),
    endpoint: vault.encrypt(ENCRYPTION_PURPOSE, endpoint),
  };
}

/** Returns `sinks` with `changes` applied, sorted by id. An `undefined` value removes the sink. */
export function mergeAuditSinks(
  sinks: readonly AuditSink[] | undefined,
  changes: ReadonlyMap<string, AuditSink | undefined>,
): AuditSink[] {
  const mergedSinks = [...(sinks ?? []).filter(({ id }) => !changes.has(id)), ...changes.values()].filter(
    (sink) => sink !== undefined,
  );
  if (mergedSinks.length > MAX_AUDIT_SINKS) {
    throw new RequestError(
      "invalid",
      `A workspace can have at most ${MAX_AUDIT_SINKS} audit sinks, and this change would result in ${mergedSinks.length}.`,
    );
  }
  return mergedSinks.sort((left, right) => (left.id < right.id ? -1 : 1));
}
