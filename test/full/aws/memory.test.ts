import { afterAll, beforeAll, expect, test } from "vitest";
import { loadCatalog } from "#bench/support/catalogs.ts";
import { getMemoryMb } from "#bench/support/measure.ts";
import { type Deployment, deployLocally } from "#test/support/aws/deployment.ts";
import { createGatewayClient, parseResultJson, type TestWorkspace } from "#test/support/clients.ts";
import { startDynalite } from "#test/support/dynalite.ts";
import { createTextResult, startFixtureServer } from "#test/support/fixture-server.ts";
import { createLargeText } from "#test/support/large-results.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";

const SERVER_COUNT = 20;
/** Garbage accumulates over requests, so each is repeated on the same instance. */
const REPETITIONS = 2;
const REQUEST_BYTES = SIZE_LIMITS.requestBytes - 1024;
const RESULT_BYTES = SIZE_LIMITS.resultBytes - 1024;

/** Empty objects take the most memory for their size, and a string with one wide character takes twice its size. */
const createObjects = (bytes: number) => Array.from({ length: bytes / 3 }, () => ({}));
const RESULTS = {
  small: createTextResult("ok"),
  text: createTextResult(createLargeText(RESULT_BYTES)),
  ascii: createTextResult("x".repeat(RESULT_BYTES)),
  objects: { content: [], structuredContent: { rows: createObjects(RESULT_BYTES) } },
};

const [store, fixture] = [await startDynalite(), await startFixtureServer()];
let deployment: Deployment;
let workspace: TestWorkspace;

beforeAll(async () => {
  // Without OpenSearch, the function also holds the search index.
  deployment = await deployLocally({ context: { search: "none" }, dynamoUrl: store.url });
  workspace = await createGatewayClient(deployment.url, deployment.operatorKey).createWorkspace();

  const server = fixture.add({
    tools: Object.keys(RESULTS),
    record: false,
    onCall: ({ name }) => RESULTS[name],
  });
  await workspace.addServer("app", server);
  await workspace.addServer("slow", server, { asyncAfterSeconds: 20 });

  const catalog = loadCatalog(SIZE_LIMITS.tools - SERVER_COUNT);
  const tools = catalog
    .flatMap((entry) => entry.tools)
    .map((tool, index) => ({ ...tool, name: `${tool.name}_${index}` }));
  for (let index = 0; index < SERVER_COUNT; index++) {
    const serverTools = tools.filter((_, toolIndex) => toolIndex % SERVER_COUNT === index);
    await workspace.addServer(`s${index}`, fixture.add({ tools: serverTools, record: false }));
  }
});
afterAll(() => Promise.all([deployment?.close(), fixture.close(), store.close()]));

async function runScript(code: string) {
  const args = { code, objective: "A test", rationale: "To test" };
  const outcome = parseResultJson(await workspace.createAgent("/mcp?tools=code").tool("mcp__run_code", args));
  return outcome.result ?? outcome.error.message;
}

test.each<[string, () => Promise<unknown>, unknown]>([
  [
    "a search of 20,000 tools",
    async () => (await workspace.agent.search("create invoice")).tools.length > 0,
    true,
  ],
  [
    "a 4 MB request with a 5 MB result, of text",
    async () =>
      (await workspace.agent.call("app__text", { text: createLargeText(REQUEST_BYTES) })).content[0].text
        .length,
    RESULT_BYTES + 1,
  ],
  [
    "a 5 MB result of a background call",
    async () => (await workspace.agent.call("slow__text")).content[0].text.length,
    RESULT_BYTES + 1,
  ],
  [
    "a script that receives 20 results of 5 MB at once",
    () =>
      runScript(`const lengths = Array.from({ length: 20 }, () => call("app__ascii", {}).then((text) => text.length));
        return (await Promise.all(lengths)).reduce((sum, length) => sum + length);`),
    20 * RESULT_BYTES,
  ],
  [
    "a script that sends 80 MB of arguments at once",
    () =>
      runScript(`const text = "x".repeat(${REQUEST_BYTES});
        return (await Promise.all(Array.from({ length: 20 }, () => call("app__small", { text })))).length;`),
    20,
  ],
  [
    "a script that exhausts its memory",
    () => runScript(`const texts = []; for (;;) texts.push("x".repeat(1e6) + texts.length);`),
    expect.stringContaining("32 MB of memory"),
  ],
  [
    "a script that ends while four results of empty objects arrive",
    () => runScript(`for (let count = 0; count < 4; count++) call("app__objects", {}); return "done";`),
    "done",
  ],
  [
    "a 4 MB request with a 5 MB result, of empty objects",
    async () =>
      (await workspace.agent.call("app__objects", { rows: createObjects(REQUEST_BYTES) })).structuredContent
        .rows.length,
    Math.floor(RESULT_BYTES / 3),
  ],
])("%s fits in the default memory size, with a warm catalog", async (name, sendRequest, expected) => {
  // The previous case may have made the function drop its caches.
  await workspace.agent.search("create invoice");
  for (let count = 0; count < REPETITIONS; count++) expect(await sendRequest()).toEqual(expected);

  const { mcp, executor } = deployment.functions;
  const [mcpPeakMb, ...otherPeaksMb] = [mcp, executor].flatMap((lambda) =>
    (lambda?.getProcessIds() ?? []).map((pid) => Math.round(getMemoryMb(pid).peak)),
  );
  console.log(`Peak resident MB after ${name}: ${[mcpPeakMb, ...otherPeaksMb].join(", ")}`);
  expect(mcp.getProcessIds()).toHaveLength(1);
  expect(Math.max(mcpPeakMb ?? Number.NaN, ...otherPeaksMb)).toBeLessThan(mcp.spec.memorySize);
});
