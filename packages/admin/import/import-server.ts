import { connectWithToken } from "#auth/accounts.ts";
import { loadStoredToken } from "#auth/stored-token.ts";
import { UpstreamUnauthorizedError } from "#core/errors.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { getPrincipalKey, type Principal, principals } from "#core/policy/principals.ts";
import { loadDefinitionParts } from "#core/servers/definitions.ts";
import { createServerDraft, type ServerDraft, saveServers } from "#core/servers/registration.ts";
import { findServer, loadServer } from "#core/servers/servers.ts";
import { syncServer } from "#core/servers/sync.ts";
import { listProblems, loadSyncHistories } from "#core/servers/sync-history.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { RequestError } from "#util/errors.ts";
import { type ImportedConnection, isEntryDisabled, parseConnection } from "./client-entry.ts";
import type { ClientConfigFile } from "./client-file.ts";
import { describeConflict, listChangedFields, TOKEN_CHANGE } from "./conflicts.ts";
import { extractUserToken, mayContainCredential } from "./credentials.ts";
import { buildDefinition } from "./definition.ts";
import { listIgnoredFields, listUnmatchedDisabledTools } from "./ignored-fields.ts";
import { type AddServerContext, loadCatalogOrDetectOAuth } from "./oauth-detection.ts";
import { describeServerStatus, type ImportResult } from "./report.ts";

export interface ImportContext extends AddServerContext {
  /** The principal who owns the imported file. */
  owner: string;
  values: Readonly<Record<string, string>>;
  shared: boolean;
  replace: boolean;
  ephemeral: boolean;
  dryRun: boolean;
  deadline: number;
}

type NamedClientEntry = ClientConfigFile["servers"][number];
type CredentialScope = NonNullable<ImportResult["credential"]>;

/** Returns an invalid entry's error as its result, so that one entry does not fail the whole import. */
export async function importServer(context: ImportContext, entry: NamedClientEntry): Promise<ImportResult> {
  if (isEntryDisabled(entry.fields))
    return { outcome: "skipped", reason: "The entry is disabled in the file." };

  const missingVariables = new Set<string>();
  try {
    const connection = parseConnection(entry.fields, ({ name, optional }) => {
      const value = Object.hasOwn(context.values, name) ? context.values[name] : undefined;
      if (value === undefined && !optional) missingVariables.add(name);
      return value;
    });
    if (missingVariables.size === 0) {
      const result = await registerServer(context, entry, connection);
      const ignored = [...listIgnoredFields(entry.fields, connection), ...(result.ignored ?? [])];
      return { ...result, ignored: ignored.length > 0 ? ignored : undefined };
    }
  } catch (error) {
    if (!(error instanceof RequestError)) throw error;
    if (missingVariables.size === 0) return toRejectedResult(error);
  }

  const names = [...missingVariables];
  const remedy = `Set ${names.length === 1 ? "it" : "them"} with ${names.map((name) => `--set ${name}=…`).join(" ")}`;
  return { outcome: "refused", reason: `There is no value for ${names.join(", ")}.`, remedy, missing: names };
}

