import {
  CommandStartError,
  ToolCallError,
  UpstreamTransportError,
  UpstreamUnauthorizedError,
} from "#core/errors.ts";
import type { Gateway } from "#core/gateway.ts";
import type { UpstreamCatalog } from "#core/model/catalog.ts";
import type { Installation, Server, ServerStatus } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { RawCatalog } from "#core/ports/upstream.ts";
import type { JsonObject } from "#util/json.ts";
import { maskSecretsInJson } from "#util/secret-masking.ts";
import { SECOND } from "#util/size-limits.ts";
import { mapInTimeSlices } from "#util/time-slicing.ts";
import type { AccountCatalog } from "./account-review.ts";
import { trackCredential } from "./credential-masking.ts";
import type { OpenApiDocument } from "./definitions.ts";
import { isOwnerDeleted } from "./ownership.ts";
import { findMissingSecrets } from "./placeholders.ts";
import { isPerUser } from "./servers.ts";
import { decryptTarget, getUpstreamClient } from "./targets.ts";
import { validateCatalog } from "./validate-catalog.ts";

/** A command server may have to download its package first. */
const FETCH_TIMEOUT_SECONDS = { remote: 20, openapi: 60, command: 90 };

/** Time reserved before the deadline to save the fetched catalog. */
const SAVE_MARGIN_MS = 2 * SECOND;

/** The result of one attempt to fetch a server's catalog. */
export interface CatalogFetchResult {
  status: ServerStatus;
  problems: string[];
  /** The end of a failed command's standard error, with credentials masked. */
  stderr?: string;
  /** Replaces the server's installation, if present. */
  installation?: Installation;
  /** Present only if `status` is `ready`. */
  fetched?: {
    catalog: UpstreamCatalog;
    protocol?: JsonObject;
    origins: string[];
    failedLists: NonNullable<RawCatalog["failedLists"]>;
    /** For a per-user server: each account that was fetched. `catalog` is the first one's. */
    accounts?: AccountCatalog[];
  };
}

export interface CatalogFetchOptions {
  document?: OpenApiDocument;
  deadline: number;
  /** For a per-user server: the principal whose account is used. */
  principal?: string;
}

/** Fetches a server's catalog. An upstream failure is returned as `status` and `problems`, not thrown. */
export async function fetchCatalog(
  gateway: Gateway,
  workspace: Workspace,
  server: Server,
  { document, deadline, principal }: CatalogFetchOptions,
): Promise<CatalogFetchResult> {
  const target = await decryptTarget(gateway.keyring, workspace, server);
  const missingVariables = findMissingSecrets(target.access);
  if (missingVariables.length > 0) {
    return {
      status: "unauthorized",
      problems: [
        `The server's secrets are missing. Set ${missingVariables.join(", ")} and apply the file again.`,
      ],
    };
  }

  if (await isOwnerDeleted(gateway.table, workspace, server)) {
    return {
      status: "unauthorized",
      problems: [
        `The server's owner "${server.settings.owner}" was deleted. Remove the server, or import it again with --replace.`,
      ],
    };
  }

  if (isPerUser(server) && principal === undefined) {
    return {
      status: "awaiting_connection",
      problems: ["The server's tools are fetched once a user connects their own account."],
    };
  }

  const timeoutSeconds = Math.min(
    FETCH_TIMEOUT_SECONDS[server.kind],
    Math.max(server.settings.timeoutSeconds ?? Number.POSITIVE_INFINITY, server.kind === "remote" ? 5 : 30),
  );

  let credential = trackCredential(target.access, { headers: {} });
  try {
    const syncCredential = await gateway.credentials.getCallCredential(workspace, target, principal ?? "");
    credential = trackCredential(target.access, syncCredential);

    const fetchDeadline = Math.min(deadline - SAVE_MARGIN_MS, Date.now() + timeoutSeconds * SECOND);
    const rawCatalog = await getUpstreamClient(gateway, server).fetchCatalog(target, {
      credential,
      document,
      deadline: fetchDeadline,
    });

    // Resources listed with one user's account must not be visible to other users.
    const sharedCatalog = isPerUser(server)
      ? { ...rawCatalog, resources: [], resourceTemplates: [] }
      : rawCatalog;
    const { catalog, problems } = await validateCatalog(
      server.name,
      await maskCatalog(sharedCatalog, credential.secrets),
    );
    return {
      status: "ready",
      problems,
      fetched: {
        catalog,
        protocol: rawCatalog.protocol,
        origins: rawCatalog.origins ?? [],
        failedLists: rawCatalog.failedLists ?? [],
      },
    };
  } catch (error) {
    if (!(error instanceof ToolCallError)) throw error;
    if (error.code === "connect_required")
      return {
        status: "unauthorized",
        problems: [
          `The server rejected a user's credential. They must reconnect, at ${gateway.credentials.getConnectUrl(workspace.id, server.name)}`,
        ],
      };

    const status = error instanceof UpstreamUnauthorizedError ? "unauthorized" : "unreachable";
    const problem = error instanceof UpstreamTransportError ? error.reason : error.message;
    const stderr = error instanceof CommandStartError ? error.stderr : undefined;
    return { status, problems: maskSecretsInJson([problem], credential.secrets), stderr };
  }
}

/** Leaves `binding` and `protocol` unchanged, because calls are built from them. */
async function maskCatalog(rawCatalog: RawCatalog, secrets: readonly string[]): Promise<RawCatalog> {
  if (secrets.length === 0) return rawCatalog;

  const { tools, protocol, origins, failedLists, ...serverText } = rawCatalog;
  return {
    ...rawCatalog,
    ...maskSecretsInJson(serverText, secrets),
    tools: await mapInTimeSlices(tools, (tool) => ({
      ...tool,
      definition: maskSecretsInJson(tool.definition, secrets),
    })),
  };
}
