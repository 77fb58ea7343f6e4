import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { getRefusal } from "#test/support/clients.ts";
import { createTextResult, type FixtureOptions, HANDLED } from "#test/support/fixture-server.ts";
import { createLargeResultOptions } from "#test/support/large-results.ts";
import { MB, startPost, useMeasuredGateway } from "#test/support/memory.ts";

const { testEnvironment, watchGrowth } = useMeasuredGateway();

const COMMAND = join(import.meta.dirname, "../support/fixture-command.mjs");
const LARGE_TEXT = "x".repeat(3 * MB);

/** Each fault is triggered twice with 3 MB, so a leak in any one of them would be well over this. */
const TOLERANCE_MB = 4;
const TWICE = [1, 2];

/** More than Linux buffers for a socket that is not read, which is 4 MB at most. */
const UNREAD_RESULT_MB = 4.9;
const CALL = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "app__echo" } });

function writeRepeatedly(stream: ServerResponse, text: string, intervalMs: number): void {
  const timer = setInterval(() => stream.writableNeedDrain || stream.write(text), intervalMs);
  stream.on("close", () => clearInterval(timer));
}

const FAULTS: Record<string, (stream: ServerResponse, id: unknown) => void> = {
  hang: () => {},
  slow(stream, id) {
    stream.write(`data: {"id":${id},"result":{"text":"${LARGE_TEXT}`);
    writeRepeatedly(stream, "x", 50);
  },
  endless: (stream) =>
    writeRepeatedly(stream, `data: {"method":"x","params":{"x":"${"x".repeat(50_000)}"}}\n\n`, 10),
  malformed: (stream, id) => stream.write(`data: {"id":${id},${LARGE_TEXT}\n\n`),
};

describe("no memory is retained after a call's deadline for", () => {
  test.each<[string, FixtureOptions]>([
    ["a stateless server", {}],
    ["a server with sessions", { era: "2025-11-25", sessions: true }],
    ["a server on HTTP+SSE", { era: "2024-11-05" }],
  ])("%s that hangs, responds slowly, streams endlessly or sends malformed JSON", async (_, options) => {
    const { agent, addServer } = await testEnvironment.createWorkspace();
    const server = testEnvironment.fixture.add({
      ...options,
      tools: ["echo", ...Object.keys(FAULTS)],
      onCall({ name, id, session }, { response }) {
        if (name === "echo") return undefined;
        FAULTS[name](server.sessions.get(session)?.stream ?? response, id);
        return HANDLED;
      },
    });
    await addServer("app", server);
    await agent.call("app__echo");
    await addServer("app", server, { timeoutSeconds: 2 });
    const expectGrowth = await watchGrowth();

    const calls = Object.keys(FAULTS).flatMap((fault) =>
      TWICE.map(async () => {
        const { session_id } = await agent.search(fault);
        return getRefusal(await agent.call(`app__${fault}`, { text: LARGE_TEXT }, { session_id }));
      }),
    );

    expect(await Promise.all(calls)).toMatchObject(calls.map(() => ({ may_have_run: true })));
    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });

  test("a server that hangs during session initialization", async () => {
    const { agent, addServer } = await testEnvironment.createWorkspace();
    const server = testEnvironment.fixture.add({ era: "2025-11-25", sessions: true });
    await addServer("app", server);
    await addServer("app", server, { timeoutSeconds: 1 });
    server.options.onRequest = () => HANDLED;
    const expectGrowth = await watchGrowth();

    const calls = [...TWICE, ...TWICE].map(async () => {
      const { session_id } = await agent.search("echo");
      return getRefusal(await agent.call("app__echo", { text: LARGE_TEXT }, { session_id }));
    });

    expect(await Promise.all(calls)).toMatchObject(calls.map(() => ({ code: "upstream_timeout" })));
    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });

  test("a stdio server that stalls mid-response or stops reading", async () => {
    const { agent, operator } = await testEnvironment.createWorkspace();
    const names = ["a", "b", "c", "d"];
    const command = { command: process.execPath, args: [COMMAND] };
    await Promise.all(
      names.map(async (name) => {
        await operator.put(`/servers/${name}`, command);
        await agent.call(`${name}__about`);
      }),
    );
    for (const name of names) await operator.put(`/servers/${name}`, { ...command, timeoutSeconds: 1 });
    const expectGrowth = await watchGrowth();

    const results = await Promise.all([
      ...["a", "b"].map((name) => agent.call(`${name}__stall`, { bytes: LARGE_TEXT.length })),
      ...["c", "d"].map((name) =>
        agent.call(`${name}__stop_reading`).then(() => agent.call(`${name}__echo`, { text: LARGE_TEXT })),
      ),
    ]);

    expect(results.map(getRefusal)).toMatchObject(names.map(() => ({ code: "upstream_timeout" })));
    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });
});

