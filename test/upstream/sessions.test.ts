import { afterEach, expect, test, vi } from "vitest";
import type { UpstreamTarget } from "#core/ports/upstream.ts";
import { type FixtureOptions, HANDLED } from "#test/support/fixture-server.ts";
import { createToolCaller, startRemoteClient } from "#test/support/upstream.ts";
import { createMcpClient } from "#upstream/mcp/client.ts";
import { HOUR, MINUTE } from "#util/size-limits.ts";

const { client, table, network, registerServer } = await startRemoteClient();

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const COUNTER_SERVER_OPTIONS: FixtureOptions = {
  era: "2025-11-25",
  sessions: true,
  onCall(_request, { state }) {
    state.count = Number(state.count ?? 0) + 1;
    return { count: state.count };
  },
};

const createCallerOnNewInstance = (target: UpstreamTarget) =>
  createToolCaller(createMcpClient({ table, network }), { ...target });

function createStoreRequestCounter(): () => number {
  const spies = (["get", "put", "query", "delete"] as const).map((method) => vi.spyOn(table, method));
  return () => spies.reduce((sum, spy) => sum + spy.mock.calls.length, 0);
}

function advanceClock(durationMs: number): void {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + durationMs });
}

test("session state is shared across instances, and isolated by principal, gateway session and generation", async () => {
  const { target, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  const callOnOtherInstance = createCallerOnNewInstance(target);
  const callNextGeneration = createCallerOnNewInstance({
    ...target,
    server: { ...target.server, generation: "next" },
  });

  expect([await call(), await callOnOtherInstance(), await call()]).toEqual([
    { count: 1 },
    { count: 2 },
    { count: 3 },
  ]);
  expect(await callOnOtherInstance("echo", {}, { principal: "bob" })).toEqual({ count: 1 });
  expect(await call("echo", {}, { sessionId: "mcp_session_2" })).toEqual({ count: 1 });
  expect(await callNextGeneration()).toEqual({ count: 1 });
});

test("concurrent first calls on several instances share one session and use distinct request ids", async () => {
  const { server, target, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  const instances = [call, createCallerOnNewInstance(target), createCallerOnNewInstance(target)];

  const results = await Promise.all([...instances, ...instances, ...instances].map((instance) => instance()));

  expect(results.map(({ count }) => count).sort()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9]);
  expect(new Set(server.calls.map(({ id }) => id)).size).toBe(9);
  expect(server.sessions.size).toBe(1);
});

test("a warm call makes no store request, nor does the first call to a stateless server", async () => {
  const statefulServer = await registerServer(COUNTER_SERVER_OPTIONS);
  const statelessServers = [await registerServer(), await registerServer({ era: "2025-06-18" })];
  await statefulServer.call();
  const getStoreRequestCount = createStoreRequestCounter();

  for (const { call } of [statefulServer, ...statelessServers]) await call();

  expect(getStoreRequestCount()).toBe(0);
  expect(statelessServers.map(({ server }) => server.requests.length)).toEqual([1, 1]);
});

test("after the server's restart, all instances move to one new session and each call runs once", async () => {
  const { server, target, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  const callOnOtherInstance = createCallerOnNewInstance(target);
  await call();
  await callOnOtherInstance();

  server.sessions.clear();
  await Promise.all([call(), call(), call()]);
  expect(await callOnOtherInstance()).toEqual({ count: 4 });

  // `callOnOtherInstance` now has one expired session in its cache, and finds another in the store.
  server.sessions.clear();
  await call();
  server.sessions.clear();
  expect(await callOnOtherInstance()).toEqual({ count: 1 });
  expect(server.calls).toHaveLength(8);
});

test.each([
  [400, '{"id":ID,"error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}'],
  [400, "Bad Request: No valid session ID provided"],
  [401, "Unauthorized: Session not found"],
  [410, ""],
  [422, "Unexpected message"],
])("a server that reports a lost session with HTTP %i and %j gets a new one", async (status, body) => {
  const { server, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  await call();
  server.sessions.clear();
  server.options.onRequest = ({ id, session }, { response }) => {
    if (session === undefined || server.sessions.has(session)) return undefined;
    response.writeHead(status).end(body.replace(":ID", `:${id}`));
    return HANDLED;
  };

  expect(await call()).toEqual({ count: 1 });
});

test("a rejected request is not retried, and its session stays open", async () => {
  const { server, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  await call();
  server.options.onRequest = ({ name }, { response }) =>
    name === "rejected" ? response.writeHead(400).end() && HANDLED : undefined;

  await expect(call("rejected")).rejects.toThrow(/HTTP 400/);

  expect(server.requests.filter(({ name }) => name === "rejected")).toHaveLength(1);
  expect(await call()).toEqual({ count: 2 });
});

test("a session is closed once it has been idle on every instance", async () => {
  const { server, target, call } = await registerServer(COUNTER_SERVER_OPTIONS);
  const openTarget = async () => ({ target, credential: { headers: { authorization: "key" } } });
  const closeIdle = () => createMcpClient({ table, network }).closeIdle?.(target.workspace, openTarget);
  await call();
  await call("echo", {}, { principal: "bob" });

  advanceClock(25 * MINUTE);
  await call();
  advanceClock(25 * MINUTE);
  await closeIdle();
  expect([...server.sessions.values()]).toEqual([{ state: { count: 2 } }]);
  expect(server.requests.at(-1)).toMatchObject({ method: "DELETE", headers: { authorization: "key" } });

  advanceClock(HOUR);
  await closeIdle();
  expect(server.sessions.size).toBe(0);
  expect(await call()).toEqual({ count: 1 });
});

test("an HTTP+SSE stream is per principal, reopened after a disconnect, and closed when its server is removed", async () => {
  const { server, target, call } = await registerServer({ ...COUNTER_SERVER_OPTIONS, era: "2024-11-05" });

  expect([await call(), await call()]).toEqual([{ count: 1 }, { count: 2 }]);
  expect(await call("echo", {}, { principal: "bob" })).toEqual({ count: 1 });

  server.sessions.clear();
  expect(await call()).toEqual({ count: 1 });

  await client.closeIdle?.(target.workspace, async () => undefined);
  await vi.waitFor(() => expect(server.sessions.size).toBe(0), 5000);
});

test("a workspace over its HTTP+SSE stream limit evicts only its own least recently used stream", async () => {
  const otherWorkspace = await registerServer({ ...COUNTER_SERVER_OPTIONS, era: "2024-11-05" });
  const overLimitWorkspace = await registerServer({ ...COUNTER_SERVER_OPTIONS, era: "2024-11-05" });
  await otherWorkspace.call();

  for (let index = 0; index <= 100; index++)
    await overLimitWorkspace.call("echo", {}, { sessionId: `${index}` });

  expect(await otherWorkspace.call()).toEqual({ count: 2 });
  expect(await overLimitWorkspace.call("echo", {}, { sessionId: "1" })).toEqual({ count: 2 });
  expect(await overLimitWorkspace.call("echo", {}, { sessionId: "0" })).toEqual({ count: 1 });
});

const DEPLOYMENTS: FixtureOptions[] = [
  { era: "2026-07-28", sessions: false },
  { era: "2025-06-18", sessions: false },
  { era: "2025-11-25", sessions: true },
  { era: "2024-11-05", sessions: false },
];

test.each(DEPLOYMENTS.flatMap((from) => DEPLOYMENTS.filter((to) => to !== from).map((to) => [from, to])))(
  "a server that is redeployed from %j to %j keeps working",
  async (from, to) => {
    const { server, call } = await registerServer(from);
    await call();

    Object.assign(server.options, to);
    server.sessions.clear();

    expect(await call()).toHaveProperty("structuredContent");
    expect(server.calls).toHaveLength(2);
  },
);