async function registerServer(
  context: ImportContext,
  entry: NamedClientEntry,
  connection: ImportedConnection,
): Promise<ImportResult> {
  const { gateway, workspace, owner, hasHostAccess, replace, deadline } = context;
  const { name } = entry;
  if ("url" in connection && `${connection.url}/`.startsWith(`${gateway.platform.publicUrl}/`)) {
    return { outcome: "skipped", reason: "The URL is this gateway's own." };
  }

  const account = context.shared ? undefined : extractUserToken(connection);
  const credential = getCredentialScope(connection, context.shared, account !== undefined);
  const existingServer = await findServer(gateway.table, workspace, name);
  const stored = existingServer && (await loadDefinitionParts(gateway, workspace, existingServer));
  const definition = buildDefinition({
    entry,
    connection,
    stored,
    userAuth: account?.auth,
    owner: credential === "private" ? owner : null,
    replace,
    isHosted: gateway.commandHost !== undefined,
  });
  if (context.ephemeral && definition.command !== undefined) definition.ephemeral = true;
  const principal =
    credential === "account" || credential === "private" ? await loadOwner(context) : undefined;
  const ownerIncarnation = credential === "private" ? principal?.incarnation : undefined;

  const changedFields = new Set(stored && listChangedFields(stored, definition));
  if (existingServer && existingServer.ownerIncarnation !== ownerIncarnation) changedFields.add("owner");
  const storedToken =
    account &&
    existingServer &&
    (await loadStoredToken(gateway, { workspace, server: existingServer, principal: owner }));
  const changes = [
    ...changedFields,
    ...(storedToken && storedToken !== account?.token ? [TOKEN_CHANGE] : []),
  ];
  if (existingServer && changes.length > 0 && !replace)
    return { outcome: "refused", changes, ...describeConflict(existingServer, changes) };

  const serverDraft =
    existingServer && changedFields.size === 0
      ? undefined
      : await createServerDraft(gateway, workspace, name, definition, hasHostAccess);
  const result: ImportResult =
    changes.length > 0
      ? { outcome: "replaced", credential, changes }
      : { outcome: existingServer ? "unchanged" : "added", credential };
  if (context.dryRun) return result;

  const savedWorkspace = serverDraft
    ? await saveImportedServer(
        context,
        { ...serverDraft, server: { ...serverDraft.server, ownerIncarnation } },
        existingServer,
      )
    : workspace;
  const server = await loadServer(gateway.table, savedWorkspace, name);

  if (account && principal && (serverDraft || storedToken !== account.token)) {
    try {
      await connectWithToken(
        gateway,
        { workspace: savedWorkspace, principal, keyId: "" },
        server,
        account.token,
        deadline,
      );
    } catch (error) {
      // Without a draft nothing was saved, so the entry counts as rejected.
      if (!(error instanceof RequestError) || serverDraft === undefined) throw error;
      const status = error.cause instanceof UpstreamUnauthorizedError ? "unauthorized" : "unreachable";
      return {
        ...result,
        status,
        reason: error.message,
        remedy: "Check its URL and token, and import it again.",
      };
    }
  } else if ((serverDraft === undefined || serverDraft.changesOnlySettings) && server.status !== "ready") {
    await syncServer(gateway, savedWorkspace, name, deadline);
  }
  return { ...result, ...(await loadServerStatus(context, entry)) };
}

async function loadServerStatus(
  { gateway, workspace: { id }, hasHostAccess }: ImportContext,
  entry: NamedClientEntry,
): Promise<Omit<ImportResult, "outcome">> {
  const { name } = entry;
  const workspace = await loadWorkspace(gateway.table, id);
  const server = await loadServer(gateway.table, workspace, name);
  const history = (await loadSyncHistories(gateway.table, id, [server])).get(name);
  const problems = listProblems(server, history, hasHostAccess);
  return {
    ...describeServerStatus({ ...server, problems }, gateway.credentials.getConnectUrl(id, name)),
    ignored: await listUnmatchedDisabledTools(gateway, workspace, server, entry),
  };
}

async function saveImportedServer(
  context: ImportContext,
  serverDraft: ServerDraft,
  existingServer: Server | undefined,
): Promise<Workspace> {
  const { gateway, workspace } = context;
  const { name } = serverDraft.server;

  return saveServers(
    gateway,
    workspace.id,
    [await loadCatalogOrDetectOAuth(context, serverDraft)],
    async (current) => {
      if ((await findServer(gateway.table, current, name))?.generation !== existingServer?.generation) {
        throw new RequestError("conflict", `Server "${name}" was changed concurrently.`);
      }
      return undefined;
    },
  );
}

function getCredentialScope(
  connection: ImportedConnection,
  shared: boolean,
  isAccount: boolean,
): CredentialScope {
  if (!mayContainCredential(connection)) return "none";
  if (shared) return "shared";
  return isAccount ? "account" : "private";
}

async function loadOwner({ gateway, workspace, owner }: ImportContext): Promise<Principal> {
  const principal = await principals.get(gateway.table, getPrincipalKey(workspace.id, owner));
  if (principal !== undefined) return principal;
  throw new RequestError(
    "not_found",
    `The server would be private to principal "${owner}", who does not exist.`,
  );
}

function toRejectedResult({ kind, message }: RequestError): ImportResult {
  const remedies: Partial<Record<RequestError["kind"], string>> = {
    forbidden: "Ask the operator to import it, or host it at a public URL.",
    not_found: "Name the file's owner with --for, or pass --shared.",
    conflict: "Import it again.",
    invalid: message.startsWith("ephemeral:") ? "Import it again with --ephemeral." : undefined,
  };
  return {
    outcome: "refused",
    reason: message,
    remedy: remedies[kind] ?? "Fix the entry, and import the file again.",
  };
}
