import { createServer } from "node:http";
import { DynamoDB, ListTablesCommand } from "@aws-sdk/client-dynamodb";
import { expect, onTestFinished, test, vi } from "vitest";
import { createLambdaGateway } from "#app/lambda.ts";
import { createDynamoClient } from "#aws/dynamodb-client.ts";
import { getAwsClientConfig } from "#aws/retry.ts";
import { startListening } from "#test/support/aws/loopback.ts";

const createSenders = {
  "an upstream server": (url, gateway) => () =>
    gateway.network.createFetch(["127.0.0.1"])(url, { method: "POST", body: "{}" }),
  DynamoDB: (endpoint) => {
    const client = createDynamoClient(1000, { endpoint });
    return () => client.send(new ListTablesCommand());
  },
  "another AWS service": (endpoint) => {
    const client = new DynamoDB({ ...getAwsClientConfig(), endpoint });
    return () => client.listTables({});
  },
};

test.each(Object.keys(createSenders))("a connection to %s is not reused after a freeze", async (peer) => {
  const clientPorts = [];
  const server = await startListening(
    createServer((request, response) => {
      clientPorts.push(request.socket.remotePort);
      response.end("{}");
    }),
  );
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => vi.useRealTimers() && server.close());

  const gateway = createLambdaGateway({ TOOLGATE_PUBLIC_URL: "http://127.0.0.1", AWS_REGION: "us-east-1" });
  const send = createSenders[peer](`http://${server.host}`, gateway);
  for (const freezeMs of [0, 100, 1000]) {
    vi.setSystemTime(Date.now() + freezeMs);
    await gateway.telemetry.runInvocation({ awsRequestId: "id" }, send);
  }

  expect(clientPorts[1]).toBe(clientPorts[0]);
  expect(clientPorts[2]).not.toBe(clientPorts[1]);
});
