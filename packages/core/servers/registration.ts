import type { Gateway } from "#core/gateway.ts";
import type { ServerDefinition } from "#core/model/schemas.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { authorizePrivateHosts } from "#core/workspaces/private-hosts.ts";
import { openVault } from "#storage/vault.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId, createTimeId } from "#util/ids.ts";
import { toCanonicalJson } from "#util/json.ts";
import { SECOND } from "#util/size-limits.ts";
import { fetchServerCatalogs } from "./account-sync.ts";
import { changeWorkspace, type WorkspaceChange } from "./change-workspace.ts";
import {
  type DefinitionParts,
  documentSnapshots,
  getAuthFlowIdentity,
  getEndpointIdentity,
  getServerKind,
  loadDefinitionParts,
  splitDefinition,
} from "./definitions.ts";
import type { CatalogFetchResult } from "./fetch-catalog.ts";
import { findReusableInstallation } from "./hosted-commands.ts";
import { resolveOwner } from "./ownership.ts";
import { unmaskAccess } from "./server-secrets.ts";
import { applyFetchResult, reviseIfChanged } from "./server-updates.ts";
import { authorizeServerAccess, hasSameEnvironment, validateDefinitionParts } from "./server-validation.ts";
import { findServer } from "./servers.ts";
import { applySettings } from "./settings-update.ts";
import { assertWorkspaceActive, publishServerChanges } from "./sync.ts";
import { recordSyncAttempt, syncHistories } from "./sync-history.ts";
import { getAccessEncryptionPurpose } from "./targets.ts";

/**
 * With less time left before the deadline, the server is saved without a catalog and a `sync` job fetches it.
 */
const MIN_FETCH_TIME_MS = 4 * SECOND;

/** A validated and authorized server definition that is not yet stored. */
export interface ServerDraft {
  parts: DefinitionParts;
  /** The server entry before its catalog is fetched. */
  server: Server;
  /** The stored server, if its endpoint is unchanged. */
  sameEndpointServer?: Server;
  /** Whether the definition equals the stored one. */
  isUnchanged: boolean;
  /** Whether only the settings differ from the stored ones. The server is then not contacted before saving. */
  changesOnlySettings: boolean;
  /** Whether the definition's submitter may set a command or a non-public URL. */
  hasHostAccess: boolean;
  fetchResult?: CatalogFetchResult;
}

