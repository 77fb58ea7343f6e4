import { CommandStartError, UpstreamRpcError, UpstreamTransportError } from "#core/errors.ts";
import type {
  CallOptions,
  UpstreamClient,
  UpstreamCredential,
  UpstreamTarget,
} from "#core/ports/upstream.ts";
import { parseLauncherCommand } from "#core/servers/launchers.ts";
import { RequestRejectedError } from "#upstream/mcp/channel.ts";
import { getCircuitBreaker } from "#upstream/mcp/circuit-breaker.ts";
import {
  createCancelledError,
  createTimeoutError,
  createUnavailableError,
} from "#upstream/network/errors.ts";
import { createRandomId, sha256 } from "#util/ids.ts";
import { isObject, toCanonicalJson } from "#util/json.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import type { RunnerServices } from "./aws-services.ts";
import { getArchiveKey } from "./command-host.ts";
import {
  type CommandInvocation,
  decodeMessage,
  getDecodedBytes,
  type RunnerResponse,
  rawCatalogSchema,
  runnerResponseSchema,
} from "./messages.ts";

/** The runner's deadline is this much earlier, so that it can still report whether the call was sent. */
const RESPONSE_MARGIN_MS = 250;

interface HostedCall extends CallOptions, Pick<CommandInvocation, "request"> {
  tenantId: string;
  credential: UpstreamCredential;
}

/** Creates the client for commands that run in the runner function. It never retries an invocation. */
export function createHostedCommandClient(loadServices: () => Promise<RunnerServices>): UpstreamClient {
  async function runCommand(target: UpstreamTarget, call: HostedCall): Promise<unknown> {
    const services = await loadServices();
    const invocation = await createInvocation(services, target, call);
    if (invocation.deadline <= Date.now()) throw createTimeoutError(false);
    if (call.signal?.aborted) throw createCancelledError(false);

    const timeout = AbortSignal.timeout(Math.ceil(Math.max(0, call.deadline - Date.now())));
    const signal = AbortSignal.any(call.signal ? [timeout, call.signal] : [timeout]);
    const payload = await services.invoke(call.tenantId, invocation, signal).catch((error: unknown) => {
      if (!signal.aborted) throw error;
      throw timeout.aborted ? createTimeoutError(true) : createCancelledError(true);
    });

    // The call has run, so its result is parsed even if the wait ends without a reservation.
    await call.budgetAccount?.acquire(
      Math.min(getDecodedBytes(payload), SIZE_LIMITS.resultBytes),
      call.signal,
    );
    const response = parseResponse(payload);
    if (response.type === "rpc-error") throw new UpstreamRpcError(response.error);
    if (response.type === "result") return response.result;

    const { code, reason, mayHaveRun, stderr } = response;
    throw stderr !== undefined && call.request === undefined
      ? new CommandStartError(reason, stderr)
      : new UpstreamTransportError(code, reason, mayHaveRun);
  }

  return {
    async fetchCatalog(target, { credential, deadline }) {
      // A new tenant id, because `credential` can be any principal's.
      const result = await runCommand(target, { tenantId: createRandomId(), credential, deadline });
      const catalog = rawCatalogSchema.safeParse(result).data;
      if (catalog === undefined) throw createInvalidResponseError();
      return catalog;
    },

    request: (target, request) =>
      getCircuitBreaker(target).runRequest(request, async () => {
        const { workspace, server } = target;
        const { method, params, tool, meta, input, principal, incarnation, credential, deadline, signal } =
          request;
        const tenantId = sha256(
          toCanonicalJson([
            workspace,
            server.name,
            server.generation,
            server.installation?.id,
            principal,
            incarnation,
          ]),
        );
        const call = {
          tenantId,
          credential,
          deadline,
          signal,
          budgetAccount: request.budgetAccount,
          request: { method, params, tool, meta, input },
        };

        const result = await runCommand(target, call);
        if (!isObject(result)) throw createInvalidResponseError();
        return result;
      }),
  };
}

async function createInvocation(
  services: RunnerServices,
  { workspace, server, access }: UpstreamTarget,
  { credential, deadline, request }: HostedCall,
): Promise<CommandInvocation> {
  const { name, generation, protocol, tools, installation } = server;
  const invocation: CommandInvocation = {
    action: "run",
    server: { name, generation, protocol, tools: request === undefined ? tools : [] },
    command: access.command ?? "",
    args: access.args ?? [],
    env: { ...access.env, ...credential.headers },
    deadline: Math.floor(deadline) - RESPONSE_MARGIN_MS,
    request,
  };

  const launcherCommand = parseLauncherCommand(access);
  if (launcherCommand === undefined) return invocation;
  if (installation?.package === undefined)
    throw new RequestRejectedError("The server's package has not been installed yet.", false);

  const { executable, digest } = installation.package;
  const url = await services.presignUrl("GET", getArchiveKey([workspace, name, installation.id]));
  return { ...invocation, command: executable, args: launcherCommand.serverArgs, archive: { url, digest } };
}

function parseResponse(payload: string): RunnerResponse {
  try {
    return runnerResponseSchema.parse(decodeMessage(payload));
  } catch {
    throw createInvalidResponseError();
  }
}

function createInvalidResponseError(): UpstreamTransportError {
  return createUnavailableError("The runner's response is invalid or too large.", true);
}
