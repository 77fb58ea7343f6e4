import { expect, test } from "vitest";
import { createCliRunner, writeTempFiles } from "#test/support/cli.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

const FAILING_COMMAND = {
  command: process.execPath,
  args: [
    "-e",
    'console.error("x".repeat(50000), "\\x1b[31mlogin failed:", process.env.API_KEY, process.env.DB); process.exitCode = 1',
  ],
  env: { API_KEY: "k-123456", DB: "hunter2-hunter2" },
};
const MASKED_OUTPUT = "login failed: ******** ********";

test("only the operator sees the end of a failed command's stderr, with credentials masked", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const { problems } = await workspace.operator.put("/servers/db", FAILING_COMMAND);

  expect(problems).toEqual([
    expect.stringContaining("exited with code 1"),
    `Its standard error ends with:\n${`${"x".repeat(2000)} ${MASKED_OUTPUT}`.slice(-2000)}`,
  ]);
  expect((await workspace.api.get("/servers/db")).problems).toEqual([problems[0]]);
  expect(testEnvironment.logs.join()).not.toContain("login failed");
});

test.each([
  ["import", { mcpServers: { db: FAILING_COMMAND } }],
  ["apply", { servers: { db: FAILING_COMMAND } }],
])("toolgate %s prints a failed command's stderr", async (command, content) => {
  const workspace = await testEnvironment.createWorkspace();
  const toolgate = createCliRunner(testEnvironment.url, OPERATOR_KEY, workspace.id);
  const file = writeTempFiles({ "servers.json": JSON.stringify(content) });

  expect((await toolgate([command, file])).stdout).toContain(MASKED_OUTPUT);
});

test("a missing cwd is named as the cause, and only the operator may change cwd", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const server = await workspace.operator.put("/servers/db", {
    command: process.execPath,
    cwd: "/no/such/directory",
  });

  expect(server.problems).toEqual([expect.stringContaining("its working directory does not exist")]);
  expect((await workspace.api.send("PUT", "/servers/db", { ...server, cwd: "/" })).status).toBe(403);
});
