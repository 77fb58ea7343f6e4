import { UpstreamTransportError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import { headerValueSchema } from "#core/model/schemas.ts";
import type { Server } from "#core/model/server.ts";
import type { Caller } from "#core/policy/caller.ts";
import { getCompactAccess } from "#core/policy/compact-access.ts";
import { accountListings, getListingKey } from "#core/servers/account-listings.ts";
import { loadDocument } from "#core/servers/definitions.ts";
import { isPerUser, loadAllServers } from "#core/servers/servers.ts";
import { syncServer } from "#core/servers/sync.ts";
import { decryptTarget, getUpstreamClient } from "#core/servers/targets.ts";
import { consumeItem } from "#storage/consume-item.ts";
import { defineItemKind } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import { type Encrypted, openVault } from "#storage/vault.ts";
import {
  type CredentialServices,
  connectionItems,
  createEmptyConnection,
  decryptTokens,
  encryptTokens,
  getConnectionKey,
  isConnectionActive,
  readConnection,
  type StoredConnection,
  type UpstreamTokens,
} from "#upstream/credentials/connections.ts";
import { createAuthHeaders } from "#upstream/credentials/credentials.ts";
import type { AuthorizationAttempt } from "#upstream/credentials/oauth.ts";
import { assertTokenAccepted } from "#upstream/credentials/token-check.ts";
import { createOAuthFetch, revokeTokens } from "#upstream/credentials/token-endpoint.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId, sha256 } from "#util/ids.ts";
import { MINUTE, SECOND } from "#util/size-limits.ts";

export { getRedirectUri } from "#upstream/credentials/connections.ts";

const ATTEMPT_LIFETIME_MS = 15 * MINUTE;
const TOKEN_CHECK_TIMEOUT_MS = 12 * SECOND;

export const userTokenSchema = headerValueSchema.min(1, "The token must not be empty");

/** `lapsed`: the connection is stored, but its tokens have expired or were rejected. */
export const ACCOUNT_STATUSES = ["connected", "lapsed", "not_connected"] as const;

/** A principal's own account on a server with per-user authentication. */
export interface Account {
  server: Server;
  status: (typeof ACCOUNT_STATUSES)[number];
  connection?: StoredConnection;
}

interface StoredConnectAttempt {
  incarnation: string;
  generation: string;
  attempt: Encrypted<AuthorizationAttempt>;
  /** The gateway path to redirect to after authorization. */
  next?: string;
}

/** Keyed by the SHA-256 of the OAuth `state`. */
const connectAttempts = defineItemKind<StoredConnectAttempt>("state", "connect-attempt");

/**
 * Lists the caller's accounts. Admins get an entry for every per-user server, so that they can fetch its
 * catalog. Other roles get an unconnected entry only where policy allows access.
 */
export async function listAccounts(gateway: Gateway, caller: Caller): Promise<Account[]> {
  const { workspace, principal } = caller;
  const servers = [...(await loadAllServers(gateway.table, workspace)).values()].filter(isPerUser);
  const items = await gateway.table.get(
    servers.map((server) => getConnectionKey({ workspace, server, principal: principal.name })),
  );
  const { unconnected } = await getCompactAccess(gateway, caller);
  const connectableServerNames = new Set(unconnected.map(({ name }) => name));

  return servers.flatMap((server, index): Account[] => {
    const connection = readConnection(items[index], server);
    if (connection !== undefined) {
      return [{ server, connection, status: isConnectionActive(connection) ? "connected" : "lapsed" }];
    }
    return principal.role === "admin" || connectableServerNames.has(server.name)
      ? [{ server, status: "not_connected" }]
      : [];
  });
}

export async function loadAccount(gateway: Gateway, caller: Caller, serverName: string): Promise<Account> {
  const account = (await listAccounts(gateway, caller)).find(({ server }) => server.name === serverName);
  if (account === undefined) {
    throw new RequestError(
      "not_found",
      `Server "${serverName.slice(0, 64)}" does not exist, or you cannot connect an account to it.`,
    );
  }
  return account;
}

/** Stores `token` only if the server accepts it, so a mistyped token never replaces a working one. */
export async function connectWithToken(
  gateway: Gateway,
  caller: Caller,
  server: Server,
  token: string,
  deadline: number,
): Promise<void> {
  if (server.authType !== "user-token") {
    const url = gateway.credentials.getConnectUrl(caller.workspace.id, server.name);
    throw new RequestError(
      "invalid",
      `Server "${server.name}" does not accept a user token. Sign in to it at ${url}`,
    );
  }

  const target = await decryptTarget(gateway.keyring, caller.workspace, server);
  const { auth } = target.access;
  const isBearerToken = auth.type === "user-token" && auth.header === undefined;
  const accessToken = isBearerToken ? token.replace(/^Bearer +/i, "") : token;
  await assertTokenAccepted(getUpstreamClient(gateway, server), target, caller.principal.name, {
    credential: { headers: createAuthHeaders(target, { accessToken }) },
    document: await loadDocument(gateway, caller.workspace, server),
    deadline: Math.min(deadline, Date.now() + TOKEN_CHECK_TIMEOUT_MS),
  });
  await saveConnection(gateway, caller, server, { accessToken }, deadline);
}

/**
 * Returns the authorization URL at which the user signs in to `server`. It requests the scopes of the previous
 * connection too, and those that the server has since demanded.
 */
export async function startAccountAuthorization(
  gateway: Gateway,
  { workspace, principal }: Caller,
  { server, connection }: Account,
  next: string | undefined,
): Promise<string> {
  const { beginAuthorization } = await import("#upstream/credentials/oauth.ts");
  const target = await decryptTarget(gateway.keyring, workspace, server);
  const state = createRandomId();
  const { url, attempt } = await beginAuthorization(
    getCredentialServices(gateway),
    workspace,
    target,
    state,
    [...(connection?.scopes ?? []), ...(connection?.missingScopes ?? [])],
  ).catch(rethrowAsRequestError);

  const key = connectAttempts.getKey(workspace.id, sha256(state));
  const encryptedAttempt = (await openVault(gateway.keyring, workspace)).encrypt(key.sort, attempt);
  const storedAttempt = {
    incarnation: principal.incarnation,
    generation: server.generation,
    attempt: encryptedAttempt,
    next,
  };
  await gateway.table.put(connectAttempts.createItem(key, storedAttempt, Date.now() + ATTEMPT_LIFETIME_MS));
  return url;
}

/**
 * Only the principal who started the authorization can complete it. Otherwise a CSRF attack could attach a
 * victim's account to the attacker's principal.
 */
export async function completeAccountAuthorization(
  gateway: Gateway,
  caller: Caller,
  server: Server,
  callbackParameters: Partial<Record<string, string>>,
  deadline: number,
): Promise<{ next?: string }> {
  const { workspace, principal } = caller;
  const key = connectAttempts.getKey(workspace.id, sha256(callbackParameters.state ?? ""));
  const storedAttempt = await consumeItem(gateway.table, connectAttempts, key);

  if (storedAttempt?.generation !== server.generation) {
    throw new RequestError(
      "invalid",
      "This authorization attempt has been used or has expired. Connect again.",
    );
  }
  if (storedAttempt.incarnation !== principal.incarnation) {
    throw new RequestError(
      "forbidden",
      "Another principal started this authorization, so no account was connected.",
    );
  }

  const { finishAuthorization } = await import("#upstream/credentials/oauth.ts");
  const target = await decryptTarget(gateway.keyring, workspace, server);
  const attempt = (await openVault(gateway.keyring, workspace)).decrypt(key.sort, storedAttempt.attempt);
  const tokens = await finishAuthorization(
    getCredentialServices(gateway),
    target,
    attempt,
    callbackParameters,
  ).catch(rethrowAsRequestError);
  await saveConnection(gateway, caller, server, tokens, deadline, attempt.scopes);
  return { next: storedAttempt.next };
}

export async function disconnectAccount(
  gateway: Gateway,
  { workspace, principal }: Caller,
  { server, connection }: Account,
): Promise<void> {
  const connectionOwner = { workspace, server, principal: principal.name };
  await gateway.table.delete(getConnectionKey(connectionOwner));
  await gateway.table.delete(getListingKey(workspace, server, principal.name));

  const tokens = await decryptTokens(gateway.keyring, connectionOwner, connection);
  const target = await decryptTarget(gateway.keyring, workspace, server);
  if (tokens !== undefined) await revokeTokens(createOAuthFetch(gateway.network, target), target, tokens);
}

/** Called when the name `principal` is deleted or reassigned, and before an admin issues it an API key. */
export async function disconnectAllAccounts(
  table: Table,
  workspace: string,
  principal: string,
): Promise<void> {
  for (const kind of [connectionItems, accountListings]) {
    const range = { ...kind.getPartition(workspace, principal), limit: 100, keysOnly: true };
    for (let items = await table.query(range); items.length > 0; items = await table.query(range)) {
      await Promise.all(items.map((item) => table.delete(item)));
    }
  }
}

/** Whether the MCP server at `url` publishes OAuth metadata, so that sign-in needs no configuration. */
export async function supportsOAuthDiscovery(
  { network }: Gateway,
  privateHosts: readonly string[],
  url: string,
): Promise<boolean> {
  const { discoverOAuthEndpoints } = await import("#upstream/credentials/discovery.ts");
  return discoverOAuthEndpoints(createOAuthFetch(network, { privateHosts }), url).then(
    () => true,
    () => false,
  );
}

async function saveConnection(
  gateway: Gateway,
  { workspace, principal }: Caller,
  server: Server,
  tokens: UpstreamTokens,
  deadline: number,
  scopes?: string[],
): Promise<void> {
  const connectionOwner = { workspace, server, principal: principal.name };
  const connection = {
    ...createEmptyConnection(server),
    ...(await encryptTokens(gateway.keyring, connectionOwner, tokens)),
    scopes,
  };
  await gateway.table.put(connectionItems.createItem(getConnectionKey(connectionOwner), connection));

  if (workspace.status === "active")
    await syncServer(gateway, workspace, server.name, deadline, principal.name);
}

/** Shows the user the upstream `reason`, without the advice for agents that `message` includes. */
function rethrowAsRequestError(error: unknown): never {
  throw error instanceof UpstreamTransportError ? new RequestError("invalid", error.reason) : error;
}

function getCredentialServices(gateway: Gateway): CredentialServices {
  return { ...gateway, publicUrl: gateway.platform.publicUrl };
}
