import { Hono } from "hono";
import { afterEach, expect, test, vi } from "vitest";
import { createApiGatewayHandler, getLambdaPlatform } from "#aws/api-gateway.ts";
import { createSqsHandler } from "#aws/sqs-events.ts";
import { readBodyText } from "#core/request-body.ts";
import { createHttpApiEvent } from "#test/support/aws/api-gateway.ts";

const NOW = 1_800_000_000_000;

const telemetry = { log: vi.fn(), count: vi.fn(), runInvocation: (_, handler) => handler() };
const platform = getLambdaPlatform({
  TOOLGATE_PUBLIC_URL: "https://a.example",
  TOOLGATE_FRONT_DOOR: "buffered",
});
const createInvocation = (remainingMs = 29_000) => ({ getRemainingTimeInMillis: () => remainingMs });
const createEvent = (path = "/") =>
  createHttpApiEvent({ method: "GET", headers: {} }, new URL(path, "https://a.example"), Buffer.alloc(0));
const createHandler = (fetch) => createApiGatewayHandler({ fetch }, { platform, telemetry });

afterEach(() => vi.useRealTimers());

test.each([
  { when: "without delay", elapsedMs: 0, remainingMs: 29_000, expectedMs: 25_000 },
  { when: "after a cold start of 6 s", elapsedMs: 6000, remainingMs: 29_000, expectedMs: 20_000 },
  { when: "with little time left", elapsedMs: 0, remainingMs: 4000, expectedMs: 3000 },
  { when: "replayed a day later", elapsedMs: 86_400_000, remainingMs: 29_000, expectedMs: 25_000 },
])("a request $when has a deadline of $expectedMs ms", async ({ elapsedMs, remainingMs, expectedMs }) => {
  vi.setSystemTime(NOW - elapsedMs);
  const event = createEvent();
  vi.setSystemTime(NOW);

  const handler = createHandler((_, bindings) => Response.json(bindings));
  expect(JSON.parse((await handler(event, createInvocation(remainingMs))).body)).toEqual({
    deadline: NOW + expectedMs,
  });
});

test.each(["ada#EXT#@example.com", "%61da", "100%", "CORP\\ada", "Zoë 語", "auth0|1+1"])(
  "the path parameter %s survives an HTTP API's path decoding",
  async (name) => {
    const { fetch } = new Hono().get("/:name", ({ req }) =>
      Response.json([req.param("name"), req.query("q")]),
    );
    const { body } = await createHandler(fetch)(
      createEvent(`/${encodeURIComponent(name)}?q=1`),
      createInvocation(),
    );

    expect(JSON.parse(body)).toEqual([name, "1"]);
  },
);

test("a path parameter that decodes to a dot segment is rejected", async () => {
  const fetch = vi.fn();
  const { statusCode } = await createHandler(fetch)(
    createEvent("/principals/ada%2F..%2Fadmin"),
    createInvocation(),
  );

  expect([statusCode, fetch.mock.calls]).toEqual([400, []]);
});

test.each([
  ["application/json", "Zoë 語", { text: "Zoë 語", length: "8" }],
  ["application/octet-stream", "Zoë 語", { text: "Zoë 語", length: "8" }],
  ["application/json", "語".repeat(1_500_000), { error: "too_large", length: "4500000" }],
])("readBody returns the body of an event of type %s, up to the size limit", async (type, text, expected) => {
  async function fetch(request, bindings) {
    const length = request.headers.get("content-length");
    return readBodyText(request, bindings).then(
      (bodyText) => Response.json({ text: bodyText, length }),
      (error) => Response.json({ error: error.kind, length }),
    );
  }
  const request = { method: "POST", headers: { "content-type": type } };
  const event = createHttpApiEvent(request, new URL("https://a.example"), Buffer.from(text));
  const handler = createApiGatewayHandler({ fetch }, { platform, telemetry, usesReadBody: true });

  expect(JSON.parse((await handler(event, createInvocation())).body)).toEqual(expected);
});

test("the Lambda response size is measured after JSON escaping", () => {
  expect(platform.canSendBody("a".repeat(6_000_000))).toBe(true);
  expect(platform.canSendBody('"'.repeat(3_200_000))).toBe(false);
  expect(platform.canSendBody("語".repeat(2_200_000))).toBe(false);
});

test("a response over Lambda's size limit becomes a 413", async () => {
  const result = await createHandler(() => new Response("a".repeat(7_000_000)))(
    createEvent(),
    createInvocation(),
  );

  expect(result.statusCode).toBe(413);
  expect(result.body).toContain("6 MB");
});

test("a binary body is base64-encoded, and cookies are returned separately", async () => {
  const headers = [
    ["content-type", "font/woff2"],
    ["set-cookie", "a=1"],
    ["set-cookie", "b=2"],
  ];
  const result = await createHandler(() => new Response(Buffer.of(0, 255), { headers }))(
    createEvent(),
    createInvocation(),
  );

  expect(result).toMatchObject({ body: "AP8=", isBase64Encoded: true, cookies: ["a=1", "b=2"] });
});

test("only failed jobs are returned to the queue", async () => {
  const bodies = ['{"type":"schedule"}', '{"type":"erase","workspace":"acme"}', '{"type":"future"}', "{"];
  const Records = bodies.map((body, messageId) => ({ body, messageId }));
  const runJob = async (job) => job.type === "erase" && Promise.reject(new Error("a secret"));

  const { batchItemFailures } = await createSqsHandler(runJob, telemetry)({ Records }, createInvocation());

  expect(batchItemFailures.map(({ itemIdentifier }) => itemIdentifier)).toEqual([1, 2, 3]);
  expect(JSON.stringify(telemetry.log.mock.calls)).not.toContain("a secret");
});
