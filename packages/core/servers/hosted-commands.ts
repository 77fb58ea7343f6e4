import type { Gateway } from "#core/gateway.ts";
import type { Installation, Server, ServerAccess } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { CommandHost } from "#core/ports/command-host.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import type { UpstreamTarget } from "#core/ports/upstream.ts";
import { RequestError } from "#util/errors.ts";
import { sha256 } from "#util/ids.ts";
import { SECOND } from "#util/size-limits.ts";
import { maskServerCredentials } from "./credential-masking.ts";
import type { DefinitionParts } from "./definitions.ts";
import type { CatalogFetchResult } from "./fetch-catalog.ts";
import { describeMissingProgram, parseLauncherCommand } from "./launchers.ts";

/** Time reserved after an installation, to start the command and fetch its catalog. */
const FETCH_MARGIN_MS = 12 * SECOND;

export function isHostedCommand({ commandHost }: Gateway, server: Server): boolean {
  return commandHost !== undefined && server.kind === "command";
}

/** `allowCommands` has no effect without isolation, as when `toolgate serve` opens an AWS deployment's tables. */
export function assertMaySetCommands(
  { commandHost }: Gateway,
  workspace: Workspace,
  hasHostAccess: boolean,
): void {
  if (hasHostAccess || (commandHost !== undefined && workspace.allowCommands)) return;
  throw new RequestError(
    "forbidden",
    commandHost === undefined
      ? "Only the operator may set a command, its arguments, environment or working directory, since it runs on the gateway's machine."
      : "Only the operator may set or upgrade a command, unless they set allowCommands on the workspace.",
  );
}

/** A change to the server's own arguments or to its credentials keeps the installed version. */
export function findReusableInstallation(
  server: Server | undefined,
  access: ServerAccess,
): Installation | undefined {
  const installation = server?.installation;
  return installation && installation.sourceHash === parseLauncherCommand(access)?.sourceHash
    ? installation
    : undefined;
}

export function validateHostedCommand(host: CommandHost, { access, settings }: DefinitionParts): void {
  const launcher = parseLauncherCommand(access)?.source.launcher;
  if (launcher !== "npx" && !host.hasLayers)
    throw new RequestError("invalid", `command: ${describeMissingProgram(access.command ?? "")}`);

  if (access.cwd !== undefined)
    throw new RequestError(
      "invalid",
      "cwd: must not be set, because a hosted command runs in an empty temporary directory.",
    );
  if (settings.ephemeral !== true) {
    throw new RequestError(
      "invalid",
      "ephemeral: a hosted command can lose its files and memory between any two calls, and concurrent calls do not share them. If the server keeps no data of its own, set ephemeral: true (--ephemeral in the CLI).",
    );
  }
}

/**
 * Installs the command's package, if it is new or an upgrade was requested, and then calls `fetchCatalog` with
 * the server as it would be saved. A failed upgrade keeps the installed version.
 */
export async function installAndFetchCatalog(
  host: CommandHost,
  { workspace, server, access }: UpstreamTarget,
  deadline: number,
  fetchCatalog: (server: Server) => Promise<CatalogFetchResult>,
): Promise<CatalogFetchResult> {
  const launcherCommand = parseLauncherCommand(access);
  if (launcherCommand === undefined) return fetchCatalog(server);

  const { source, sourceHash } = launcherCommand;
  const current: Installation = server.installation ?? {
    id: sha256(`${server.generation} ${sourceHash}`),
    sourceHash,
  };
  if (current.package !== undefined && current.upgradeId === undefined) return fetchCatalog(server);

  const id = current.upgradeId ?? current.id;
  const result = await host.install([workspace, server.name, id], source, deadline - FETCH_MARGIN_MS);
  if (result.state === "installing") return { status: "installing", problems: [], installation: current };

  const withoutUpgrade = { ...current, upgradeId: undefined };
  if (result.state === "failed") {
    const problem = `The package could not be installed. ${maskServerCredentials(access, result.reason)}`;
    return { status: "unreachable", problems: [problem], installation: withoutUpgrade };
  }

  const installation = { id, sourceHash, package: result.package };
  const fetchResult = await fetchCatalog({ ...server, installation });
  if (current.package === undefined || fetchResult.status !== "unreachable")
    return { ...fetchResult, installation };

  const problem = `Version ${result.package.version} failed to start, so ${current.package.version} stays in use.`;
  return { ...fetchResult, problems: [problem, ...fetchResult.problems], installation: withoutUpgrade };
}

/** Deletes the archives that `previousServer` used and `currentServer` does not. A failure is only reported. */
export async function deleteReplacedInstallations(
  { commandHost, telemetry }: Gateway,
  workspace: string,
  previousServer: Server | undefined,
  currentServer: Server | undefined,
): Promise<void> {
  if (commandHost === undefined || previousServer === undefined) return;

  const listIds = (server: Server | undefined): Set<string> =>
    new Set([server?.installation?.id, server?.installation?.upgradeId].filter((id) => id !== undefined));
  try {
    for (const id of listIds(previousServer).difference(listIds(currentServer)))
      await commandHost.deleteInstallations([workspace, previousServer.name, id]);
  } catch (error) {
    reportUnexpectedError(telemetry, "An unused package archive was not deleted.", error, { workspace });
  }
}
