import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { build } from "esbuild";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { createFairSemaphore } from "#sandbox/permits.ts";
import { createSandbox } from "#sandbox/sandbox.ts";
import { parseJson, stringifyJson } from "#util/json.ts";
import { buildSandboxWorker } from "../../scripts/build-sandbox.ts";

const sandbox = createSandbox();
const owner = { workspace: "acme", principal: "ada" };

function runScript(code: string, overrides = {}) {
  return sandbox({
    code,
    ...owner,
    deadline: Date.now() + 30_000,
    call: async (_, argumentsJson) => parseJson(argumentsJson),
    ...overrides,
  });
}

test("any JSON value, including big integers, round-trips through a script", async () => {
  const bigIntArbitrary = fc.bigInt({ min: -(10n ** 30n), max: 10n ** 30n });

  await fc.assert(
    fc.property(fc.json({ stringUnit: "binary" }), bigIntArbitrary, async (json, integer) => {
      const value = parseJson(`{"any":${json},"list":[${integer},"${integer}"]}`);
      const outcome = await runScript("return await call('any')", { call: async () => value });

      expect(stringifyJson(outcome)).toBe(stringifyJson({ ok: true, result: value, logs: [] }));
    }),
    { numRuns: 40 },
  );
});

test("a script that waits past its deadline is terminated and keeps its logs", async () => {
  await runScript("");
  const call = () => new Promise(() => {});

  expect(
    await runScript("console.log('waiting'); await call('slow')", { call, deadline: Date.now() + 1500 }),
  ).toEqual({
    ok: false,
    message: "The script exceeded its time limit, which includes waiting for calls. Split the work.",
    logs: ["waiting"],
  });
});

test("cancellation interrupts an infinite loop", async () => {
  const abortController = new AbortController();
  const outcome = await runScript("call('started'); for (;;);", {
    signal: abortController.signal,
    call: async () => abortController.abort(),
  });

  expect(outcome).toEqual({ ok: false, message: "The script was cancelled.", logs: [] });
});

test("the bundled sandbox runs without node_modules and does not keep the process alive", async () => {
  const directory = await mkdtemp(join(tmpdir(), "toolgate-sandbox-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  const contents = `import { createSandbox } from "#sandbox/sandbox.ts";
    const { result } = await createSandbox()({ code: "return 6 * 7", deadline: Date.now() + 600_000 });
    console.log(JSON.stringify(result));`;
  const outfile = join(directory, "main.mjs");

  await build({
    stdin: { contents, resolveDir: "." },
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
  });
  await buildSandboxWorker(directory);

  expect((await promisify(execFile)(process.execPath, [outfile], { timeout: 30_000 })).stdout).toBe("42\n");
});

function createPermitQueue() {
  const acquirePermit = createFairSemaphore();
  const started: string[] = [];
  const releaseFunctions: (() => void)[] = [];

  async function requestPermits(workspace: string, principal: string, permitCount = 1, signal?: AbortSignal) {
    for (let count = 0; count < permitCount; count++) {
      void acquirePermit({ workspace, principal }, signal ?? new AbortController().signal).then(
        (releasePermit) => {
          started.push(releasePermit ? `${workspace}/${principal}` : "aborted");
          if (releasePermit) releaseFunctions.push(releasePermit);
        },
      );
    }
    await new Promise(setImmediate);
  }
  return { requestPermits, started, releaseFunctions };
}

test("concurrency is limited to 4 scripts per principal, 12 per workspace and 16 per instance", async () => {
  const { requestPermits, started } = createPermitQueue();

  await requestPermits("a", "burst", 50);
  expect(started).toHaveLength(4);

  for (const principal of ["1", "2", "3", "4"]) await requestPermits("a", principal, 4);
  expect(started).toHaveLength(12);

  for (const principal of ["1", "2"]) await requestPermits("b", principal, 4);
  expect(started).toHaveLength(16);
});

test("a permit goes to the owner with the fewest running scripts, and never to an aborted script", async () => {
  const { requestPermits, started, releaseFunctions } = createPermitQueue();
  const abortController = new AbortController();
  for (const workspace of ["a", "b", "c", "d"]) await requestPermits(workspace, "busy", 10);
  await requestPermits("e", "aborting", 1, abortController.signal);
  await requestPermits("f", "newcomer");

  abortController.abort();
  releaseFunctions[0]();
  releaseFunctions[1]();
  await new Promise(setImmediate);

  expect(started.slice(16)).toEqual(["aborted", "f/newcomer", "a/busy"]);
});
