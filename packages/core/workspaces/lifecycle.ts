import type { Gateway } from "#core/gateway.ts";
import type { Workspace, WorkspaceManifest, WorkspaceRules } from "#core/model/workspace.ts";
import { DEPLOYMENT_SCOPE, defineItemKind } from "#storage/items.ts";
import { type ItemKey, TABLE_NAMES, type Table } from "#storage/table.ts";
import { createFieldError, RequestError } from "#util/errors.ts";
import { MINUTE } from "#util/size-limits.ts";
import { DEFAULT_SETTINGS } from "./settings.ts";
import { getManifestKey, ruleSnapshots, workspaceManifests } from "./workspace.ts";

/** Longer than any request or job that started before the erasure can keep writing. */
const WRITER_DRAIN_MS = 20 * MINUTE;

/**
 * An entry in the deployment's list of workspaces. An erased workspace keeps its entry, so that its id is
 * never reused.
 */
export interface WorkspaceRegistryEntry {
  id: string;
  state: "live" | "erasing" | "erased";
  /** The checkpoint. `orderedAt` is when erasure was requested, and `table` is an index into `TABLE_NAMES`. */
  erasure?: { orderedAt: number; notBefore?: number; passStartedAt?: number; table: number; cursor?: string };
}

export const workspaceRegistry = defineItemKind<WorkspaceRegistryEntry>("config", "workspace");

const INITIAL_RULES: WorkspaceRules = {
  ...DEFAULT_SETTINGS,
  policies: [{ id: "everyone", effect: "allow", who: ["*"], tools: ["*"] }],
  limits: [{ id: "default", per: "principal", calls: 600, windowSeconds: 60 }],
};

/** Returns the manifest for a new workspace. The workspace exists only after `saveInitialManifest`. */
export async function prepareWorkspaceManifest(
  { table, keyring }: Gateway,
  id: string,
): Promise<WorkspaceManifest> {
  const entry = await workspaceRegistry.update(
    table,
    getRegistryKey(id),
    (storedEntry): WorkspaceRegistryEntry => storedEntry ?? { id, state: "live" },
  );
  if (entry.state !== "live")
    throw createFieldError(
      "conflict",
      "id",
      `Workspace "${id}" was erased, and its id cannot be used again.`,
    );

  if ((await workspaceManifests.get(table, getManifestKey(id))) !== undefined)
    throw createWorkspaceExistsError(id);

  return {
    id,
    createdAt: new Date().toISOString(),
    status: "active",
    privateHosts: [],
    dataKey: await keyring.createDataKey(id),
    rulesSnapshot: await ruleSnapshots.write(table, id, INITIAL_RULES),
    buckets: {},
    serverCount: 0,
    toolCount: 0,
  };
}

/** Throws a `conflict` `RequestError` if a concurrent request created the workspace first. */
export async function saveInitialManifest(table: Table, manifest: WorkspaceManifest): Promise<void> {
  if (!(await table.put(workspaceManifests.createItem(getManifestKey(manifest.id), manifest), "absent")))
    throw createWorkspaceExistsError(manifest.id);
}

/**
 * Deletes the manifest, so that the workspace is not found and its secrets cannot be decrypted. A job deletes
 * its other items.
 */
export async function startErasure(
  { table, jobs, markActive }: Gateway,
  workspace: Workspace,
): Promise<void> {
  const { id } = workspace;
  if (workspace.status !== "suspended")
    throw new RequestError("conflict", `Suspend workspace "${id}" before you erase it.`);

  // First, so that maintenance continues the erasure even if its job is never enqueued.
  await markActive(id);
  await table.put(
    workspaceRegistry.createItem(getRegistryKey(id), {
      id,
      state: "erasing",
      erasure: { orderedAt: Date.now(), table: 0 },
    }),
  );
  await table.delete(getManifestKey(id));
  await jobs.send([{ type: "erase", workspace: id }]);
}

/**
 * Deletes items until `deadline`, then saves a checkpoint. The erasure completes with a pass that started
 * after all writers had stopped.
 */
export async function continueErasure(
  { commandHost, table, search }: Gateway,
  id: string,
  deadline: number,
): Promise<void> {
  const entry = await workspaceRegistry.get(table, getRegistryKey(id));
  if (entry?.erasure === undefined || Date.now() < (entry.erasure.notBefore ?? 0)) return;

  const progress = { ...entry.erasure, passStartedAt: entry.erasure.passStartedAt ?? Date.now() };
  for (
    let tableName = TABLE_NAMES[progress.table];
    tableName !== undefined;
    tableName = TABLE_NAMES[progress.table]
  ) {
    if (Date.now() > deadline) {
      await table.put(workspaceRegistry.createItem(getRegistryKey(id), { ...entry, erasure: progress }));
      return;
    }
    progress.cursor = await table.erase(tableName, `${id}#`, progress.cursor);
    if (progress.cursor === undefined) progress.table += 1;
  }
  await search.erase(id);
  await commandHost?.deleteInstallations([id]);

  const { orderedAt, passStartedAt } = progress;
  const updatedEntry: WorkspaceRegistryEntry =
    passStartedAt >= orderedAt + WRITER_DRAIN_MS
      ? { id, state: "erased" }
      : { ...entry, erasure: { orderedAt, notBefore: orderedAt + WRITER_DRAIN_MS, table: 0 } };
  await table.put(workspaceRegistry.createItem(getRegistryKey(id), updatedEntry));
}

function createWorkspaceExistsError(id: string): RequestError {
  return createFieldError("conflict", "id", `Workspace "${id}" already exists.`);
}

export function getRegistryKey(id: string): ItemKey {
  return workspaceRegistry.getKey(DEPLOYMENT_SCOPE, id);
}
