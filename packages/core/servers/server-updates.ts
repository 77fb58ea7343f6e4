import type { CachedTable } from "#core/caches.ts";
import type { UpstreamCatalog } from "#core/model/catalog.ts";
import { getAppUri, getExtensionSettings, SKILLS_EXTENSION } from "#core/model/extensions.ts";
import type { PendingChanges, Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { SnapshotId } from "#storage/snapshots.ts";
import { createTimeId } from "#util/ids.ts";
import { stringifyJson, toCanonicalJson } from "#util/json.ts";
import { type AccountCatalog, mergeAccountCatalogs } from "./account-review.ts";
import { replaceEntries, selectApprovedVersions } from "./approved-definitions.ts";
import { catalogSnapshots, getEffectiveCatalog, loadUpstreamCatalog } from "./catalog.ts";
import type { CatalogFetchResult } from "./fetch-catalog.ts";
import { diffCatalogs, getCatalogDuringReview, summarizePendingChanges } from "./review.ts";
import { isPerUser } from "./servers.ts";

const MAX_PROBLEMS = 50;
const TOOL_SETTING_PROBLEM_PREFIX = "The settings under tools for ";

/** Returns `server` updated with a fetch result. After a failed fetch it keeps its last catalog. */
export async function applyFetchResult(
  table: CachedTable,
  workspace: Workspace,
  server: Server,
  { installation, status, problems, fetched }: CatalogFetchResult,
): Promise<Server> {
  const approvedCatalog = await loadUpstreamCatalog(table, workspace, server);
  const omittedProblemCount = problems.length - MAX_PROBLEMS;
  const updatedServer = {
    ...server,
    installation: installation ?? server.installation,
    status,
    problems:
      omittedProblemCount > 0
        ? [...problems.slice(0, MAX_PROBLEMS), `And ${omittedProblemCount} more.`]
        : problems,
  };
  if (fetched === undefined) return applyCatalogSummary(updatedServer, approvedCatalog);

  const pendingCatalog =
    server.pending && (await catalogSnapshots.read(table, workspace.id, server.pending.offer));
  const lastFetchedCatalog = pendingCatalog ?? approvedCatalog;
  const { servedCatalog, latestCatalog, pendingChanges } = await (fetched.accounts
    ? reviewAccountCatalogs(server, approvedCatalog, pendingCatalog, fetched.catalog, fetched.accounts)
    : reviewCatalog(server, approvedCatalog, {
        ...fetched.catalog,
        ...Object.fromEntries(fetched.failedLists.map((list) => [list, lastFetchedCatalog[list]])),
      }));

  /** An unchanged catalog reuses its snapshot, so that a sync that finds no change writes nothing. */
  const saveIfChanged = async (
    upstreamCatalog: UpstreamCatalog,
    storedCatalog: UpstreamCatalog,
    id: SnapshotId | undefined,
  ): Promise<SnapshotId> =>
    id !== undefined && stringifyJson(upstreamCatalog) === stringifyJson(storedCatalog)
      ? id
      : catalogSnapshots.write(table, workspace.id, upstreamCatalog);

  const catalog = await saveIfChanged(servedCatalog, approvedCatalog, server.catalog);
  const pending = pendingChanges && {
    ...pendingChanges,
    offer: await saveIfChanged(latestCatalog, lastFetchedCatalog, server.pending?.offer),
  };
  return applyCatalogSummary(
    {
      ...withToolSettingProblems(updatedServer, [servedCatalog, fetched.catalog]),
      catalog,
      pending,
      protocol: fetched.protocol,
    },
    servedCatalog,
  );
}

/** Returns `server` with one problem for each tool that has settings and is in none of `catalogs`. */
export function withToolSettingProblems(server: Server, catalogs: readonly UpstreamCatalog[]): Server {
  const toolNames = new Set(catalogs.flatMap(({ tools }) => tools.map(({ definition }) => definition.name)));
  const settingProblems = Object.keys(server.settings.tools ?? {})
    .filter((name) => !toolNames.has(name))
    .slice(0, MAX_PROBLEMS)
    .map(
      (name) =>
        `${TOOL_SETTING_PROBLEM_PREFIX}${JSON.stringify(name.slice(0, 200))} have no effect: the server has no tool with that name.`,
    );
  const otherProblems = server.problems.filter((problem) => !problem.startsWith(TOOL_SETTING_PROBLEM_PREFIX));
  return { ...server, problems: [...otherProblems, ...settingProblems] };
}

interface ReviewResult {
  servedCatalog: UpstreamCatalog;
  /** The catalog that an approval applies. */
  latestCatalog: UpstreamCatalog;
  pendingChanges?: PendingChanges;
}

async function reviewCatalog(
  server: Server,
  approved: UpstreamCatalog,
  listed: UpstreamCatalog,
): Promise<ReviewResult> {
  if (server.catalog === undefined || server.settings.changes === "accept")
    return { servedCatalog: listed, latestCatalog: listed };

  const approvedVersions = selectApprovedVersions(approved, listed);
  const latestCatalog = { ...listed, retained: approvedVersions.retained };
  const pendingChanges = summarizePendingChanges(
    await diffCatalogs(server.name, approvedVersions, latestCatalog),
  );
  const servedCatalog = pendingChanges
    ? getCatalogDuringReview(approvedVersions, latestCatalog)
    : latestCatalog;
  return { servedCatalog, latestCatalog, pendingChanges };
}

/** On a new server, only `firstCatalog`, which is that of the first of `accounts`, is accepted without review. */
async function reviewAccountCatalogs(
  server: Server,
  approved: UpstreamCatalog,
  pending: UpstreamCatalog | undefined,
  firstCatalog: UpstreamCatalog,
  accounts: readonly AccountCatalog[],
): Promise<ReviewResult> {
  const capabilities = { ...approved.capabilities, ...firstCatalog.capabilities };
  const { catalog: servedCatalog, unapproved } = mergeAccountCatalogs(
    server.catalog === undefined ? firstCatalog : { ...approved, capabilities },
    pending,
    accounts,
    server.settings.changes === "accept",
  );
  const latestCatalog = { ...replaceEntries(servedCatalog, []), unapproved };
  const pendingChanges = summarizePendingChanges(
    await diffCatalogs(server.name, servedCatalog, latestCatalog),
  );
  return { servedCatalog, latestCatalog, pendingChanges };
}

/** Returns `server` with the fields that are derived from its settings and `servedCatalog`. */
export function applyCatalogSummary(server: Server, servedCatalog: UpstreamCatalog): Server {
  const { tools, prompts, about, capabilities, resources, resourceTemplates } = getEffectiveCatalog(
    server,
    servedCatalog,
  );

  const toolSummaries: Server["tools"] = [...tools.values()].map(
    ({ name, readOnly, pinned, appOnly, category, definition }) => ({
      name,
      readOnly: readOnly || undefined,
      pinned: pinned || undefined,
      appOnly: appOnly || undefined,
      appUri: getAppUri(definition),
      category,
    }),
  );
  const appUris = new Set(toolSummaries.flatMap(({ appUri }) => appUri ?? []));
  const skills = getExtensionSettings(capabilities, SKILLS_EXTENSION);

  return {
    ...server,
    isSummaryOutdated: undefined,
    title: server.settings.title ?? about.title,
    description: server.settings.description ?? about.description,
    tools: toolSummaries,
    prompts: [...prompts.keys()],
    hasResources:
      resources.length + resourceTemplates.length + appUris.size > 0 ||
      skills !== undefined ||
      (isPerUser(server) && "resources" in capabilities),
    hasCompletions: "completions" in capabilities,
    appUris: appUris.size > 0 ? [...appUris] : undefined,
    skills: skills && { directoryRead: skills.directoryRead === true },
  };
}

/** Returns `servers`, with each outdated summary derived from its catalog again. */
export function refreshOutdatedSummaries(
  table: CachedTable,
  workspace: Workspace,
  servers: readonly Server[],
): Promise<Server[]> {
  return Promise.all(
    servers.map(async (server) =>
      server.isSummaryOutdated
        ? applyCatalogSummary(server, await loadUpstreamCatalog(table, workspace, server))
        : server,
    ),
  );
}

/** Returns `updatedServer` with a new revision, or `undefined` if it equals `storedServer`. */
export function reviseIfChanged(storedServer: Server | undefined, updatedServer: Server): Server | undefined {
  const isUnchanged =
    storedServer !== undefined &&
    toCanonicalJson(storedServer) === toCanonicalJson({ ...updatedServer, revision: storedServer.revision });
  return isUnchanged ? undefined : { ...updatedServer, revision: createTimeId() };
}
