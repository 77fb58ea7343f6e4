// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the variables of configuration files.
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { applyConfiguration } from "#admin/configuration/apply.ts";
import { getConfigurationJsonSchema } from "#admin/configuration/schema.ts";
import { toListedName } from "#core/servers/names.ts";
import { findWorkspace } from "#core/workspaces/workspace.ts";
import { createOpenApiDocument } from "#test/openapi/fixtures.ts";
import { createCliRunner, writeTempFiles } from "#test/support/cli.ts";
import { getRefusal, OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { spawnGateway } from "#test/support/process.ts";

const testEnvironment = useGateway();

async function setUpWorkspace(key?: string) {
  const workspace = await testEnvironment.createWorkspace();
  const toolgate = createCliRunner(testEnvironment.url, key ?? workspace.key, workspace.id);
  return {
    workspace,
    toolgate,
    apply: (stdin: string, flags = "", env = {}) => toolgate(`apply - ${flags}`.trim(), { stdin, env }),
    exportFile: async () => (await toolgate("export")).stdout,
    getRevision: async () => (await findWorkspace(testEnvironment.gateway.table, workspace.id))?.revision,
  };
}

/** Creates a workspace with every kind of entry, and a secret in every field that can contain one. */
async function createPopulatedWorkspace() {
  const source = await setUpWorkspace(OPERATOR_KEY);
  const { api, operator, addServer } = source.workspace;
  const crm = testEnvironment.fixture.add({
    authorize: ({ authorization }) => authorization === "Bearer s3cret-header",
  });

  await addServer("docs", testEnvironment.fixture.add(), {
    title: "Dócs: #1",
    description: "Costs ${PRICE}\nor less",
    changes: "accept",
    timeoutSeconds: 2.5,
    tools: { echo: { pinned: true, keywords: ["yes", "007"] } },
  });
  await addServer("crm", crm, {
    auth: { type: "headers", headers: { Authorization: "Bearer s3cret-header" } },
  });
  await addServer("maps", { url: `${testEnvironment.fixture.add().url}?region=eu&key=s3cret-query` });
  await addServer("mail", testEnvironment.fixture.add(), {
    auth: { type: "user-oauth", clientId: "id", clientSecret: "s3cret-client" },
  });
  await operator.put("/servers/local", {
    command: "no-such-command",
    args: ["${HOME}", "--token", "s3cret-argument", "--key=s3cret", "s3cret7b8e4a60b5d1c2"],
    env: { PASSWORD: "s3cret-env" },
  });
  await api.put(
    "/servers/pets",
    JSON.stringify({
      openapi: {
        baseUrl: testEnvironment.fixture.origin,
        document: createOpenApiDocument({ "/a": { get: { "x-maximum": 1 } } }),
      },
    }).replace(":1}", ":9223372036854775807}"),
  );

  await api.put("/policies/sales", {
    effect: "allow",
    who: ["group:Équipe A"],
    tools: ["*"],
    when: 'tool.name != "${x}"',
  });
  await api.put("/limits/daily", { per: "workspace", calls: 100, windowSeconds: 86_400 });
  await api.delete("/policies/everyone");
  await api.put("/settings", {
    requireSession: true,
    webhook: { url: `${testEnvironment.fixture.origin}/hook`, secret: "s3cret-hook" },
  });
  await api.put("/sign-in", {
    issuer: testEnvironment.fixture.origin,
    clientId: "gate",
    clientSecret: "s3cret-sign-in",
  });
  return { ...source, crm };
}

test("an export round-trips through an empty workspace, and apply is idempotent", async () => {
  const source = await createPopulatedWorkspace();
  const file = await source.exportFile();
  expect(file).not.toContain("s3cret");
  expect(file).toContain("x-maximum: 9223372036854775807");

  const copy = await setUpWorkspace(OPERATOR_KEY);
  expect((await copy.apply(file)).code).toBe(0);
  expect(await copy.exportFile()).toBe(file);

  for (const { apply, getRevision } of [source, copy]) {
    const before = await getRevision();
    expect(await apply(file, "--prune")).toMatchObject({ code: 0, stdout: "Nothing to change.\n" });
    expect(await getRevision()).toBe(before);
  }
});

describe("secrets", () => {
  async function createWorkspaceWithSecret() {
    const source = await setUpWorkspace();
    const crm = testEnvironment.fixture.add();
    await source.workspace.addServer("crm", crm, {
      auth: { type: "headers", headers: { "X-Key": "first" } },
    });
    return { ...source, crm, file: await source.exportFile() };
  }

  test("a server is not contacted until its secret is set", async () => {
    const { crm, file } = await createWorkspaceWithSecret();
    const { workspace, apply } = await setUpWorkspace();
    crm.requests.length = 0;

    expect((await apply(file)).stderr).toContain("TOOLGATE_SECRET_CRM__HEADERS_X_KEY");
    expect((await workspace.api.post("/servers/crm/sync")).status).toBe("unauthorized");
    expect(crm.requests).toEqual([]);

    await apply(file, "", { TOOLGATE_SECRET_CRM__HEADERS_X_KEY: "second" });
    await workspace.agent.call("crm__echo");
    expect(crm.calls[0].headers["x-key"]).toBe("second");
  });

  test("a stored secret is preserved by other changes, and a new secret is masked in the diff", async () => {
    const { workspace, apply, crm, file } = await createWorkspaceWithSecret();
    await apply(file.replace("    auth:", "    category: sales\n    auth:"));
    await workspace.agent.call("crm__echo");
    expect(crm.calls[0].headers["x-key"]).toBe("first");

    const { stdout } = await apply(file.replace(/\$\{\w+\}/, "${CRM_KEY}"), "--dry-run", {
      CRM_KEY: "second",
    });
    expect(stdout).toContain("auth.headers.X-Key:\n      - ********\n      + ********");
    expect(stdout).not.toMatch(/first|second/);
  });

  test("a stored secret is not sent to a server's new URL", async () => {
    const { apply, crm, file } = await createWorkspaceWithSecret();
    const otherServer = testEnvironment.fixture.add();

    expect(await apply(file.replace(crm.url, otherServer.url))).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("cannot be reused"),
    });
    expect(otherServer.requests).toEqual([]);
  });

  test("an unset variable does not overwrite a working server's secret", async () => {
    const { apply, file } = await createWorkspaceWithSecret();
    expect((await apply(file.replace("X-Key:", "X-Other:"))).stderr).toContain(
      "needs a secret that is not stored",
    );
  });
});

