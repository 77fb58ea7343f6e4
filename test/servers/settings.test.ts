import { expect, test } from "vitest";
import { createCliRunner } from "#test/support/cli.ts";
import { getRefusal } from "#test/support/clients.ts";
import { HANDLED } from "#test/support/fixture-server.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

async function setUpServer() {
  const workspace = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add({ tools: ["find", "erase"] });
  await workspace.addServer("crm", server);
  return { ...workspace, server, toolgate: createCliRunner(testEnvironment.url, workspace.key) };
}

test.each(["the API", "servers set-tool", "apply"])(
  "disabling a tool through %s holds without a request to its hanging server",
  async (method) => {
    const { api, agent, server, toolgate } = await setUpServer();
    server.options.onRequest = () => HANDLED;
    server.requests.length = 0;
    const definition = { url: server.url, tools: { erase: { disabled: true } } };

    if (method === "the API") await api.put("/servers/crm", definition);
    else if (method === "apply")
      await toolgate("apply -", { stdin: JSON.stringify({ servers: { crm: definition } }) });
    else await toolgate("servers set-tool crm erase --disabled");

    expect(getRefusal(await agent.call("crm__erase")).code).toBe("unknown_tool");
    expect(await api.get("/servers/crm")).toMatchObject({ status: "ready", toolCount: 1 });
    expect(server.requests).toEqual([]);
  },
);

test("a failing server's setting is saved first, and the server is synced in the background", async () => {
  const { api, server } = await setUpServer();
  server.options.authorize = () => false;
  await api.post("/servers/crm/sync");
  server.options.authorize = undefined;

  expect(await api.put("/servers/crm", { url: server.url, timeoutSeconds: 9 })).toMatchObject({
    status: "unauthorized",
    timeoutSeconds: 9,
  });
  await expect.poll(async () => (await api.get("/servers/crm")).status).toBe("ready");
});

test("changes: accept approves the pending changes without a request to the server", async () => {
  const { api, server } = await setUpServer();
  server.catalog.tools = ["find", "erase", "merge"];
  await api.post("/servers/crm/sync");
  server.options.onRequest = () => HANDLED;

  const { toolCount, pendingChanges } = await api.put("/servers/crm", { url: server.url, changes: "accept" });
  expect([toolCount, pendingChanges]).toEqual([3, undefined]);
});

test("the CLI names the settings of a tool that is gone, and removes them with their problem", async () => {
  const { api, server, toolgate } = await setUpServer();
  await toolgate("servers set-tool crm erase --disabled");
  server.catalog.tools = ["find"];
  expect((await api.post("/servers/crm/sync")).problems).toEqual([
    expect.stringContaining('"erase" have no effect'),
  ]);
  expect((await toolgate("servers tools crm")).stderr).toContain(
    "crm has settings for erase, but no such tool.",
  );

  expect((await toolgate("servers set-tool crm crm__erase --reset")).code).toBe(0);
  const { tools, problems } = await api.get("/servers/crm");
  expect([tools, problems]).toEqual([{}, []]);
});
