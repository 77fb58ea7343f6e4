import { DynamoDBClient, type DynamoDBClientConfig } from "@aws-sdk/client-dynamodb";
import type { HttpRequest, RequestSigningArguments } from "@smithy/types";
import aws4 from "aws4";
import { createBufferedHttpHandler } from "./buffered-http-handler.ts";
import { getAwsClientConfig } from "./retry.ts";

const UNUSED_MIDDLEWARE = ["loggerMiddleware", "getUserAgentMiddleware"];

/**
 * A call makes four DynamoDB requests, which with the SDK's defaults are over half of its CPU time. This client has a
 * cheaper request handler and signer, and no middleware for logs, user agents or retries.
 */
export function createDynamoClient(timeoutMs: number, clientConfig?: DynamoDBClientConfig): DynamoDBClient {
  const client = new DynamoDBClient({
    ...getAwsClientConfig(),
    requestHandler: createBufferedHttpHandler(timeoutMs),
    signer: { sign: (request, options) => signRequest(client, request, options) },
    ...clientConfig,
  });

  for (const name of UNUSED_MIDDLEWARE) client.middlewareStack.remove(name);
  // Replaced rather than removed, because the signing middleware is positioned relative to it.
  client.middlewareStack.add((next) => next, {
    name: "retryMiddleware",
    step: "finalizeRequest",
    priority: "high",
    override: true,
  });
  return client;
}

/** `signingDate` includes the SDK's correction for clock skew. */
async function signRequest(
  { config }: DynamoDBClient,
  request: HttpRequest,
  { signingDate = Date.now(), signingRegion }: RequestSigningArguments = {},
): Promise<HttpRequest> {
  const { method, path, body, headers } = request;
  const region = signingRegion ?? (await config.region());
  headers["x-amz-date"] = new Date(signingDate).toISOString().replace(/[-:]|\.\d+/g, "");

  const signedRequest = aws4.sign(
    { service: "dynamodb", region, method, path, body, headers },
    await config.credentials(),
  );
  return Object.assign(request, { headers: signedRequest.headers });
}
