import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { type Deployment, deployLocally } from "#test/support/aws/deployment.ts";
import { CUSTOM_DOMAIN } from "#test/support/aws/template.ts";
import { runToolgate } from "#test/support/cli.ts";
import { connectSdkClient, createGatewayClient, getRefusal, parseResultJson } from "#test/support/clients.ts";
import { createTextResult, type Fixture, startFixtureServer } from "#test/support/fixture-server.ts";

const OPENSEARCH_URL = process.env.TOOLGATE_TEST_OPENSEARCH;
const TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const TOOLS = [
  { name: "create_invoice", description: "Bill a customer", inputSchema: { type: "object" } },
  { name: "list_customers", inputSchema: { type: "object" }, annotations: { readOnlyHint: true } },
];

describe.each([
  { api: "an HTTP API", context: {}, streams: false },
  { api: "a streaming REST API", context: CUSTOM_DOMAIN, streams: true },
])("the synthesized functions behind $api", ({ context, streams }) => {
  let deployment: Deployment;
  let fixture: Fixture;

  const getLogs = () => Object.values(deployment.functions).flatMap((lambda) => lambda.logs);
  const sumMetric = (name) => getLogs().reduce((sum, line) => sum + Number(JSON.parse(line)[name] ?? 0), 0);
  const refreshIndex = () => fetch(`${OPENSEARCH_URL}/toolgate-tools/_refresh`, { method: "POST" });
  const getFirstHit = async (workspace) => (await workspace.agent.search("bill a customer")).tools[0]?.name;
  const getLastCall = async (workspace) => (await workspace.api.get("/audit?kind=call")).items[0];

  /** The first queries of a cold JVM can exceed the search timeout, after which the function backs off. */
  async function waitUntilOpenSearchAnswers(workspace) {
    async function isAnsweredByOpenSearch() {
      await refreshIndex();
      const fallbackCount = sumMetric("SearchFallbacks");
      await getFirstHit(workspace);
      return sumMetric("SearchFallbacks") === fallbackCount;
    }
    await vi.waitUntil(isAnsweredByOpenSearch, { timeout: 120_000, interval: 1000 });
  }

  async function setUpWorkspace(options = {}) {
    const workspace = await createGatewayClient(deployment.url, deployment.operatorKey).createWorkspace();
    const server = fixture.add({ tools: TOOLS, ...options });
    await workspace.addServer("crm", server, {
      auth: { type: "headers", headers: { "X-Key": "private-key" } },
    });
    return { workspace, server };
  }

  beforeAll(async () => {
    expect(OPENSEARCH_URL, "Run `source .ci/opensearch.sh` first.").toBeDefined();
    deployment = await deployLocally({ context, openSearchUrl: OPENSEARCH_URL });
    fixture = await startFixtureServer();
  });
  afterEach(() => {
    expect(deployment.deniedRequests.splice(0)).toEqual([]);
    const lines = Object.values(deployment.functions).flatMap((lambda) => lambda.logs.splice(0));
    expect(lines.filter((line) => /private-|"ERROR"/.test(line) || !line.startsWith("{"))).toEqual([]);
  });
  afterAll(() => Promise.all([deployment?.close(), fixture?.close()]));

  test.each([1, 2])("serve an SDK %i client from a search to a sealed audit record", async (version) => {
    const { workspace, server } = await setUpWorkspace();
    const member = await workspace.addPrincipal("ada@example.com");
    await waitUntilOpenSearchAnswers(workspace);
    const client = await connectSdkClient(version, `${deployment.url}/w/${workspace.id}/mcp`, member.key);
    const callTool = (name, args, _meta) => client.callTool({ name, arguments: args, _meta });
    const [fallbackCount, callCount] = [sumMetric("SearchFallbacks"), sumMetric("Calls")];

    const { session_id, tools } = parseResultJson(
      await callTool("mcp__search_tools", { query: "bill", objective: "Bill" }),
    );
    const [{ name }] = tools;
    const descriptions = parseResultJson(await callTool("mcp__describe_tools", { names: [name] }));
    const request = { name, arguments: { to: "private-é語" }, session_id, rationale: "It is due" };
    const result = await callTool("mcp__call_tool", request, { traceparent: TRACEPARENT });
    await client.close();

    expect(descriptions.tools[0].name).toBe("crm__create_invoice");
    expect(result.structuredContent.arguments).toEqual({ to: "private-é語" });
    expect(server.calls[0].headers["x-key"]).toBe("private-key");
    expect(server.calls[0].params._meta.traceparent).toBe(TRACEPARENT);
    expect(await getLastCall(workspace)).toMatchObject({
      principal: "ada@example.com",
      outcome: "ok",
      objective: "Bill",
    });

    expect(
      deployment.searchProxy.requests.findLast(({ signer }) => signer === "mcp").response.body,
    ).toContain("create_invoice");
    expect([sumMetric("SearchFallbacks"), sumMetric("Calls")]).toEqual([fallbackCount, callCount + 1]);

    await workspace.api.post("/maintenance");
    expect(await workspace.api.get("/audit/verify")).toMatchObject({
      ok: true,
      sealedThrough: expect.any(String),
    });
  });

  test("support scripts, conditions, approvals, per-user tokens and stateful servers", async () => {
    const { workspace } = await setUpWorkspace({ era: "2025-11-25", sessions: true });
    await workspace.addServer("mail", fixture.add(), { auth: { type: "user-token" } });
    await workspace.api.put("/connections/mail", { token: "private-token" });
    await workspace.api.put("/policies/big", {
      effect: "approve",
      who: ["*"],
      tools: ["*"],
      when: "has(args.big)",
    });
    const { agent } = await workspace.addPrincipal("ada");

    const { approval_id } = getRefusal(await agent.call("crm__create_invoice", { big: 1 }));
    await workspace.api.post(`/approvals/${approval_id}`, { decision: "approve" });
    expect(getRefusal(await agent.call("crm__create_invoice", { big: 1 }))).toBeUndefined();

    const script = {
      code: 'return (await call("mail__echo", {})).name',
      objective: "Mail",
      rationale: "Test",
    };
    expect(
      parseResultJson(await workspace.createAgent("/mcp?tools=code").tool("mcp__run_code", script)).result,
    ).toBe("echo");
  });

  test("respond on every path, with or without a body", async () => {
    const { workspace } = await setUpWorkspace();
    const getStatus = async (path, init) => (await fetch(deployment.url + path, init)).status;
    const notification = {
      method: "POST",
      headers: { authorization: `Bearer ${workspace.key}`, "content-type": "application/json" },
      body: '{"jsonrpc":"2.0","method":"notifications/initialized"}',
    };

    expect(await workspace.createAgent("/mcp/").listNames()).toContain("mcp__call_tool");
    expect(await workspace.createAgent(`/w/${workspace.id}/servers/crm/mcp`).listNames()).toContain(
      "create_invoice",
    );
    expect(await getStatus("/mcp", notification)).toBe(202);
    expect(await getStatus(`/w/${workspace.id}/servers/crm/mcp/.well-known/oauth-protected-resource`)).toBe(
      200,
    );
    expect(await getStatus("/health")).toBe(200);
    expect(await workspace.api.send("GET", "/audit/export?format=jsonl&kind=code")).toMatchObject({
      status: 200,
      text: streams ? "\n" : "",
    });
    expect(await getStatus("/health", { method: "HEAD" })).toBe(200);
    expect(await getStatus("/", { redirect: "manual" })).toBe(302);
    expect((await workspace.operator.send("PUT", "/servers/local", { command: "true" })).status).toBe(400);
  });

  test("delete the principal named in the path, and not one whose name is a prefix of it", async () => {
    const { workspace } = await setUpWorkspace();
    const guest = "ada#EXT#@example.com";
    await Promise.all([workspace.addPrincipal("ada"), workspace.addPrincipal(guest)]);

    expect((await workspace.api.send("DELETE", `/principals/${encodeURIComponent(guest)}`)).status).toBe(204);
    expect((await workspace.api.get("/principals")).items.map(({ name }) => name)).toEqual(["ada", "admin"]);
  });

  test("reject a principal name that API Gateway cannot pass in a path", async () => {
    const { workspace } = await setUpWorkspace();
    expect((await workspace.api.send("POST", "/keys", { principal: "ada?x" })).status).toBe(
      streams ? 201 : 400,
    );
  });

  test("serve Studio, its test calls, and routes that load a parser lazily", async () => {
    const { workspace } = await setUpWorkspace();
    const page = await (await fetch(`${deployment.url}/studio/`)).text();
    const script = new URL(/<script[^>]* src="([^"]+)"/.exec(page)[1], `${deployment.url}/studio/`);
    const gzipResponse = await fetch(script, { headers: { "accept-encoding": "gzip" } });
    const identityResponse = await fetch(script, { headers: { "accept-encoding": "identity" } });

    expect(gzipResponse.headers.get("content-encoding")).toBe("gzip");
    expect(await gzipResponse.text()).toBe(await identityResponse.text());

    const testCall = await workspace.api.post("/calls", {
      tool: "crm__list_customers",
      rationale: "To try it",
    });
    expect(testCall.result.structuredContent.name).toBe("list_customers");

    const document =
      "{openapi: 3.1.0, info: {title: Pets, version: one}, paths: {/pets: {get: {operationId: list}}}}";
    const pets = await workspace.api.put("/servers/pets", { openapi: { document, baseUrl: fixture.origin } });
    expect(pets.toolCount).toBe(1);
    expect((await workspace.api.send("GET", "/configuration")).text).toContain("pets");
  });

  test("return upstream_timeout and finalize the audit record before the Lambda timeout", async () => {
    const { workspace } = await setUpWorkspace({ onCall: (_, { cancellation }) => cancellation });
    await workspace.agent.getSessionId();
    const { spec } = deployment.functions.mcp;
    const { timeoutSeconds } = spec;
    onTestFinished(() => Object.assign(spec, { timeoutSeconds }));
    spec.timeoutSeconds = 8;

    const refusal = getRefusal(await workspace.agent.call("crm__create_invoice"));

    expect(refusal).toMatchObject({ code: "upstream_timeout", may_have_run: true });
    expect((await getLastCall(workspace)).outcome).toBe("upstream_timeout");
  });

  test(`${streams ? "return" : "reject"} a result that exceeds 6 MB after JSON escaping`, async () => {
    const { workspace } = await setUpWorkspace({ onCall: () => createTextResult('"'.repeat(2_000_000)) });

    const result = await workspace.agent.call("crm__create_invoice");

    expect(getRefusal(result)?.code).toBe(streams ? undefined : "result_too_large");
    expect((await getLastCall(workspace)).outcome).toBe(streams ? "ok" : "result_too_large");
  });

  test("sync, rebuild a lost index and erase a workspace on the schedule", async () => {
    const { workspace: deletedWorkspace } = await setUpWorkspace();
    await deletedWorkspace.agent.call("crm__create_invoice");
    await deletedWorkspace.operator.patch("", { status: "suspended" });
    await deletedWorkspace.operator.delete(`?confirm=${deletedWorkspace.id}`);

    const { workspace } = await setUpWorkspace();
    await fetch(`${OPENSEARCH_URL}/toolgate-tools-1`, { method: "DELETE" });
    const fallbackCount = sumMetric("SearchFallbacks");
    expect(await getFirstHit(workspace)).toBe("crm__create_invoice");
    expect(sumMetric("SearchFallbacks")).toBe(fallbackCount + 1);

    await deployment.triggerSchedule();
    expect(await deployment.drainQueue()).toEqual(
      expect.arrayContaining([
        { type: "maintain", workspace: workspace.id, dueTimes: [] },
        { type: "erase", workspace: deletedWorkspace.id },
      ]),
    );
    const { TOOLGATE_QUEUE_URL: QueueUrl, ...variables } = deployment.functions.worker.spec.environment;
    const sync = { type: "sync", workspace: workspace.id, server: "crm" };
    await deployment.sqs.sendMessage({ QueueUrl, MessageBody: JSON.stringify(sync) });
    expect(await deployment.drainQueue()).toEqual([sync]);

    await Promise.all([refreshIndex(), deployment.functions.mcp.stop()]);
    expect(await getFirstHit(workspace)).toBe("crm__create_invoice");
    expect(sumMetric("SearchFallbacks")).toBe(fallbackCount + 1);

    for (const table of ["CONFIG", "STATE", "AUDIT"]) {
      const { Items } = await deployment.dynamodb.scan({ TableName: variables[`TOOLGATE_${table}_TABLE`] });
      expect(Items.filter(({ pk }) => pk.S.startsWith(`${deletedWorkspace.id}#`))).toEqual([]);
    }
  });

  if (streams) {
    test("accept a request that would exceed 6 MB after JSON escaping", async () => {
      const { workspace, server } = await setUpWorkspace({ onCall: () => createTextResult("done") });

      await workspace.agent.call("crm__create_invoice", { text: '"'.repeat(1_900_000) });

      expect(server.calls[0].arguments.text).toHaveLength(1_900_000);
    });

    test("forward progress while the call is still running", async () => {
      const completion = Promise.withResolvers();
      const { workspace } = await setUpWorkspace({
        onCall(_, { progress }) {
          progress({ progress: 1 });
          return completion.promise;
        },
      });
      const client = await connectSdkClient(2, `${deployment.url}/mcp?tools=full`, workspace.key);

      const result = await client.callTool(
        { name: "crm__create_invoice" },
        { onprogress: () => completion.resolve(createTextResult("done")) },
      );
      await client.close();

      expect(result.content[0].text).toBe("done");
    });
    return;
  }

  test("pass toolgate doctor", async () => {
    const { workspace } = await setUpWorkspace();
    const { json } = await runToolgate(["doctor", deployment.url, "--key", workspace.key, "--json"]);

    expect(json.filter(({ status }) => status !== "ok")).toEqual([]);
  });

  test("accept a rotated operator key without a deployment", async () => {
    const getStatus = async (key) =>
      (await createGatewayClient(deployment.url, key).operator.send("GET", "/workspaces")).status;
    expect(await getStatus(deployment.operatorKey)).toBe(200);

    const SecretId = deployment.functions.admin.spec.environment.TOOLGATE_OPERATOR_SECRET;
    await deployment.secrets.putSecretValue({ SecretId, SecretString: "a-new-operator-key\n" });

    await expect.poll(() => getStatus("a-new-operator-key"), { timeout: 60_000, interval: 1000 }).toBe(200);
    expect(await getStatus(deployment.operatorKey)).toBe(401);
  });
});
