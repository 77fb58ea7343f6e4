import { createLambdaGateway } from "#app/lambda.ts";
import { createMcpApplication } from "#app/mcp.ts";
import { createApiGatewayHandler } from "#aws/api-gateway.ts";
import { readLambdaEnvironment } from "#aws/environment.ts";

const gateway = createLambdaGateway(readLambdaEnvironment());

export const handler = createApiGatewayHandler(createMcpApplication(gateway), {
  ...gateway,
  usesReadBody: true,
});
