import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { decodeMessage } from "#runner/messages.ts";
import { deployLocally } from "#test/support/aws/deployment.ts";
import { getRoleStatements } from "#test/support/aws/iam.ts";
import { startNpmRegistry } from "#test/support/aws/npm-registry.ts";
import { getTemplateResources } from "#test/support/aws/template.ts";
import { createGatewayClient, getRefusal } from "#test/support/clients.ts";

let [deployment, registry, definition] = [];

const createWorkspace = () => createGatewayClient(deployment.url, deployment.operatorKey).createWorkspace();
const getLastOutcome = async ({ api }) => (await api.get("/audit?kind=call")).items[0].outcome;

/** Returns the runner's invocations since the last call. */
const takeInvocations = () =>
  deployment.awsProxy.requests
    .splice(0)
    .filter(({ service }) => service === "lambda")
    .map(({ headers, body }) => ({
      tenantId: headers["x-amz-tenant-id"],
      ...decodeMessage(JSON.parse(body)),
    }));

async function listArchives({ id }) {
  const Bucket = deployment.functions.admin.spec.environment.TOOLGATE_PACKAGE_BUCKET;
  const { Contents = [] } = await deployment.s3.listObjectsV2({ Bucket, Prefix: `${id}/` });
  return Contents.map(({ Key }) => Key).filter((key) => key.endsWith(".tar.gz"));
}

async function setUpWorkspace(overrides = {}) {
  const workspace = await createWorkspace();
  await workspace.operator.put("/servers/crm", { ...definition, ...overrides });
  await deployment.drainQueue();
  return workspace;
}

beforeAll(async () => {
  deployment = await deployLocally({ context: { search: "none" } });
});
beforeEach(async () => {
  registry = await startNpmRegistry();
  registry.publishVersion("1.0.0");
  definition = {
    command: "npx",
    args: ["-y", "--registry", registry.url, "fixture-command"],
    ephemeral: true,
  };
  takeInvocations();
});
afterEach(async () => {
  await deployment.waitForAsyncInvocations();
  await Promise.all([registry.close(), deployment.functions.runner.stop()]);
  expect(deployment.deniedRequests.splice(0)).toEqual([]);
});
afterAll(() => deployment?.close());

test("the runner isolates tenants, has no environment, and may only write its own log", () => {
  const { Properties } = getTemplateResources(deployment.template, "AWS::Lambda::Function").find(({ id }) =>
    id.includes("runner"),
  );

  expect(Properties.TenancyConfig).toEqual({ TenantIsolationMode: "PER_TENANT" });
  expect(Properties.Environment).toBeUndefined();
  expect(getRoleStatements(deployment.template, Properties.Role)).toEqual([
    {
      Effect: "Allow",
      Action: ["logs:CreateLogStream", "logs:PutLogEvents"],
      Resource: expect.stringContaining("runnerLogs"),
    },
  ]);
});

test.each([
  [{ ephemeral: undefined }, "can lose its files and memory"],
  [{ command: "uvx", args: ["crm"] }, "runnerLayers"],
  [{ cwd: "/srv" }, "cwd: must not be set"],
])("%o is rejected with the cause", async (overrides, expectedMessage) => {
  const { operator } = await createWorkspace();

  expect(await operator.send("PUT", "/servers/crm", { ...definition, ...overrides })).toMatchObject({
    status: 400,
    text: expect.stringContaining(expectedMessage),
  });
});

test("an admin may import a command with allowCommands and ephemeral", async () => {
  const { api, operator } = await createWorkspace();
  const text = JSON.stringify({ mcpServers: { crm: { command: "npx", args: definition.args } } });
  const importFile = async (ephemeral) => (await api.post("/import", { text, ephemeral })).items[0];
  expect((await importFile(true)).reason).toContain("allowCommands");

  expect((await operator.patch("", { allowCommands: true })).allowCommands).toBe(true);
  expect((await importFile(false)).reason).toContain("--ephemeral");
  expect((await importFile(true)).outcome).toBe("added");
  await deployment.drainQueue();
});

test("principals and workspaces share no tenant id, process, directory or credential", async () => {
  const overrides = { env: { SHARED_KEY: "shared-secret" }, auth: { type: "user-token", env: "USER_TOKEN" } };
  const workspaces = [await setUpWorkspace(overrides), await setUpWorkspace(overrides)];
  const installations = takeInvocations();
  const callers = [...workspaces, await workspaces[0].addPrincipal("ada")];
  for (const [index, { api }] of callers.entries())
    await api.put("/connections/crm", { token: `token-of-${index}` });
  const catalogFetches = takeInvocations();

  const results = [];
  for (const { agent } of callers) results.push(await agent.call("crm__about"));
  const calls = takeInvocations().filter(({ request }) => request);

  const tenantIds = [...installations, ...catalogFetches, ...calls].map(({ tenantId }) => tenantId);
  expect(new Set(tenantIds).size).toBe(tenantIds.length);
  expect(installations.map(({ action }) => action)).toEqual(["install", "install"]);
  expect(JSON.stringify(installations)).not.toContain("shared-secret");
  expect(calls.map(({ env }) => env.USER_TOKEN)).toEqual(["token-of-0", "token-of-1", "token-of-2"]);
  expect(new Set(results.map(({ pid }) => pid)).size).toBe(3);
  expect(new Set(results.map(({ env }) => env.HOME)).size).toBe(3);
  expect(Object.keys(results[0].env).filter((name) => name.startsWith("AWS_"))).toEqual([]);

  const { agent, api } = callers[2];
  expect((await agent.call("crm__about")).pid).toBe(results[2].pid);
  await api.put("/connections/crm", { token: "12345678" });
  expect((await agent.call("crm__read_variable", { name: "USER_TOKEN" })).reversed).toBe("87654321");
});

