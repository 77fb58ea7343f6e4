import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { ByteBudget } from "#util/byte-budget.ts";
import { getRefusal } from "../support/clients.ts";
import { createTextResult, HANDLED } from "../support/fixture-server.ts";
import { useGateway } from "../support/gateway.ts";
import { createLargeResultOptions, createLargeText, LARGE_RESULT_PATHS } from "../support/large-results.ts";
import { waitForOutcomes } from "./helpers.ts";

const BYTES = 320 * 1024;
const LARGE_RESULT = createTextResult(createLargeText(BYTES));

const testEnvironment = useGateway();
let budget: ByteBudget;

/** The budget grants one reservation at a time, so a holder that waits for a second one would deadlock. */
beforeEach(() => {
  budget = new ByteBudget(1);
  testEnvironment.gateway.resultBudget = budget;
});
afterEach(() => expect.poll(() => budget.heldBytes).toBe(0));

function occupyBudget() {
  const reservation = budget.reserve({ workspace: "other", principal: "", server: "" }, 1, () => {});
  const reserveSpy = vi.spyOn(budget, "reserve");
  const waitUntilQueued = () => vi.waitUntil(() => reserveSpy.mock.calls.length > 0, 20_000);
  return { release: reservation.release, reserveSpy, waitUntilQueued };
}

async function setUpPath(path: string, settings = {}) {
  const workspace = await testEnvironment.createWorkspace();
  const context = { workspace, fixture: testEnvironment.fixture, bytes: BYTES, settings };
  return { workspace, fetchResult: await LARGE_RESULT_PATHS[path](context) };
}

function postMessages(key: string, body: unknown, init: RequestInit = {}) {
  return fetch(`${testEnvironment.url}/mcp?tools=full`, {
    method: "POST",
    headers: {
      authorization: `Bearer ${key}`,
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
    },
    body: JSON.stringify(body),
    ...init,
  });
}

const createCall = (id: number, _meta?: object) => ({
  jsonrpc: "2.0",
  id,
  method: "tools/call",
  params: { name: "app__echo", _meta },
});

test.each(Object.keys(LARGE_RESULT_PATHS))(
  "%s: results wait for the budget and arrive whole",
  async (path) => {
    const { fetchResult } = await setUpPath(path);
    await fetchResult();
    await expect.poll(() => budget.heldBytes).toBe(0);
    const occupation = occupyBudget();
    const onResult = vi.fn();

    const results = Promise.all([1, 2, 3, 4].map(() => fetchResult().then(onResult)));
    await occupation.waitUntilQueued();
    await sleep(20);
    expect(onResult).not.toHaveBeenCalled();

    occupation.release();
    await results;
  },
);

test("waiting for the budget does not count towards a server's timeout, nor close the audit record", async () => {
  const paths = ["JSON", "chunked JSON on a closing connection", "HTTP+SSE", "stdio", "OpenAPI with gzip"];
  const setups = await Promise.all(paths.map((path) => setUpPath(path, { timeoutSeconds: 3 })));
  const occupation = occupyBudget();

  const results = Promise.all(setups.map(({ fetchResult }) => fetchResult()));
  // Maintenance closes a record 5 s after its deadline.
  await sleep(8500);
  for (const { workspace } of setups) await workspace.api.post("/maintenance", {});
  occupation.release();

  await results;
  for (const { workspace } of setups) await waitForOutcomes(workspace, ["ok"]);
});

test("a small result does not use the budget", async () => {
  const { agent, addServer } = await testEnvironment.createWorkspace();
  const result = createTextResult("x".repeat(100_000));
  await addServer("app", testEnvironment.fixture.add({ streams: true, onCall: () => result }));
  const occupation = occupyBudget();

  expect(await agent.call("app__echo")).toEqual(result);
  expect(occupation.reserveSpy).not.toHaveBeenCalled();
  occupation.release();
});

test("a client that disconnects leaves the queue", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("app", testEnvironment.fixture.add(createLargeResultOptions(LARGE_RESULT)));
  const occupation = occupyBudget();
  const controller = new AbortController();

  const response = postMessages(workspace.key, createCall(1), { signal: controller.signal });
  await occupation.waitUntilQueued();
  controller.abort();

  await expect(response).rejects.toThrow("aborted");
  await waitForOutcomes(workspace, ["cancelled"]);
  occupation.release();
});

test("a server that stalls midway times out, also after waiting for the budget", async () => {
  const { agent, addServer } = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add({
    onCall(_request, { response }) {
      response.write(`{"result":"${"x".repeat(BYTES)}`);
      return HANDLED;
    },
  });
  await addServer("app", server, { timeoutSeconds: 1 });

  const results = await Promise.all([1, 2].map(() => agent.call("app__echo")));
  expect(results.map(getRefusal)).toMatchObject([{ code: "upstream_timeout" }, { code: "upstream_timeout" }]);
});

test("a large notification does not keep its reservation while the call continues", async () => {
  const { key, addServer } = await testEnvironment.createWorkspace();
  const { promise: result, resolve } = Promise.withResolvers();
  const server = testEnvironment.fixture.add({
    onCall(_request, { progress }) {
      progress({ progress: 1, message: "x".repeat(BYTES) });
      return result;
    },
  });
  await addServer("app", server);

  const response = await postMessages(key, createCall(1, { progressToken: 1 }));
  expect(budget.heldBytes).toBe(0);
  resolve(createTextResult("Done"));
  expect(await response.text()).toContain("Done");
});

test("a batch whose response is an event stream sends each large result as an event", async () => {
  const { key, addServer } = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add({
    onCall(_request, { progress }) {
      progress({ progress: 1 });
      return LARGE_RESULT;
    },
  });
  await addServer("app", server);

  const response = await postMessages(key, [
    createCall(1, { progressToken: 1 }),
    createCall(2, { progressToken: 2 }),
  ]);
  const events = [...(await response.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => JSON.parse(data));
  expect(events).toMatchObject([
    { params: { progressToken: 1 } },
    [{ id: 1, result: LARGE_RESULT }],
    { params: { progressToken: 2 } },
    [{ id: 2, result: LARGE_RESULT }],
  ]);
});
