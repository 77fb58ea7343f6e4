import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import pLimit from "p-limit";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { startFixtureServer } from "#test/support/fixture-server.ts";
import { createTempDirectory, spawnGatewayForTest } from "#test/support/gateway.ts";

const fixture = await startFixtureServer();
afterAll(() => fixture.close());

async function startGatewayWithStore() {
  const gateway = await spawnGatewayForTest();
  const store = new DatabaseSync(join(gateway.data, "store.sqlite"), { timeout: 5000 });
  onTestFinished(() => store.close());
  return { store, workspace: await gateway.createWorkspace() };
}

test("concurrent registrations are serialized, so that none is written twice", async () => {
  const { store, workspace } = await startGatewayWithStore();
  const countItems = () => store.prepare("SELECT count(*) AS items FROM config").get().items;
  const server = fixture.add({ tools: ["buy"] });
  const initialItemCount = countItems();

  await pLimit(16).map(Array(40).keys(), (index) => workspace.addServer(`shop${index}`, server));

  // One catalog snapshot and one bucket snapshot per server.
  expect(countItems() - initialItemCount).toBe(80);
});

test("a request fails if the thread cannot start, and the next one starts it again", async () => {
  const { store, workspace } = await startGatewayWithStore();
  const { url } = fixture.add({ tools: ["buy"] });

  store.exec("PRAGMA user_version = 99");
  expect((await workspace.api.send("PUT", "/servers/shop", { url })).status).toBe(500);

  store.exec("PRAGMA user_version = 1");
  expect((await workspace.api.send("PUT", "/servers/shop", { url })).status).toBe(200);
}, 20_000);

test("a change of settings alone does not use the thread, and any other change does", async () => {
  const dataDirectory = join(createTempDirectory(), "data");
  const { url } = fixture.add({ tools: ["buy"] });
  const auth = { type: "headers", headers: { "X-Key": "a-shared-secret" } };
  const firstGateway = await spawnGatewayForTest(dataDirectory);
  const { id, key, api: firstApi } = await firstGateway.createWorkspace();
  await firstApi.put("/servers/shop", { url, auth });
  await firstGateway.stop();

  const { api, agent } = (await spawnGatewayForTest(dataDirectory)).createClients(id, key);
  using store = new DatabaseSync(join(dataDirectory, "store.sqlite"), { timeout: 5000 });
  // The thread cannot start on a store of an unknown version.
  store.exec("PRAGMA user_version = 99");
  const server = await api.get("/servers/shop");

  await api.put("/servers/shop", { ...server, tools: { buy: { disabled: true } } });
  expect((await agent.call("shop__buy")).isError).toBe(true);
  expect((await api.send("PUT", "/servers/shop", { url, title: "Shop" })).status).toBe(500);
}, 30_000);
