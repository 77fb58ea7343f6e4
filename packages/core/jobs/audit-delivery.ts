import { createArchiveBatch, createRequestBatches, getArchiveKey } from "#audit/delivery/batches.ts";
import {
  computeSinkLag,
  readSinkCursor,
  type SinkCursor,
  type SinkIdentity,
  type SinkLag,
} from "#audit/delivery/cursors.ts";
import { type DeliveryTarget, deliverSeals } from "#audit/delivery/deliver-seals.ts";
import { openAuditLog } from "#audit/index/log-reader.ts";
import { getLatestSeal } from "#audit/integrity/seals.ts";
import { expireRecords, findNextSealExpiry } from "#audit/retention/expire-records.ts";
import type { Gateway } from "#core/gateway.ts";
import type { AuditSink } from "#core/model/audit-sink.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { AuditArchive } from "#core/ports/audit-archive.ts";
import { decryptAuditSink } from "#core/workspaces/audit-sinks.ts";
import { getEffectiveRetentionDays, getPreviousRetention } from "#core/workspaces/retention.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { SECOND } from "#util/size-limits.ts";

/** Not a valid sink id, so it cannot collide with one. */
export const ARCHIVE_SINK_ID = "(archive)";

const REQUEST_TIMEOUT_MS = 10 * SECOND;

/** The timeout of a request that starts at the deadline. It is within the margin that maintenance reserves. */
const MIN_REQUEST_TIMEOUT_MS = 3 * SECOND;

export interface SinkStatus extends Pick<SinkCursor, "lastDeliveredAt" | "lastError" | "lastErrorAt"> {
  id: string;
  deliveredSeal: number;
  lag: SinkLag;
}

/** Delivers new seals to every sink concurrently. Returns false if `deadline` passed first. */
export async function deliverAuditRecords(
  gateway: Gateway,
  workspace: Workspace,
  deadline: number,
): Promise<boolean> {
  const targets = await Promise.all(
    (workspace.rules.auditSinks ?? []).map((sink) => createHttpTarget(gateway, workspace, sink, deadline)),
  );
  if (gateway.auditArchive) targets.push(createArchiveTarget(gateway, workspace, gateway.auditArchive));

  const deliveries = targets.map(async (target) => {
    const result = await deliverSeals(gateway.table, workspace.id, target, deadline);
    if (result === "failed")
      gateway.telemetry.log("warn", "Audit records could not be delivered.", {
        workspace: workspace.id,
        sink: target.id,
      });
    return result;
  });
  // A store error for one sink must not leave the others running in a frozen Lambda.
  await Promise.allSettled(deliveries);
  gateway.telemetry.recordSinkLag?.(workspace.id, await getSinkStatuses(gateway, workspace));
  return !(await Promise.all(deliveries)).includes("timeout");
}

/** Deletes the expired records that every sink has acknowledged. Returns false if `deadline` passed first. */
export async function enforceRetention(
  gateway: Gateway,
  { id, rules }: Workspace,
  deadline: number,
): Promise<boolean> {
  // Records that expired before the period was removed may not all be deleted yet.
  if (rules.retentionDays === undefined)
    return expireRecords(gateway, id, { days: Number.POSITIVE_INFINITY, deliveredSeal: 0 }, deadline);

  // The period may have been extended, or a sink added, since maintenance started.
  const workspace = await loadWorkspace(gateway.table, id);
  const policy = {
    days: getEffectiveRetentionDays(workspace.rules),
    deliveredSeal: await getDeliveredSeal(gateway, workspace),
  };
  return expireRecords(gateway, id, policy, deadline);
}

/** Makes no request if there is no sink. */
export async function hasUndeliveredSeals(gateway: Gateway, workspace: Workspace): Promise<boolean> {
  if (listSinks(gateway, workspace).length === 0) return false;
  const latestSeal = await getLatestSeal(gateway.table, workspace.id);
  return (await getDeliveredSeal(gateway, workspace)) < (latestSeal?.header.number ?? 0);
}

