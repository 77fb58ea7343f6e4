import { expect, onTestFinished, test, vi } from "vitest";
import { getMemoryMb } from "#bench/support/measure.ts";
import { HANDLED, startFixtureServer } from "#test/support/fixture-server.ts";
import { spawnGatewayForTest } from "#test/support/gateway.ts";
import { createLargeText, LARGE_RESULT_PATHS } from "#test/support/large-results.ts";
import { startPost } from "#test/support/memory.ts";

const RESULT_BYTES = 4.5 * 2 ** 20;
const MAX_RESIDENT_MB = 700;

async function setUpGateway() {
  const [gateway, fixture] = [await spawnGatewayForTest(), await startFixtureServer()];
  onTestFinished(fixture.close);

  async function addWorkspace(path: string) {
    const workspace = await gateway.createWorkspace();
    return {
      workspace,
      fetchResult: await LARGE_RESULT_PATHS[path]({ workspace, fixture, bytes: RESULT_BYTES }),
    };
  }
  return { gateway, fixture, addWorkspace };
}

test.each([
  { path: "JSON", workspaceCount: 1, requestCount: 200 },
  { path: "an event stream", workspaceCount: 50, requestCount: 2 },
])(
  "$requestCount results of 4.5 MB at once in each of $workspaceCount workspaces stay under 700 MB: $path",
  async ({ path, workspaceCount, requestCount }) => {
    const { gateway, addWorkspace } = await setUpGateway();
    const setups = await Array.fromAsync({ length: workspaceCount }, () => addWorkspace(path));

    await Promise.all(setups.flatMap(({ fetchResult }) => Array.from({ length: requestCount }, fetchResult)));
    expect(getMemoryMb(gateway.pid).peak).toBeLessThan(MAX_RESIDENT_MB);
  },
);

test("clients that never read and servers that stall block no other workspace, and free their share", async () => {
  const { gateway, fixture, addWorkspace } = await setUpGateway();
  const [unread, stalled, healthy] = await Array.fromAsync({ length: 3 }, () => addWorkspace("JSON"));
  const partialResult = Buffer.from(`{"result":"${createLargeText(RESULT_BYTES)}`);
  const stallingServer = fixture.add({
    onCall(_request, { response }) {
      response.write(partialResult);
      return HANDLED;
    },
  });
  await stalled.workspace.addServer("stall", stallingServer);

  const startCalls = (key: string, name: string) => {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params: { name } });
    return Array.fromAsync({ length: 100 }, () => startPost(gateway.url, key, body.length, body));
  };
  const unreadSockets = await startCalls(unread.workspace.key, "app__echo");
  await vi.waitUntil(() => unreadSockets.some((socket) => socket.bytesRead > 0), 60_000);
  const stalledSockets = await startCalls(stalled.workspace.key, "stall__echo");
  await vi.waitUntil(() => stallingServer.calls.length === 100, 60_000);

  await Promise.all(Array.from({ length: 10 }, healthy.fetchResult));
  expect(getMemoryMb(gateway.pid).peak).toBeLessThan(MAX_RESIDENT_MB);

  for (const socket of [...unreadSockets, ...stalledSockets]) socket.destroy();
  await Promise.all([unread.fetchResult(), stalled.fetchResult()]);
});