/** Validates and authorizes `definition`, and replaces masked secrets with their stored values. */
export async function createServerDraft(
  gateway: Gateway,
  workspace: Workspace,
  name: string,
  definition: ServerDefinition,
  hasHostAccess: boolean,
): Promise<ServerDraft> {
  assertWorkspaceActive(workspace);
  const requestedParts = splitDefinition(definition);
  validateDefinitionParts(gateway, requestedParts);

  const existingServer = await findServer(gateway.table, workspace, name);
  const storedParts = existingServer && (await loadDefinitionParts(gateway, workspace, existingServer));
  const { access, restoredFields } = unmaskAccess(requestedParts.access, storedParts?.access);
  const { owner, ownerIncarnation } = await resolveOwner(
    gateway.table,
    workspace,
    definition.owner,
    existingServer,
  );
  const parts = { ...requestedParts, access, settings: { ...requestedParts.settings, owner } };

  const sameEndpointServer =
    storedParts && getEndpointIdentity(storedParts) === getEndpointIdentity(parts)
      ? existingServer
      : undefined;
  // Through `env`, an admin could redirect a command's stored secrets and its users' tokens.
  const sameGenerationServer =
    storedParts &&
    getAuthFlowIdentity(storedParts) === getAuthFlowIdentity(parts) &&
    (hasHostAccess || hasSameEnvironment(access, storedParts.access))
      ? sameEndpointServer
      : undefined;
  const privateHosts = await authorizeServerAccess(gateway, workspace, {
    access,
    hasHostAccess,
    previous: sameEndpointServer && storedParts && { server: sameEndpointServer, access: storedParts.access },
  });
  const restoredSecretFields = restoredFields.filter((field) => /^(?:auth|env)\./.test(field));
  if (sameGenerationServer === undefined && restoredSecretFields.length > 0) {
    throw new RequestError(
      "invalid",
      `${restoredSecretFields.join(", ")}: a stored secret cannot be reused with a new address or auth type. Send the secret again.`,
    );
  }

  const generation = sameGenerationServer?.generation ?? createRandomId();
  const isAccessUnchanged =
    sameGenerationServer !== undefined && toCanonicalJson(access) === toCanonicalJson(storedParts?.access);
  const isDocumentUnchanged = toCanonicalJson(parts.document) === toCanonicalJson(storedParts?.document);
  const server: Server = {
    ...(sameEndpointServer ?? {
      status: "unreachable",
      problems: [],
      tools: [],
      prompts: [],
      hasResources: false,
      hasCompletions: false,
    }),
    name,
    generation,
    revision: createTimeId(),
    kind: getServerKind(access),
    authType: access.auth.type,
    access: isAccessUnchanged
      ? sameGenerationServer.access
      : (await openVault(gateway.keyring, workspace)).encrypt(
          getAccessEncryptionPurpose({ name, generation }),
          access,
        ),
    document: isDocumentUnchanged ? existingServer?.document : undefined,
    privateHosts,
    installation: findReusableInstallation(existingServer, access),
    settings: parts.settings,
    ownerIncarnation,
  };
  const isUnchanged = toCanonicalJson(parts) === toCanonicalJson(storedParts);
  return {
    parts,
    server,
    sameEndpointServer,
    hasHostAccess,
    isUnchanged,
    changesOnlySettings: !isUnchanged && isAccessUnchanged && isDocumentUnchanged,
  };
}

/** Predicts the `changesOnlySettings` of the draft for `definition`, without validating or authorizing it. */
export async function isSettingsUpdate(
  gateway: Gateway,
  workspace: Workspace,
  server: Server,
  definition: ServerDefinition,
): Promise<boolean> {
  const storedParts = await loadDefinitionParts(gateway, workspace, server);
  try {
    const { access, document, settings } = splitDefinition(definition);
    const owner = definition.owner === undefined ? server.settings.owner : (definition.owner ?? undefined);
    return (
      toCanonicalJson({ ...settings, owner }) !== toCanonicalJson(storedParts.settings) &&
      toCanonicalJson([unmaskAccess(access, storedParts.access).access, document]) ===
        toCanonicalJson([storedParts.access, storedParts.document])
    );
  } catch (error) {
    // `createServerDraft` throws the same error, within the audited action.
    if (error instanceof RequestError) return false;
    throw error;
  }
}

/** Fetches the draft's catalog, unless it changes only settings, if at least `MIN_FETCH_TIME_MS` remain before `deadline`. */
export async function fetchDraftCatalog(
  gateway: Gateway,
  workspace: Workspace,
  draft: ServerDraft,
  deadline: number,
): Promise<ServerDraft> {
  if (draft.changesOnlySettings || deadline - Date.now() < MIN_FETCH_TIME_MS) return draft;

  const { server: draftServer, parts, hasHostAccess, sameEndpointServer } = draft;
  const fetchResult = await fetchServerCatalogs(gateway, workspace, draftServer, {
    document: parts.document,
    deadline,
  });
  if (parts.document === undefined || sameEndpointServer !== undefined) return { ...draft, fetchResult };

  // The URLs in an inline OpenAPI document are authorized as if the submitter had set them directly.
  const urls = (fetchResult.fetched?.origins ?? []).map((origin): [string, string] => [
    "openapi.document",
    origin,
  ]);
  const privateHosts = [
    ...draftServer.privateHosts,
    ...(await authorizePrivateHosts(gateway, workspace, urls, hasHostAccess)),
  ];
  return { ...draft, server: { ...draftServer, privateHosts }, fetchResult };
}

