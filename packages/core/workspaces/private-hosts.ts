import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { RequestError } from "#util/errors.ts";

/**
 * Rejects a non-public `url` when it is saved. The SSRF guard checks each connection again, because DNS
 * records can change.
 */
export async function assertAllowedUrl(
  { network }: Gateway,
  workspace: Workspace,
  field: string,
  url: string,
): Promise<void> {
  if (await network.isUrlAllowed(url, workspace.privateHosts)) return;

  throw new RequestError(
    "forbidden",
    `${field}: ${new URL(url).host} is not a public address. Only the operator can allow it, by adding the host to the workspace's privateHosts or by setting the address.`,
  );
}

/**
 * Returns the non-public hosts in `urls` to allowlist if `hasHostAccess`. Otherwise throws for a non-public host
 * that is not allowlisted.
 */
export async function authorizePrivateHosts(
  gateway: Gateway,
  workspace: Workspace,
  urls: readonly [field: string, url: string][],
  hasHostAccess: boolean,
): Promise<string[]> {
  const hosts: string[] = [];
  for (const [field, url] of urls) {
    if (!hasHostAccess) await assertAllowedUrl(gateway, workspace, field, url);
    else if (!(await gateway.network.isUrlAllowed(url, []))) hosts.push(new URL(url).hostname);
  }
  return hosts;
}
