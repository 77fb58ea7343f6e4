import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type BenchServer, loadCatalog } from "#bench/support/catalogs.ts";
import { assertResponseContains, createRpcClient, type RpcClient } from "#bench/support/client.ts";
import type { Operation } from "#bench/support/measure.ts";
import type { TestWorkspace } from "#test/support/clients.ts";
import { startDynalite } from "#test/support/dynalite.ts";
import {
  createTextResult,
  type Fixture,
  type FixtureOptions,
  type FixtureServer,
  startFixtureServer,
} from "#test/support/fixture-server.ts";
import { spawnGateway } from "#test/support/process.ts";
import type { JsonObject } from "#util/json.ts";

const ECHO = {
  name: "echo",
  description: "Returns its text",
  inputSchema: { type: "object", properties: { text: { type: "string" }, repeat: { type: "number" } } },
};

export type GatewayProcess = Awaited<ReturnType<typeof spawnGateway>>;

/** The fixtures of one benchmark section. Everything started through it is stopped when the section ends. */
export interface BenchmarkEnvironment {
  fixture: Fixture;
  /** The one upstream that every gateway calls. */
  echo: FixtureServer;
  catalogFile: string | undefined;
  loadCatalog(size: number): BenchServer[];
  addUpstream(options: FixtureOptions): FixtureServer;
  createDirectory(): string;
  addCleanup(cleanup: () => unknown): void;
  startGateway(store?: "embedded" | "dynalite"): Promise<GatewayProcess>;
  /** Creates a workspace with `echo` as server `up`, plus `catalog`. Its rate limit is never reached. */
  createWorkspace(
    gateway: Pick<GatewayProcess, "createWorkspace">,
    catalog?: readonly BenchServer[],
  ): Promise<TestWorkspace>;
}

export async function runInEnvironment(
  catalogFile: string | undefined,
  section: (environment: BenchmarkEnvironment) => Promise<void>,
): Promise<void> {
  const fixture = await startFixtureServer();
  const tempDirectory = mkdtempSync(join(tmpdir(), "toolgate-bench-"));
  const cleanups: (() => unknown)[] = [() => rmSync(tempDirectory, { recursive: true }), fixture.close];

  // The newest protocol revision that every peer supports.
  const addUpstream = (options: FixtureOptions): FixtureServer =>
    fixture.add({ era: "2025-06-18", record: false, ...options });
  const echo = addUpstream({
    tools: [ECHO],
    prompts: [{ name: "greet" }],
    resources: [{ name: "notes", uri: "notes://today" }],
    onCall: ({ arguments: { text, repeat = 1 } }) => createTextResult(String(text).repeat(Number(repeat))),
  });

  const environment: BenchmarkEnvironment = {
    fixture,
    echo,
    addUpstream,
    catalogFile,
    loadCatalog: (size) => loadCatalog(size, catalogFile),
    createDirectory: () => mkdtempSync(join(tempDirectory, "data-")),
    addCleanup: (cleanup) => cleanups.push(cleanup),

    async startGateway(store = "embedded") {
      const dynalite = store === "dynalite" ? await startDynalite() : undefined;
      const gateway = await spawnGateway(environment.createDirectory(), {
        args: dynalite ? ["--dynamodb", dynalite.url] : [],
      });
      cleanups.push(() => dynalite?.close(), gateway.stop);
      return gateway;
    },

    async createWorkspace(gateway, catalog = []) {
      const workspace = await gateway.createWorkspace();
      await workspace.api.put("/limits/default", { per: "principal", calls: 1e9, windowSeconds: 60 });
      await workspace.addServer("up", echo);

      const servers = catalog.map(({ name, tools }) => [name, { url: addUpstream({ tools }).url }]);
      await workspace.api.post("/configuration", {
        text: JSON.stringify({ servers: Object.fromEntries(servers) }),
      });
      return workspace;
    },
  };

  try {
    await section(environment);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

/** Returns an operation that calls `echo` with unique text, via `createParams`, and checks the response. */
export function createEchoOperation(
  rpc: RpcClient,
  createParams: (args: JsonObject) => JsonObject,
  repeat?: number,
): Operation {
  let count = 0;
  return () => {
    const text = `hello ${String(count++).padStart(9, "0")}.`;
    return assertResponseContains(rpc("tools/call", createParams({ text, repeat })), text);
  };
}

/** Returns a call with an API key, session, rationale, policy, rate limit and durable audit record. */
export async function createGovernedCall(
  { agent, key }: TestWorkspace,
  { era, repeat }: { era?: string; repeat?: number } = {},
): Promise<Operation> {
  const call = {
    name: "up__echo",
    session_id: await agent.getSessionId(),
    rationale: "The user asked to hear it again",
  };
  return createEchoOperation(
    createRpcClient(agent.url, { key, era }),
    (args) => ({ name: "mcp__call_tool", arguments: { ...call, arguments: args } }),
    repeat,
  );
}

/** Opens a session, and returns a search in it that must find a tool. */
export async function createSearchOperation(
  { agent, key }: Pick<TestWorkspace, "agent" | "key">,
  getNextQuery: () => string | undefined,
): Promise<Operation> {
  const [rpc, session_id] = [createRpcClient(agent.url, { key }), await agent.getSessionId()];
  return () =>
    assertResponseContains(
      rpc("tools/call", { name: "mcp__search_tools", arguments: { query: getNextQuery(), session_id } }),
      String.raw`\"tools\":[{`,
    );
}

export function createRoundRobin<Value>(values: readonly Value[]): () => Value | undefined {
  let index = 0;
  return () => values[index++ % values.length];
}