test("the version changes only in an upgrade, whose new tools go to review", async () => {
  const workspace = await setUpWorkspace();
  const [firstArchive] = await listArchives(workspace);
  registry.publishVersion("1.1.0");
  registry.requestCount = 0;

  await workspace.operator.put("/servers/crm", { ...definition, args: [...definition.args, "2025-06-18"] });
  expect((await workspace.api.post("/servers/crm/sync")).package.version).toBe("1.0.0");
  expect(getRefusal(await workspace.agent.call("crm__version_1_0_0"))).toBeUndefined();
  expect(registry.requestCount).toBe(0);

  expect((await workspace.api.send("POST", "/servers/crm/upgrade")).status).toBe(403);
  await workspace.operator.post("/servers/crm/upgrade");
  await deployment.drainQueue();
  expect(await workspace.api.get("/servers/crm")).toMatchObject({
    package: { name: "fixture-command", version: "1.1.0" },
    pendingChanges: { added: ["crm__version_1_1_0"] },
  });
  expect(await listArchives(workspace)).toEqual([expect.not.stringContaining(firstArchive)]);
});

test("a server with a token per user is upgraded for every account", async () => {
  const workspace = await setUpWorkspace({
    auth: { type: "user-token", env: "USER_TOKEN" },
    changes: "accept",
  });
  await workspace.api.put("/connections/crm", { token: "token-of-the-admin" });
  registry.publishVersion("1.1.0");

  await workspace.operator.post("/servers/crm/upgrade");
  await deployment.drainQueue();

  expect((await workspace.api.get("/servers/crm")).package.version).toBe("1.1.0");
  expect(getRefusal(await workspace.agent.call("crm__version_1_1_0"))).toBeUndefined();
});

test("an upgrade that does not start keeps the installed version", async () => {
  const workspace = await setUpWorkspace();
  registry.publishVersion("2.0.0", () => "process.exit(1)");

  await workspace.operator.post("/servers/crm/upgrade");
  await deployment.drainQueue();

  expect((await workspace.api.get("/servers/crm")).problems[0]).toBe(
    "Version 2.0.0 failed to start, so 1.0.0 stays in use.",
  );
  expect(getRefusal(await workspace.agent.call("crm__version_1_0_0"))).toBeUndefined();
  expect(await listArchives(workspace)).toHaveLength(1);
});

test("an installation that outlasts the request continues in the background, once", async () => {
  const { operator } = await createWorkspace();
  const { spec } = deployment.functions.admin;
  const { timeoutSeconds } = spec;
  onTestFinished(() => void Object.assign(spec, { timeoutSeconds }));
  spec.timeoutSeconds = 15;
  const { promise, resolve } = Promise.withResolvers();
  registry.responseDelay = promise;

  expect((await operator.put("/servers/crm", definition)).status).toBe("installing");
  resolve();
  await deployment.drainQueue();

  expect((await operator.get("/servers/crm")).status).toBe("ready");
  expect(takeInvocations().map(({ action }) => action)).toEqual(["install", "run"]);
});

test("a package that does not exist is reported with npm's error", async () => {
  const { api } = await setUpWorkspace({ args: ["--registry", registry.url, "missing"] });

  expect((await api.get("/servers/crm")).problems).toEqual([expect.stringContaining("E404")]);
});

test("a crash, a hang or a flood of output ends in a refusal and a record, and is not retried", async () => {
  const workspace = await setUpWorkspace({ timeoutSeconds: 6 });

  for (const [tool, code] of [
    ["crash", "upstream_unavailable"],
    ["block_event_loop", "upstream_timeout"],
    ["large", "result_too_large"],
    ["flood", "upstream_timeout"],
  ]) {
    takeInvocations();
    const refusal = getRefusal(await workspace.agent.call(`crm__${tool}`, { bytes: 8 * 2 ** 20 }));

    expect(refusal, tool).toMatchObject({ code, may_have_run: true });
    expect(await getLastOutcome(workspace)).toBe(code);
    expect(takeInvocations()).toHaveLength(1);
    expect(getRefusal(await workspace.agent.call("crm__about")), `after ${tool}`).toBeUndefined();
  }
});

test("a hosted call is sealed and verified, and erasure deletes the workspace's items and packages", async () => {
  const workspace = await setUpWorkspace();
  await workspace.agent.call("crm__about");
  await workspace.api.post("/maintenance");
  expect(await workspace.api.get("/audit/verify")).toMatchObject({
    ok: true,
    sealedThrough: expect.any(String),
  });
  expect(await listArchives(workspace)).toHaveLength(1);

  await workspace.operator.patch("", { status: "suspended" });
  await workspace.operator.delete(`?confirm=${workspace.id}`);
  await deployment.drainQueue();

  expect(await listArchives(workspace)).toEqual([]);
  for (const TableName of (await deployment.dynamodb.listTables()).TableNames) {
    const { Items } = await deployment.dynamodb.scan({ TableName });
    expect(Items.filter(({ pk }) => pk.S.startsWith(`${workspace.id}#`))).toEqual([]);
  }
});
