import { join } from "node:path";
import { expect, test } from "vitest";
import { useGateway } from "#test/support/gateway.ts";

const COMMAND = {
  command: process.execPath,
  args: [join(import.meta.dirname, "../support/fixture-command.mjs")],
};

const testEnvironment = useGateway();

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

async function startCommand() {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.operator.put("/servers/local", COMMAND);
  const { pid } = await workspace.agent.call("local__about");
  return { ...workspace, pid };
}

test("a command stops once its server is removed or its workspace is suspended or erased", async () => {
  const [unchanged, removed, suspended, erased] = await Promise.all(Array.from({ length: 4 }, startCommand));
  const hangingCall = erased.agent.call("local__hang");
  await expect.poll(async () => (await erased.api.get("/audit?outcome=running")).items.length).toBe(1);

  await unchanged.api.put("/servers/local", { ...COMMAND, tools: { crash: { disabled: true } } });
  await removed.api.delete("/servers/local");
  await suspended.operator.patch("", { status: "suspended" });
  await erased.operator.patch("", { status: "suspended" });
  await erased.operator.delete(`?confirm=${erased.id}`);

  await expect
    .poll(() => [removed, suspended, erased].map(({ pid }) => isRunning(pid)), { timeout: 10_000 })
    .toEqual([false, false, false]);
  expect((await hangingCall).isError).toBe(true);
  expect((await unchanged.agent.call("local__about")).pid).toBe(unchanged.pid);
});
