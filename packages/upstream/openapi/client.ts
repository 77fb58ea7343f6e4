import { UpstreamRpcError } from "#core/errors.ts";
import type { UpstreamClient } from "#core/ports/upstream.ts";
import { getCircuitBreaker } from "#upstream/mcp/circuit-breaker.ts";
import { createUnavailableError } from "#upstream/network/errors.ts";
import type { BufferedResponse, HttpSender } from "#upstream/network/transfer.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { bindingSchema } from "./binding.ts";
import { toObject } from "./document.ts";
import { getTrustedOrigins, resolveBaseUrl, sendWithCredential } from "./origins.ts";
import { buildOperationRequest, mergeCredentialHeaders } from "./request.ts";
import { formatResponseHeaders } from "./response-headers.ts";
import { toToolResult } from "./result.ts";

/** Serves the operations of an OpenAPI service as tools. */
export function createOpenApiClient({ network }: { network: { send: HttpSender } }): UpstreamClient {
  return {
    async fetchCatalog(target, options) {
      const { loadOpenApiCatalog } = await import("./load-catalog.ts");
      return loadOpenApiCatalog(network.send, target, options);
    },

    async request(target, request) {
      const { method, params, tool, credential, deadline, signal } = request;
      if (method !== "tools/call" || tool === undefined) {
        throw new UpstreamRpcError({ code: -32601, message: "An OpenAPI service has only tools." });
      }

      const binding = bindingSchema.parse(tool.binding);
      const baseUrl = resolveBaseUrl(target, binding);
      if (baseUrl === undefined || !getTrustedOrigins(target)?.includes(baseUrl.origin)) {
        throw createUnavailableError(
          "This operation's URL is not on a trusted origin of the service. An admin must approve its pending changes, or set its baseUrl.",
          false,
        );
      }
      const { url, headers, body } = await buildOperationRequest(
        binding,
        baseUrl,
        toObject(params.arguments),
      );

      function sendWithHeaders(
        credentialHeaders: Readonly<Record<string, string>>,
      ): Promise<BufferedResponse> {
        // Header parameters are treated like credentials: they are not sent after a cross-origin redirect.
        const { accept = "*/*", ...credentials } = Object.fromEntries(
          mergeCredentialHeaders(headers, credentialHeaders),
        );
        const outboundRequest = { url, method: binding.method, headers: { accept }, credentials, body };
        const limits = { privateHosts: target.privateHosts, deadline, maxBytes: SIZE_LIMITS.resultBytes };
        const call = { ...request, target };
        return network.send(
          { ...outboundRequest, ...limits, call, hasSecretBody: body !== undefined },
          signal,
        );
      }

      const response = await getCircuitBreaker(target).runRequest(request, () =>
        sendWithCredential(credential, sendWithHeaders),
      );
      const headerLines = formatResponseHeaders(response.headers, binding.responseHeaders ?? [], {
        headers: Object.keys(credential.headers),
        queryParameters: [...baseUrl.searchParams.keys()],
      });
      return toToolResult(response, tool.name, headerLines);
    },
  };
}
