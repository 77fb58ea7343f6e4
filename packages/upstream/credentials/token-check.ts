import { UpstreamTransportError, UpstreamUnauthorizedError } from "#core/errors.ts";
import type { CatalogEntry } from "#core/model/catalog.ts";
import type {
  FetchCatalogOptions,
  RawCatalog,
  UpstreamClient,
  UpstreamTarget,
} from "#core/ports/upstream.ts";
import { HttpUnauthorizedError } from "#upstream/network/credential-renewal.ts";
import { createFieldError } from "#util/errors.ts";
import { isObject, toText } from "#util/json.ts";

/** Paths that describe the caller. Other GET operations may be public, expensive or have side effects. */
const IDENTITY_PATH_PATTERN =
  /\/(?:@?me|myself|self|whoami|user|userinfo|current[_-]?user|users?\/current|account|profile|auth\.test)(?:\.json)?\/?$/i;
const SIDE_EFFECT_PATH_PATTERN = /log_?-?out|sign_?-?out|revoke|delete|remove|reset|send|export|trigger/i;

/**
 * Sends `options.credential` to the server, and throws an `invalid` `RequestError` unless it is accepted.
 * Responses are discarded.
 */
export async function assertTokenAccepted(
  client: UpstreamClient,
  target: UpstreamTarget,
  principal: string,
  options: FetchCatalogOptions,
): Promise<void> {
  try {
    const catalog = await client.fetchCatalog(target, options);

    // An OpenAPI document is usually public, so only an operation tests the token.
    const tool = target.server.kind === "openapi" ? findProbeOperation(catalog) : undefined;
    if (tool === undefined) return;

    const { credential, deadline } = options;
    await client
      .request(
        { ...target, server: { ...target.server, protocol: catalog.protocol } },
        { method: "tools/call", params: {}, tool, credential, deadline, principal, sessionId: "" },
      )
      .catch(ignoreOperationError);
  } catch (error) {
    if (!(error instanceof UpstreamTransportError)) throw error;

    const outcome = error instanceof UpstreamUnauthorizedError ? "was rejected" : "could not be checked";
    const message = `The token ${outcome}, so it was not saved. ${error.reason}`;
    throw Object.assign(createFieldError("invalid", "token", message), { cause: error });
  }
}

/** A valid token may lack the scope for the probe, or its response may exceed the size limit. */
function ignoreOperationError(error: unknown): void {
  const isTokenValid =
    error instanceof UpstreamUnauthorizedError
      ? !(error instanceof HttpUnauthorizedError)
      : error instanceof UpstreamTransportError && error.code === "result_too_large";
  if (!isTokenValid) throw error;
}

/** Returns a GET operation that needs no arguments, if the service has one. */
function findProbeOperation({ tools }: RawCatalog): CatalogEntry | undefined {
  const operations = tools.flatMap(({ definition, binding }) => {
    if (!isObject(definition) || binding?.method !== "GET") return [];

    const [name, path] = [toText(definition.name), toText(binding.path)];
    const required = isObject(definition.inputSchema) ? definition.inputSchema.required : undefined;
    const needsArguments = Array.isArray(required) && required.length > 0;
    return needsArguments || SIDE_EFFECT_PATH_PATTERN.test(path)
      ? []
      : [{ name, definition: { name }, binding, path }];
  });
  return operations.find(({ path }) => IDENTITY_PATH_PATTERN.test(path)) ?? operations[0];
}