test("apply prints the diff, and removes entries only with --prune", async () => {
  const { workspace, apply, exportFile } = await setUpWorkspace();
  await workspace.addServer("old", testEnvironment.fixture.add());
  const { url } = testEnvironment.fixture.add();
  const file = `servers:\n  docs: {url: "${url}"}\npolicies:\n  everyone: {effect: allow, who: [group:staff], tools: ["*"]}\n`;
  const before = await exportFile();

  expect((await apply(file, "--dry-run --prune")).stdout.split("\n")).toEqual([
    "+ servers.docs",
    `    + url: ${url}`,
    "- servers.old",
    "~ policies.everyone",
    "    who:",
    '      - ["*"]',
    '      + ["group:staff"]',
    "- limits.default",
    "",
    "Rules, without the new servers' tools:",
    "  policies.everyone matches 1 tool",
    "",
    "Consequences:",
    "  Access changes for 1 of 1 person or agent. This counts only the tools that the servers have now.",
    "  admin: Loses 1 tool (old__echo)",
    "",
    "4 changes to apply. Nothing was changed.",
    "",
  ]);
  expect(await exportFile()).toBe(before);

  expect((await apply(file, "--json")).json).toMatchObject({
    applied: true,
    kept: ["limits.default", "servers.old"],
    servers: [{ name: "docs", status: "ready" }],
  });
  expect(getRefusal(await workspace.agent.call("docs__echo")).code).toBe("unknown_tool");

  await apply(file, "--prune");
  expect((await workspace.api.get("/servers")).items.map(({ name }) => name)).toEqual(["docs"]);
});

test("a webhook that the settings omit is removed only with --prune", async () => {
  const { workspace, apply } = await setUpWorkspace();
  const url = `${testEnvironment.fixture.origin}/hook`;
  await workspace.api.put("/settings", { webhook: url });

  await apply("settings: {requireSession: true}");
  expect(await workspace.api.get("/settings")).toMatchObject({ requireSession: true, webhook: { url } });
  await apply("settings: {requireSession: true}", "--prune");
  expect((await workspace.api.get("/settings")).webhook).toBeUndefined();
});

