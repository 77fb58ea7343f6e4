import type { Gateway } from "#core/gateway.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { sendWebhookEvent } from "#core/workspaces/webhook.ts";
import { RequestError } from "#util/errors.ts";
import { createRandomId } from "#util/ids.ts";
import { fetchServerCatalogs } from "./account-sync.ts";
import { changeWorkspace } from "./change-workspace.ts";
import { loadDocument } from "./definitions.ts";
import type { CatalogFetchResult } from "./fetch-catalog.ts";
import { deleteReplacedInstallations } from "./hosted-commands.ts";
import { applyPendingChanges } from "./pending-changes.ts";
import { applyFetchResult, reviseIfChanged } from "./server-updates.ts";
import { findServer, loadServer } from "./servers.ts";
import { isFailing, recordSyncAttempt } from "./sync-history.ts";

/** Fetches a server's catalog and saves any changes. Returns the updated workspace. With `principal`, fetches only their account on a per-user server. */
export async function syncServer(
  gateway: Gateway,
  workspace: Workspace,
  name: string,
  deadline: number,
  principal?: string,
): Promise<Workspace> {
  assertWorkspaceActive(workspace);
  const server = await loadServer(gateway.table, workspace, name);
  const document = await loadDocument(gateway, workspace, server);
  let fetchResult = await fetchServerCatalogs(gateway, workspace, server, { document, deadline, principal });
  // One account's failure is not the server's.
  if (principal !== undefined && fetchResult.fetched === undefined && server.status === "ready")
    return workspace;

  const saveResult = (result: CatalogFetchResult): Promise<Workspace> =>
    updateServer(gateway, workspace.id, name, (currentServer, currentWorkspace) =>
      // A different revision means a concurrent sync or update, so `result` may be stale. Accounts are merged in any order.
      currentServer.revision === server.revision ||
      (result.fetched?.accounts && currentServer.generation === server.generation)
        ? applyFetchResult(gateway.table, currentWorkspace, currentServer, result)
        : currentServer,
    );

  const updatedWorkspace = await saveResult(fetchResult).catch((error: unknown) => {
    if (!(error instanceof RequestError) || error.kind !== "invalid") throw error;
    fetchResult = {
      status: "unreachable",
      problems: [`The server's new catalog was rejected. ${error.message}`],
    };
    return saveResult(fetchResult);
  });
  const { status } = fetchResult;
  if (isFailing(status))
    gateway.telemetry.log("warn", "A server could not be synced.", {
      workspace: workspace.id,
      server: name,
      status,
    });
  await recordSyncAttempt(gateway.table, workspace.id, server, fetchResult);
  return updatedWorkspace;
}

/** Installs the version that the command line resolves to now. Its changed tools are reviewed as in any sync. */
export async function upgradeServer(
  gateway: Gateway,
  workspace: Workspace,
  name: string,
  deadline: number,
): Promise<Workspace> {
  assertWorkspaceActive(workspace);
  const upgradingWorkspace = await updateServer(gateway, workspace.id, name, (server) => {
    const { installation } = server;
    if (installation?.package === undefined)
      throw new RequestError("conflict", `Server "${name}" has no installed package to upgrade.`);
    return {
      ...server,
      installation: { ...installation, upgradeId: installation.upgradeId ?? createRandomId() },
    };
  });
  return syncServerOrEnqueue(gateway, upgradingWorkspace, name, deadline);
}

/** Like `syncServer`, but a `sync` job takes over an installation that outlasts `deadline`. */
export async function syncServerOrEnqueue(
  gateway: Gateway,
  workspace: Workspace,
  name: string,
  deadline: number,
): Promise<Workspace> {
  const updatedWorkspace = await syncServer(gateway, workspace, name, deadline);
  if ((await findServer(gateway.table, updatedWorkspace, name))?.status === "installing")
    await gateway.jobs.send([{ type: "sync", workspace: workspace.id, server: name }]);
  return updatedWorkspace;
}

/** Approves the pending changes only if `digest` matches them. */
export function approveChanges(
  gateway: Gateway,
  workspace: string,
  name: string,
  digest: string,
): Promise<Workspace> {
  return updateServer(gateway, workspace, name, async (server, currentWorkspace) => {
    if (server.pending === undefined)
      throw new RequestError("conflict", `Server "${name}" has no pending changes.`);
    if (server.pending.digest !== digest) {
      throw new RequestError(
        "conflict",
        `The digest is outdated: server "${name}" has changed again. Review its pending changes again.`,
      );
    }

    return applyPendingChanges(gateway.table, currentWorkspace, server, server.pending.offer);
  });
}

/** Reindexes the servers in `names`, and sends webhooks for new pending changes and failures. */
export async function publishServerChanges(
  gateway: Gateway,
  before: Workspace,
  after: Workspace,
  names: readonly string[],
): Promise<void> {
  if (before.revision === after.revision) return;

  // On failure, search falls back to the embedded index until maintenance repairs the stored one.
  await gateway.search.index(after, names).catch((error: unknown) => {
    reportUnexpectedError(gateway.telemetry, "The search index was not updated.", error, {
      workspace: after.id,
    });
  });

  await Promise.all(
    names.map(async (server) => {
      const [previousServer, currentServer] = await Promise.all(
        [before, after].map((workspace) => findServer(gateway.table, workspace, server)),
      );
      await deleteReplacedInstallations(gateway, after.id, previousServer, currentServer);
      if (
        currentServer?.pending !== undefined &&
        currentServer.pending.digest !== previousServer?.pending?.digest
      ) {
        const { offer: _, ...pendingChanges } = currentServer.pending;
        await sendWebhookEvent(gateway, after, { type: "server.changes_pending", server, pendingChanges });
      }
      if (
        currentServer !== undefined &&
        isFailing(currentServer.status) &&
        currentServer.status !== previousServer?.status
      ) {
        await sendWebhookEvent(gateway, after, {
          type: "server.failing",
          server,
          status: currentServer.status,
          problems: currentServer.problems,
        });
      }
    }),
  );
}

export function assertWorkspaceActive(workspace: Workspace): void {
  if (workspace.status !== "active")
    throw new RequestError(
      "forbidden",
      `Workspace "${workspace.id}" is suspended, so its servers cannot be synced.`,
    );
}

async function updateServer(
  gateway: Gateway,
  workspaceId: string,
  name: string,
  applyUpdate: (server: Server, workspace: Workspace) => Server | Promise<Server>,
): Promise<Workspace> {
  let before: Workspace | undefined;
  const after = await changeWorkspace(gateway.table, workspaceId, async (workspace) => {
    before = workspace;
    const server = await loadServer(gateway.table, workspace, name);
    const updatedServer = reviseIfChanged(server, await applyUpdate(server, workspace));
    return updatedServer && { servers: new Map([[name, updatedServer]]) };
  });

  await publishServerChanges(gateway, before ?? after, after, [name]);
  return after;
}
