import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { afterEach, expect, test, vi } from "vitest";
import type { UpstreamClient } from "#core/ports/upstream.ts";
import { createCommandClient } from "#local/stdio-client.ts";
import {
  createToolCaller,
  createUpstreamTarget,
  getRejectionReason,
  readUpstreamCatalog,
  registerUpstreamTarget,
} from "#test/support/upstream.ts";
import { ExactNumber, type JsonObject } from "#util/json.ts";

const FIXTURE_SCRIPT_PATH = fileURLToPath(new URL("../support/fixture-command.mjs", import.meta.url));
const clients: UpstreamClient[] = [];

afterEach(async () => {
  vi.unstubAllEnvs();
  await Promise.all(clients.splice(0).map((client) => client.close?.()));
});

function startClient(options?: Parameters<typeof createCommandClient>[0]): UpstreamClient {
  const client = createCommandClient(options);
  clients.push(client);
  return client;
}

function createCommandTarget(...args: string[]) {
  const access = {
    command: process.execPath,
    args: [FIXTURE_SCRIPT_PATH, "2025-11-25", ...args],
    env: { OWN: "1" },
  };
  return createUpstreamTarget(access, { protocol: { version: "2025-11-25" } });
}

/** An orphaned process may remain a zombie after it exits, so state Z counts as not running. */
function isRunning(pid: unknown): boolean {
  const lines = execFileSync("ps", ["-A", "-o", "pid=,stat="], { encoding: "utf8" });
  return new RegExp(`^\\s*${pid}\\s+[^Z\\s]`, "m").test(lines);
}

const waitForExit = (pid: unknown) =>
  vi.waitFor(() => expect(isRunning(pid)).toBe(false), { timeout: 10_000, interval: 100 });

test.each([
  ["2026-07-28", "none"],
  ["2025-11-25", "log-to-stdout"],
  ["2025-03-26", "exit-on-unknown-method"],
  ["2024-11-05", "ignore-unknown-methods"],
])("a stdio server of version %s with flag '%s' is listed and called", async (version, flag) => {
  const target = createUpstreamTarget({
    command: process.execPath,
    args: [FIXTURE_SCRIPT_PATH, version, flag],
  });
  const { rawCatalog: catalog, call } = await registerUpstreamTarget(startClient(), target);
  const progress: JsonObject[] = [];

  const echoResult = await call("echo", { id: new ExactNumber("9007199254740993") });
  await call("progress", {}, { onProgress: (params) => progress.push(params) });

  expect(catalog.protocol).toEqual({ version });
  expect(catalog.tools).toContainEqual({ definition: { name: "echo", inputSchema: { type: "object" } } });
  expect(echoResult).toEqual({
    content: [{ type: "text", text: expect.stringContaining('{"id":9007199254740993}') }],
  });
  expect(progress).toEqual([{ progress: 1 }]);
});

test("each principal has one process, which gets the configured env and none of the gateway's secrets", async () => {
  vi.stubEnv("TOOLGATE_OPERATOR_KEY", "secret");
  const call = createToolCaller(startClient(), createCommandTarget());

  const [firstResult, secondResult, otherPrincipalResult] = await Promise.all([
    call("about"),
    call("about", {}, { sessionId: "mcp_session_2" }),
    call("about", {}, { principal: "bob" }),
  ]);

  expect(secondResult.pid).toBe(firstResult.pid);
  expect(otherPrincipalResult.pid).not.toBe(firstResult.pid);
  expect(firstResult.env).toMatchObject({ OWN: "1", PATH: process.env.PATH });
  expect(Object.keys(firstResult.env as JsonObject).filter((name) => /TOOLGATE|AWS|NODE/.test(name))).toEqual(
    [],
  );
});

test("a process that exits fails its call without quoting stderr, and is restarted for the next call", async () => {
  const call = createToolCaller(startClient(), createCommandTarget());

  expect(await getRejectionReason(call("crash"))).toMatchObject({
    reason:
      "The command exited with code 3 before it answered. It seems to lack an environment variable: it receives only those that are set for it.",
    details: { may_have_run: true },
  });

  const { pid } = await call("about");
  process.kill(Number(pid), "SIGKILL");
  while (isRunning(pid));
  expect((await call("about")).pid).not.toBe(pid);
});

