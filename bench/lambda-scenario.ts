import { createHttpApiEvent } from "#test/support/aws/api-gateway.ts";
import type { Deployment } from "#test/support/aws/deployment.ts";
import type { LambdaFunction } from "#test/support/aws/runtime.ts";
import type { Fixture } from "#test/support/fixture-server.ts";
import { loadCatalog } from "./support/catalogs.ts";
import { assertResponseContains, createRpcClient } from "./support/client.ts";

export interface Scenario {
  upstream: string;
  /** One governed call, with one limit and a shared credential. */
  call(target: LambdaFunction): Promise<unknown>;
  runMaintenance(): Promise<unknown>;
}

/** Creates the workspace `id` with `toolCount` tools, and a session in it. */
export async function createScenario(
  aws: Deployment,
  fixture: Fixture,
  toolCount: number,
  id = `tools-${toolCount}`,
): Promise<Scenario> {
  async function sendAdminRequest(method: "POST" | "PUT", path: string, body: object): Promise<string> {
    const response = await fetch(`${aws.url}/api/v1/workspaces${path}`, {
      method,
      headers: { authorization: `Bearer ${aws.operatorKey}`, "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
    return response.text();
  }

  const { adminKey: key } = JSON.parse(await sendAdminRequest("POST", "", { id }));
  await sendAdminRequest("PUT", `/${id}/limits/default`, {
    per: "principal",
    calls: 1_000_000,
    windowSeconds: 60,
  });

  const auth = { type: "headers", headers: { authorization: "Bearer shared" } };
  const servers = [...loadCatalog(toolCount - 1).slice(0, 1999), { name: "crm", tools: ["echo"] }];
  let upstream = "";
  for (const { name, tools } of servers) {
    const server = fixture.add({ tools, era: "2025-11-25", record: false });
    server.sessions.set("existing-session", { state: {} });
    upstream = server.url;
    await sendAdminRequest("PUT", `/${id}/servers/${name}`, { url: upstream, auth });
    aws.awsProxy.requests = [];
  }

  const createEvent = await prepareCallEvent(aws, key);
  return {
    upstream,
    call: (target) => assertResponseContains(target.invoke(createEvent()).then(String), "structuredContent"),
    runMaintenance: () => sendAdminRequest("POST", `/${id}/maintenance`, {}),
  };
}

async function prepareCallEvent(aws: Deployment, key: string): Promise<() => unknown> {
  const objective = "Reconcile last month's invoices with the payments in the bank statement";
  const sessionResponse = await createRpcClient(`${aws.url}/mcp`, { key })("tools/call", {
    name: "mcp__initialise",
    arguments: { objective },
  });
  const call = {
    name: "crm__echo",
    arguments: { text: "hello" },
    session_id: /mcp_session_\w+/.exec(sessionResponse)?.[0],
    rationale: "Look up the customer that this invoice was sent to",
  };
  const message = {
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "mcp__call_tool", arguments: call },
  };
  const headers = {
    authorization: `Bearer ${key}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
    "mcp-protocol-version": "2025-11-25",
  };
  return () =>
    createHttpApiEvent(
      { method: "POST", headers },
      new URL(`${aws.url}/mcp`),
      Buffer.from(JSON.stringify(message)),
    );
}
