import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { DynamoDBClient, PutItemCommand } from "@aws-sdk/client-dynamodb";
import { SignatureV4 } from "@smithy/signature-v4";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createDynamoClient } from "#aws/dynamodb-client.ts";
import { startListening } from "#test/support/aws/loopback.ts";

const createPut = (text = "") => new PutItemCommand({ TableName: "t", Item: { pk: { S: text } } });

async function startEndpoint(respond) {
  const requests = [];
  const server = await startListening(
    createServer(async (request, response) => {
      requests.push({ headers: request.headers, path: request.url, body: await buffer(request) });
      await respond(response);
    }),
  );
  onTestFinished(() => server.close());
  return { endpoint: `http://${server.host}`, requests };
}

const parseSigningDate = (headers) =>
  new Date(Temporal.Instant.from(headers["x-amz-date"]).epochMilliseconds);

test("a request arrives with the signature that the SDK's own signer computes for it", async () => {
  const { endpoint, requests } = await startEndpoint((response) => response.end("{}"));
  const { sha256 } = new DynamoDBClient({ endpoint }).config;
  const tokenArbitrary = fc.base64String({ minLength: 4 });
  const credentialsArbitrary = fc.record(
    {
      accessKeyId: fc.stringMatching(/^[A-Z]{20}$/),
      secretAccessKey: tokenArbitrary,
      sessionToken: tokenArbitrary,
    },
    { requiredKeys: ["accessKeyId", "secretAccessKey"] },
  );

  await fc.assert(
    fc.asyncProperty(
      credentialsArbitrary,
      fc.constantFrom("us-east-1", "eu-central-2", "cn-north-1"),
      fc.string({ unit: "grapheme" }),
      async (credentials, region, text) => {
        await createDynamoClient(5000, { endpoint, region, credentials: { ...credentials } }).send(
          createPut(text),
        );
        const { headers, path, body } = requests.pop();
        const { authorization, ...unsignedHeaders } = headers;

        const signer = new SignatureV4({
          service: "dynamodb",
          region,
          credentials,
          sha256,
          applyChecksum: false,
        });
        const expected = await signer.sign(
          { method: "POST", path, headers: unsignedHeaders, body },
          { signingDate: parseSigningDate(headers) },
        );
        expect(authorization).toBe(expected.headers.authorization);
        expect(headers["x-amz-security-token"]).toBe(credentials.sessionToken);
      },
    ),
    { numRuns: 30 },
  );
});

test("signatures follow the service's clock after a response shows that the local one is wrong", async () => {
  const serviceTime = Date.now() + 3_600_000;
  const { endpoint, requests } = await startEndpoint((response) =>
    response.setHeader("date", new Date(serviceTime).toUTCString()).end("{}"),
  );
  const client = createDynamoClient(5000, { endpoint });
  await client.send(createPut());
  await client.send(createPut());

  expect(Math.abs(parseSigningDate(requests[1].headers) - serviceTime)).toBeLessThan(60_000);
});

test.each([
  ["before its headers", () => {}],
  ["within its body", (response) => response.write("{")],
])("a response that stalls %s times out, and its connection is closed", async (_name, respond) => {
  const closed = Promise.withResolvers();
  const { endpoint } = await startEndpoint((response) => respond(response.on("close", closed.resolve)));

  await expect(createDynamoClient(300, { endpoint }).send(createPut())).rejects.toMatchObject({
    name: "TimeoutError",
  });
  await closed.promise;
});

test("a response that keeps arriving may take longer than the timeout", async () => {
  const { endpoint } = await startEndpoint(async (response) => {
    for (const character of '{"Attributes":{}}') {
      response.write(character);
      await sleep(70);
    }
    response.end();
  });

  expect(await createDynamoClient(1000, { endpoint }).send(createPut())).toMatchObject({ Attributes: {} });
});

test("a failed request is sent once", async () => {
  const { endpoint, requests } = await startEndpoint((response) => response.destroy());

  await expect(createDynamoClient(5000, { endpoint }).send(createPut())).rejects.toThrow("other side closed");
  expect(requests).toHaveLength(1);
});
