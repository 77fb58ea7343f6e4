import { runSealing } from "#audit/integrity/sealing.ts";
import { hasPendingRedactions } from "#audit/redaction/pending-redactions.ts";
import { cleanUpApprovals } from "#core/approvals/approvals.ts";
import { ToolCallError } from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import type { TargetResolver } from "#core/ports/upstream.ts";
import { deleteExpiredResults, findNextResultExpiry } from "#core/results/store.ts";
import { migrateServerOwners } from "#core/servers/owner-migration.ts";
import { findServer } from "#core/servers/servers.ts";
import { deleteUnusedSnapshots } from "#core/servers/snapshot-gc.ts";
import { decryptTarget } from "#core/servers/targets.ts";
import { findWorkspace, loadWorkspace } from "#core/workspaces/workspace.ts";
import {
  deliverAuditRecords,
  enforceRetention,
  findNextRetentionTime,
  hasUndeliveredSeals,
} from "./audit-delivery.ts";
import { redactAuditRecords } from "./audit-redaction.ts";
import { DUE_NOW } from "./due-index.ts";

/** Time reserved before the deadline for the last seal and the remaining steps. */
const SEALING_MARGIN_MS = 5000;

interface MaintenanceResult {
  /** False if the deadline passed before all records were sealed, redacted, delivered and expired. */
  complete: boolean;
  /** When a step next has work, unless the workspace is used before. `Infinity` if none ever has. */
  dueAt: number;
}

/** Returns when the step next has work, or `undefined` if only activity in the workspace can give it any. */
type MaintenanceStep = () => Promise<number | undefined>;

/** Runs every maintenance step of a workspace, even if one fails, then throws the first error. */
export async function runMaintenance(
  gateway: Gateway,
  workspace: Workspace,
  deadline: number,
): Promise<MaintenanceResult> {
  const auditDeadline = deadline - SEALING_MARGIN_MS;
  const finished = { sealing: false, redaction: false, delivery: false, retention: false };
  const { table, search, upstreams } = gateway;
  const steps: MaintenanceStep[] = [
    async () => {
      const result = await runSealing(gateway, workspace, auditDeadline);
      finished.sealing = result !== "timeout";
      return result === "idle" ? undefined : DUE_NOW;
    },
    async () => {
      if (!(await hasPendingRedactions(table, workspace.id))) {
        finished.redaction = true;
        return undefined;
      }
      finished.redaction = await redactAuditRecords(gateway, workspace, auditDeadline);
      return DUE_NOW;
    },
    async () => void (await migrateServerOwners(table, workspace)),
    // Learning waits for redactions, so that it cannot learn again what they have removed.
    async () => (finished.redaction && (await search.learn(workspace)) ? undefined : DUE_NOW),
    async () => void (await search.index(await loadWorkspace(table, workspace.id))),
    () => cleanUpApprovals(gateway, workspace),
    async () => {
      await deleteExpiredResults(table, workspace.id, deadline);
      return findNextResultExpiry(table, workspace.id);
    },
    ...Object.values(upstreams).map(
      (client) => async () => client?.closeIdle?.(workspace.id, createTargetResolver(gateway, workspace)),
    ),
    () => deleteUnusedSnapshots(table, workspace.id, deadline),
    // Last, because a backlog or a slow receiver can use all the remaining time.
    async () => {
      finished.delivery = await deliverAuditRecords(gateway, workspace, auditDeadline);
      return (await hasUndeliveredSeals(gateway, workspace)) ? DUE_NOW : undefined;
    },
    async () => {
      finished.retention = await enforceRetention(gateway, workspace, auditDeadline);
      return finished.retention ? findNextRetentionTime(gateway, workspace) : DUE_NOW;
    },
  ];

  const errors: unknown[] = [];
  let dueAt = Number.POSITIVE_INFINITY;
  for (const step of steps) {
    try {
      dueAt = Math.min(dueAt, (await step()) ?? dueAt);
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
  return { complete: Object.values(finished).every(Boolean), dueAt };
}

/** Closes this instance's streams and child processes whose server or credential was removed or changed. */
export async function closeOrphanedChannels(gateway: Gateway): Promise<void> {
  for (const client of Object.values(gateway.upstreams)) {
    for (const id of client?.listOpenWorkspaces?.() ?? []) {
      try {
        const workspace = await findWorkspace(gateway.table, id);
        await client?.closeIdle?.(
          id,
          workspace ? createTargetResolver(gateway, workspace) : async () => undefined,
        );
      } catch (error) {
        reportUnexpectedError(gateway.telemetry, "Upstream channels could not be closed.", error, {
          workspace: id,
        });
      }
    }
  }
}

function createTargetResolver(gateway: Gateway, workspace: Workspace): TargetResolver {
  return async (name, principal) => {
    const server = await findServer(gateway.table, workspace, name);
    if (server === undefined) return undefined;

    const target = await decryptTarget(gateway.keyring, workspace, server);
    try {
      return {
        target,
        credential: await gateway.credentials.getCallCredential(workspace, target, principal),
      };
    } catch (error) {
      if (error instanceof ToolCallError) return undefined;
      throw error;
    }
  };
}