describe("no memory is retained for clients that", () => {
  test("disconnect in the middle of a request body", async () => {
    const { key } = await testEnvironment.createWorkspace();
    const expectGrowth = await watchGrowth();

    const sockets = await Promise.all(
      [...TWICE, ...TWICE].map(() => startPost(testEnvironment.url, key, 4 * MB, LARGE_TEXT)),
    );
    await expectGrowth().toBeGreaterThan(2 * TOLERANCE_MB);

    for (const socket of sockets) socket.destroy();
    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });

  test("stall or send a request body slowly, after the 30 s timeout", async () => {
    const { key } = await testEnvironment.createWorkspace();
    const expectGrowth = await watchGrowth();

    const sockets = await Promise.all(
      [...TWICE, ...TWICE].map(() => startPost(testEnvironment.url, key, 4 * MB, LARGE_TEXT)),
    );
    const slowWriteTimer = setInterval(() => sockets.slice(2).map((socket) => socket.write("x")), 200);
    onTestFinished(() => clearInterval(slowWriteTimer));

    await expectGrowth().toBeGreaterThan(2 * TOLERANCE_MB);
    await expectGrowth(45_000).toBeLessThan(TOLERANCE_MB);
  });

  test("send a malformed or oversized body and keep the connection open", async () => {
    const { key } = await testEnvironment.createWorkspace();
    const expectGrowth = await watchGrowth();

    const bodies = TWICE.flatMap(() => [`{"${LARGE_TEXT}`, `["${LARGE_TEXT}"]`, LARGE_TEXT + LARGE_TEXT]);
    const sockets = await Promise.all(
      bodies.map((body) => startPost(testEnvironment.url, key, body.length, body)),
    );
    await vi.waitUntil(() => sockets.every((socket) => socket.bytesRead > 0), 20_000);

    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });

  test("never read a large result, after at most a minute", async () => {
    const { key, addServer } = await testEnvironment.createWorkspace();
    const result = createTextResult("x".repeat(UNREAD_RESULT_MB * MB));
    await addServer("app", testEnvironment.fixture.add(createLargeResultOptions(result)));
    const expectGrowth = await watchGrowth();

    // Both fit in one server's share of the result budget, so neither waits for the other.
    const sockets = await Promise.all(
      TWICE.map(() => startPost(testEnvironment.url, key, CALL.length, CALL)),
    );
    // Each measurement stops the gateway for two garbage collections, so none is made until it has responded.
    await vi.waitUntil(() => sockets.every((socket) => socket.bytesRead > 0), 120_000);

    // One copy of each result is retained.
    const retainedMb = sockets.length * UNREAD_RESULT_MB;
    await expectGrowth().toSatisfy((growthMb: number) => Math.abs(growthMb - retainedMb) < TOLERANCE_MB);
    await expectGrowth(75_000).toBeLessThan(TOLERANCE_MB);
  });

  test("never read 30 MB of progress notifications", async () => {
    const { key, addServer } = await testEnvironment.createWorkspace();
    const message = "x".repeat(100_000);
    const upstreamStreams: ServerResponse[] = [];
    const server = testEnvironment.fixture.add({
      async onCall(_request, { progress, response, cancellation }) {
        for (let step = 0; step < 300; step++) progress({ progress: step, message });
        upstreamStreams.push(response);
        await cancellation;
        return createTextResult("Too late");
      },
    });
    await addServer("app", server);
    const expectGrowth = await watchGrowth();

    const params = { name: "app__echo", _meta: { progressToken: 1 } };
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
    await Promise.all(TWICE.map(() => startPost(testEnvironment.url, key, body.length, body)));
    await vi.waitUntil(
      () => upstreamStreams.filter((stream) => stream.writableLength === 0).length === 2,
      30_000,
    );

    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });
});

describe("memory does not grow with", () => {
  test("searches for unique words", async () => {
    const { agent, addServer } = await testEnvironment.createWorkspace();
    await addServer("app", testEnvironment.fixture.add());
    let characterCount = 0;
    const getNextIdeograph = () => String.fromCodePoint(0x4e00 + (characterCount++ % 20_011));
    const generateWord = () => Array.from({ length: 64 }, getNextIdeograph).join("");
    const expectGrowth = await watchGrowth();

    for (let count = 0; count < 100; count++)
      await agent.search(Array.from({ length: 60 }, generateWord).join(" "));
    await expectGrowth().toBeLessThan(30);
  });

  test("changes to policies", async () => {
    const { agent, api, addServer } = await testEnvironment.createWorkspace();
    await addServer("app", testEnvironment.fixture.add({ record: false }));
    const tools = Array.from({ length: 5000 }, (_, index) => `app__${"x".repeat(100)}${index}`);
    async function updatePolicy(updateCount: number) {
      for (let count = 0; count < updateCount; count++) {
        await api.put("/policies/long", { effect: "deny", who: ["*"], tools: tools.slice(count) });
        await agent.call("app__echo");
      }
    }
    await updatePolicy(40);
    const expectGrowth = await watchGrowth();

    await updatePolicy(40);
    await expectGrowth().toBeLessThan(TOLERANCE_MB);
  });
});