/** Returns when the oldest retained seal expires, or when a shorter period takes effect if that is earlier. */
export async function findNextRetentionTime(
  { table }: Gateway,
  { id, rules }: Workspace,
): Promise<number | undefined> {
  if (rules.retentionDays === undefined) return undefined;

  const previousRetention = getPreviousRetention(rules);
  const expiresAt = await findNextSealExpiry(table, id, getEffectiveRetentionDays(rules));
  return Math.min(expiresAt, previousRetention ? Date.parse(previousRetention.until) : expiresAt);
}

/** Returns the lag and last error of each sink, including the archive. Makes no request if there is none. */
export async function getSinkStatuses(gateway: Gateway, workspace: Workspace): Promise<SinkStatus[]> {
  const sinks = listSinks(gateway, workspace);
  if (sinks.length === 0) return [];

  const auditLog = await openAuditLog(gateway.table, workspace.id);
  return Promise.all(
    sinks.map(async (sink) => {
      const { cursor } = await readSinkCursor(gateway.table, workspace.id, sink);
      const { seal, lastDeliveredAt, lastError, lastErrorAt } = cursor;
      const lag = await computeSinkLag(auditLog, cursor);
      return { id: sink.id, deliveredSeal: seal, lag, lastDeliveredAt, lastError, lastErrorAt };
    }),
  );
}

/** Returns the highest seal number that every sink has acknowledged, which is `Infinity` without sinks. */
async function getDeliveredSeal(gateway: Gateway, workspace: Workspace): Promise<number> {
  const cursors = await Promise.all(
    listSinks(gateway, workspace).map((sink) => readSinkCursor(gateway.table, workspace.id, sink)),
  );
  return Math.min(...cursors.map(({ cursor }) => cursor.seal));
}

function listSinks({ auditArchive }: Gateway, { rules }: Workspace): SinkIdentity[] {
  return [...(rules.auditSinks ?? []), ...(auditArchive ? [getArchiveIdentity(auditArchive)] : [])];
}

function getArchiveIdentity({ name }: AuditArchive): SinkIdentity {
  return { id: ARCHIVE_SINK_ID, generation: name };
}

async function createHttpTarget(
  gateway: Gateway,
  workspace: Workspace,
  sink: AuditSink,
  deadline: number,
): Promise<DeliveryTarget> {
  const {
    url,
    headers: sinkHeaders,
    format,
    privateHosts,
  } = await decryptAuditSink(gateway, workspace, sink);
  const headers = new Headers(sinkHeaders);
  if (!headers.has("content-type")) headers.set("content-type", "application/x-ndjson");

  return {
    id: sink.id,
    generation: sink.generation,
    createBatches: (seal, firstRow) =>
      createRequestBatches(gateway.table, workspace.id, seal, firstRow, format),

    async sendBatch(body) {
      const timeoutMs = Math.min(REQUEST_TIMEOUT_MS, Math.max(MIN_REQUEST_TIMEOUT_MS, deadline - Date.now()));
      const fetch = gateway.network.createFetch([...workspace.privateHosts, ...privateHosts], { timeoutMs });
      // Following a redirect can turn the POST into a GET, whose 200 would acknowledge undelivered records.
      const response = await fetch(url, { method: "POST", headers, body, redirect: "manual" });
      await response.body?.cancel();
      if (!response.ok) throw new Error(`The receiver responded with status ${response.status}.`);
    },
  };
}

function createArchiveTarget(gateway: Gateway, workspace: Workspace, archive: AuditArchive): DeliveryTarget {
  return {
    ...getArchiveIdentity(archive),
    async *createBatches(seal) {
      yield createArchiveBatch(gateway, workspace.id, seal);
    },
    sendBatch: (text, seal) => archive.putObject(getArchiveKey(seal), text),
  };
}
