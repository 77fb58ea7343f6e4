import { once } from "node:events";
import { connect } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, vi } from "vitest";
import { startFixtureServer } from "./fixture-server.ts";
import { spawnGateway } from "./process.ts";
import { createTempDirectory } from "./temp-directory.ts";

export const MB = 2 ** 20;

/**
 * The second `gc()` frees the buffers that the first found unreachable. The regex test releases the last
 * match's input.
 */
const MEMORY_PROBE_SCRIPT = `process.on("SIGUSR2", () => {
  /./.test("x");
  gc();
  gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log("live bytes: " + (heapUsed + external) + ".");
});`;

/** A gateway process that reports its live heap and buffer size, and a fixture server, for one test file. */
export function useMeasuredGateway() {
  const testEnvironment = {} as Awaited<ReturnType<typeof spawnGateway>> & {
    fixture: Awaited<ReturnType<typeof startFixtureServer>>;
  };

  beforeAll(async () => {
    const nodeArgs = [
      "--expose-gc",
      "--import",
      `data:text/javascript,${encodeURIComponent(MEMORY_PROBE_SCRIPT)}`,
    ];
    const gateway = await spawnGateway(createTempDirectory(), { nodeArgs });
    Object.assign(testEnvironment, gateway, { fixture: await startFixtureServer() });
  });
  afterAll(async () => {
    await testEnvironment.fixture?.close();
    await testEnvironment.stop?.();
  });

  async function measureLiveMb(): Promise<number> {
    const outputOffset = testEnvironment.getOutput().length;
    process.kill(testEnvironment.pid, "SIGUSR2");
    const matchReport = () => /live bytes: (\d+)\./.exec(testEnvironment.getOutput().slice(outputOffset));
    return Number((await vi.waitUntil(matchReport, 20_000))[1]) / MB;
  }

  /** Records a baseline. The returned function polls the growth since then, in MB, with `expect.poll`. */
  async function watchGrowth() {
    const baselineMb = await measureLiveMb();
    return (timeout = 15_000) =>
      expect.poll(async () => (await measureLiveMb()) - baselineMb, { timeout, interval: 200 });
  }

  return { testEnvironment, watchGrowth };
}

/** Sends a POST whose `body` may be shorter than `contentLength`, and never reads the response. */
export async function startPost(url: string, key: string, contentLength: number, body: string) {
  const { port, host } = new URL(url);
  const socket = connect(Number(port), "127.0.0.1").on("error", () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, "connect");

  const requestHead = [
    "POST /mcp?tools=full HTTP/1.1",
    `Host: ${host}`,
    `Authorization: Bearer ${key}`,
    "Content-Type: application/json",
    "Accept: application/json, text/event-stream",
    `Content-Length: ${contentLength}`,
  ];
  socket.write(`${requestHead.join("\r\n")}\r\n\r\n${body}`);
  return socket;
}