test("a change to env restarts the process, and an equal target does not", async () => {
  const client = startClient();
  const target = createCommandTarget();
  const { pid } = await createToolCaller(client, target)("about");

  expect(await createToolCaller(client, structuredClone(target))("about")).toMatchObject({ pid });

  const changedTarget = { ...target, access: { ...target.access, env: { OWN: "2" } } };
  expect(await createToolCaller(client, changedTarget)("about")).toMatchObject({ env: { OWN: "2" } });
  await waitForExit(pid);
});

test("a slow call is cancelled without a restart, but an unresponsive process is replaced", async () => {
  const call = createToolCaller(startClient(), createCommandTarget());
  const { pid } = await call("about");

  expect((await getRejectionReason(call("hang", {}, { deadline: Date.now() + 100 }))).code).toBe(
    "upstream_timeout",
  );
  expect(await call("about")).toMatchObject({ pid, cancelled: [expect.any(Number)] });

  await getRejectionReason(call("block_event_loop", {}, { deadline: Date.now() + 100 }));
  expect((await call("about")).pid).not.toBe(pid);
  await waitForExit(pid);
});

test("an oversized result fails only its own call, and a process with endless output is stopped", async () => {
  const call = createToolCaller(startClient(), createCommandTarget());
  const { pid } = await call("about");

  const [oversizedFailure, resultWithinLimit] = await Promise.all([
    getRejectionReason(call("large", { bytes: 8 * 2 ** 20 })),
    call("large", { bytes: 2 ** 20 }),
  ]);
  expect(oversizedFailure.code).toBe("result_too_large");
  expect(resultWithinLimit).toEqual({ content: [{ type: "text", text: "é".repeat(2 ** 19) }] });

  await call("write_endlessly");
  await waitForExit(pid);
});

test("at the process limit, an idle process is evicted and a busy one is not", async () => {
  const call = createToolCaller(startClient({ max: 1 }), createCommandTarget());
  const { pid } = await call("about");
  await call("about", {}, { principal: "bob" });
  await waitForExit(pid);

  const abortController = new AbortController();
  const pendingCall = getRejectionReason(
    call("hang", {}, { principal: "bob", signal: abortController.signal }),
  );
  await expect(call("about")).rejects.toThrow(/are busy/);
  abortController.abort();
  await pendingCall;
});

test("an idle process is killed with its children, even if it ignores SIGTERM", async () => {
  const call = createToolCaller(startClient({ idleMs: 200 }), createCommandTarget("ignore-sigterm"));

  const processes = await Promise.all([call("about"), call("spawn_child")]);

  for (const { pid } of processes) await waitForExit(pid);
});

test.each([
  [{ command: "no-such-command --flag" }, /not found\. Use its full path, and list its arguments separately/],
  [{ command: FIXTURE_SCRIPT_PATH }, /not executable/],
  [{ command: "node", args: ["a\0"] }, /null character/],
  [
    { command: process.execPath, args: ["missing.js"] },
    /exited with code 1 .* module that it needs is missing/,
  ],
])("%j fails with an actionable message", async (access, expectedReason) => {
  const failure = await getRejectionReason(readUpstreamCatalog(startClient(), createUpstreamTarget(access)));

  expect(failure.reason).toMatch(expectedReason);
  expect(failure.details).toEqual({ may_have_run: false });
});

test("close aborts running and later catalog fetches with a shutdown error", async () => {
  const client = startClient();
  const unresponsiveTarget = createUpstreamTarget({
    command: process.execPath,
    args: ["-e", "process.stdin.resume()"],
  });
  const getErrorMessage = (catalogPromise: Promise<unknown>) =>
    catalogPromise.catch((error) => error.message);
  const interruptedRead = getErrorMessage(readUpstreamCatalog(client, unresponsiveTarget));
  await new Promise(setImmediate);

  await client.close?.();

  expect(await interruptedRead).toBe("The gateway is stopping.");
  expect(await getErrorMessage(readUpstreamCatalog(client, createCommandTarget()))).toBe(
    "The gateway is stopping.",
  );
});