/**
 * Saves `drafts` and the result of `computeExtraChange` atomically. `computeExtraChange` receives the current
 * workspace and may throw. To delete a server, it maps the server's name to `undefined`.
 */
export async function saveServers(
  gateway: Gateway,
  workspaceId: string,
  drafts: readonly ServerDraft[],
  computeExtraChange: (workspace: Workspace) => Promise<WorkspaceChange | undefined>,
): Promise<Workspace> {
  const { table } = gateway;
  let before: Workspace | undefined;
  let changedServers = new Map<string, Server | undefined>();

  const after = await changeWorkspace(table, workspaceId, async (workspace) => {
    const change = await computeExtraChange(workspace);
    const entries = await Promise.all(drafts.map((draft) => buildServerEntry(gateway, workspace, draft)));

    before = workspace;
    changedServers = new Map([
      ...(change?.servers ?? []),
      ...entries.flatMap((entry) => (entry ? [[entry.name, entry] as const] : [])),
    ]);
    return change === undefined && changedServers.size === 0
      ? undefined
      : { ...change, servers: changedServers };
  });

  const removedServers = [...changedServers].filter(([, server]) => server === undefined);
  const unfetchedDrafts = drafts.filter(({ server, changesOnlySettings, fetchResult }) =>
    // A setting such as `timeoutSeconds` or `owner` can repair a server that is not ready.
    changesOnlySettings
      ? server.status !== "ready"
      : fetchResult === undefined || fetchResult.status === "installing",
  );
  await Promise.all([
    publishServerChanges(gateway, before ?? after, after, [...changedServers.keys()]),
    ...drafts.map(
      ({ server: draftServer, fetchResult }) =>
        fetchResult && recordSyncAttempt(table, workspaceId, draftServer, fetchResult),
    ),
    ...removedServers.map(([name]) => table.delete(syncHistories.getKey(workspaceId, name))),
    gateway.jobs.send(
      unfetchedDrafts.map(({ server: draftServer }) => ({
        type: "sync",
        workspace: workspaceId,
        server: draftServer.name,
      })),
    ),
  ]);
  return after;
}

async function buildServerEntry(
  { table }: Gateway,
  workspace: Workspace,
  { parts, server: draftServer, sameEndpointServer, changesOnlySettings, fetchResult }: ServerDraft,
): Promise<Server | undefined> {
  const currentServer = await findServer(table, workspace, draftServer.name);
  const reusesSecrets = draftServer.access === sameEndpointServer?.access;
  if (
    sameEndpointServer !== undefined &&
    (currentServer?.generation !== sameEndpointServer.generation ||
      (sameEndpointServer.installation?.package !== undefined &&
        currentServer.installation?.id !== sameEndpointServer.installation.id) ||
      (reusesSecrets && currentServer.access !== sameEndpointServer.access))
  ) {
    throw new RequestError(
      "conflict",
      `Server "${draftServer.name}" was modified while its catalog was being fetched. Reload it and retry the change.`,
    );
  }

  if (changesOnlySettings && currentServer !== undefined) {
    const { settings, ownerIncarnation, privateHosts } = draftServer;
    const server = { ...currentServer, settings, ownerIncarnation, privateHosts };
    return reviseIfChanged(currentServer, await applySettings(table, workspace, server));
  }

  // Approvals outlast any change of the definition, so only a new server has its catalog accepted unreviewed.
  const { catalog, pending } = currentServer ?? {};
  const document =
    draftServer.document ??
    (parts.document === undefined
      ? undefined
      : await documentSnapshots.write(table, workspace.id, { document: parts.document }));
  const fallbackResult = sameEndpointServer ?? {
    status: "unreachable",
    problems: ["The server's catalog has not been fetched yet. A sync is in progress."],
  };

  return reviseIfChanged(
    currentServer,
    await applyFetchResult(
      table,
      workspace,
      { ...draftServer, catalog, pending, document },
      fetchResult ?? fallbackResult,
    ),
  );
}