test("a stale plan is not applied", async () => {
  const { workspace } = await setUpWorkspace();
  const request = { text: "servers: {}", prune: true };
  const { digest } = await workspace.api.post("/configuration/plan", request);

  await workspace.addServer("new", testEnvironment.fixture.add());
  expect((await workspace.api.send("POST", "/configuration", { ...request, digest })).status).toBe(409);
  expect((await workspace.api.get("/servers")).items).toHaveLength(1);
});

test.each([
  [
    "policies:\n  p: {effect: deny, who: ['*'], tools: ['*'],\n      when: 'args.n >'}",
    2,
    "Line 5: policies.p.when: not a valid condition",
  ],
  [
    "  slow:\n    url: http://127.0.0.1:1\n    timeoutSeconds: 9999",
    2,
    "Line 5: servers.slow.timeoutSeconds: a call gets at most",
  ],
  ["  local:\n    command: node", 3, "Line 3: servers.local: Only the operator"],
])("a rejected entry (%#) prevents the whole file from being applied", async (fileSuffix, code, message) => {
  const { apply, getRevision } = await setUpWorkspace();
  const before = await getRevision();

  expect(
    await apply(`servers:\n  good: {url: "${testEnvironment.fixture.add().url}"}\n${fileSuffix}`),
  ).toMatchObject({
    code,
    stderr: expect.stringContaining(message),
  });
  expect(await getRevision()).toBe(before);
});

test("a rule that names a tool alias of a server in the same file is rejected", async () => {
  const { apply, getRevision } = await setUpWorkspace();
  const name = "a".repeat(60);
  const before = await getRevision();

  const servers = `servers: {crm: {url: "${testEnvironment.fixture.add({ tools: [name] }).url}"}}`;
  const { stderr } = await apply(
    `${servers}\npolicies: {p: {effect: deny, who: "*", tools: ${toListedName(`crm__${name}`)}}}`,
  );
  expect(stderr).toContain("is an alias. Use the tool's full name.");
  expect(await getRevision()).toBe(before);
});

test("servers whose catalog cannot be fetched before the deadline are saved, and synced in the background", async () => {
  const { workspace } = await setUpWorkspace();
  const { gateway } = testEnvironment;
  const storedWorkspace = await findWorkspace(gateway.table, workspace.id);

  const text = `servers: {late: {url: "${testEnvironment.fixture.add().url}"}}`;
  const applyOptions = {
    gateway,
    workspace: storedWorkspace,
    hasHostAccess: false,
    deadline: Date.now() + 1000,
  };
  const { servers } = await applyConfiguration(applyOptions, { text, values: {}, prune: false });

  expect(servers[0].problems).toEqual([expect.stringContaining("not been fetched yet")]);
  await expect
    .poll(async () => (await workspace.api.get("/servers/late")).status, { timeout: 20_000 })
    .toBe("ready");
});

test("serve --config accepts an export, and exits on an invalid file", async () => {
  const { workspace, exportFile } = await setUpWorkspace();
  await workspace.addServer("docs", testEnvironment.fixture.add());
  const text = await exportFile();
  const serveWithConfig = (file: string) =>
    spawnGateway(join(writeTempFiles(), "data"), {
      args: ["--config", writeTempFiles({ "toolgate.yaml": file })],
    });

  const gatewayProcess = await serveWithConfig(text);
  onTestFinished(() => gatewayProcess.stop());
  expect((await createCliRunner(gatewayProcess.url, OPERATOR_KEY)("export")).stdout).toBe(text);

  await expect(serveWithConfig(text.replace("url:", "ulr:"))).rejects.toThrow(
    /exit 2: .*line 7: servers.docs.ulr: unknown field/s,
  );
});

test("an auditor may export, and only an admin may apply", async () => {
  const { workspace } = await setUpWorkspace();
  const createCliForRole = async (role: string) =>
    createCliRunner(testEnvironment.url, (await workspace.addPrincipal(role, { role })).key);
  const [auditor, member] = [await createCliForRole("auditor"), await createCliForRole("member")];

  const runs = [
    await auditor("export"),
    await auditor("apply -", { stdin: "servers: {}" }),
    await member("export"),
  ];
  expect(runs.map(({ code }) => code)).toEqual([0, 3, 3]);
});

test("the JSON Schema is served without authentication", async () => {
  const schema = await (await fetch(`${testEnvironment.url}/api/v1/configuration.schema.json`)).json();
  expect(schema).toEqual(getConfigurationJsonSchema());
});
