import assert from "node:assert/strict";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { getRefusal, parseResultJson, type TestWorkspace } from "./clients.ts";
import { createTextResult, type Fixture, type FixtureOptions, HANDLED } from "./fixture-server.ts";

const COMMAND = join(import.meta.dirname, "fixture-command.mjs");

interface LargeResultContext {
  workspace: TestWorkspace;
  fixture: Fixture;
  /** The approximate size of each result. */
  bytes: number;
  /** Added to the server's registration. */
  settings?: object;
}

/** Registers a server, and returns a function that fetches one large result and throws unless it is complete. */
type LargeResultPath = (context: LargeResultContext) => Promise<() => Promise<void>>;

/** One character outside Latin-1 makes V8 store the whole string in two bytes per character. */
export function createLargeText(bytes: number): string {
  return `→${"0123456789abcdef".repeat(bytes / 16)}`;
}

/** Responds to `method` with `result`, which is serialized once so that the server's own memory stays small. */
export function createLargeResultOptions(
  result: object,
  { method = "tools/call", format = "json" as "json" | "chunked" | "events", headers = {} } = {},
): FixtureOptions {
  const resultJson = Buffer.from(JSON.stringify(result));
  const isEvents = format === "events";

  return {
    era: "2025-11-25",
    record: false,
    onRequest(request, { response }) {
      if (request.method !== method) return undefined;
      const prefix = `${isEvents ? "data: " : ""}{"jsonrpc":"2.0","id":${request.id},"result":`;
      response.writeHead(200, {
        ...headers,
        "content-type": isEvents ? "text/event-stream" : "application/json",
        ...(format === "json" && { "content-length": prefix.length + resultJson.length + 1 }),
      });
      for (const part of [prefix, resultJson]) response.write(part);
      response.end(isEvents ? "}\n\n" : "}");
      return HANDLED;
    },
  };
}

function assertText(actual: unknown, expected: string): void {
  assert.ok(actual === expected, `Expected the whole result, but got: ${String(actual).slice(0, 300)}`);
}

async function addTextServer(
  { workspace, fixture, bytes, settings }: LargeResultContext,
  responseOptions?: Parameters<typeof createLargeResultOptions>[1],
): Promise<string> {
  const text = createLargeText(bytes);
  const server = fixture.add(createLargeResultOptions(createTextResult(text), responseOptions));
  await workspace.addServer("app", server, settings);
  return text;
}

function createToolCall({ agent }: TestWorkspace, text: string, name = "app__echo", args = {}) {
  return async () => assertText((await agent.call(name, args)).content[0].text, text);
}

async function addOpenApiService(context: LargeResultContext, isCompressed: boolean) {
  const { workspace, fixture, bytes, settings } = context;
  const text = createLargeText(bytes);
  const body = isCompressed ? gzipSync(text) : Buffer.from(text);
  const headers = { "content-type": "text/plain", ...(isCompressed && { "content-encoding": "gzip" }) };
  const { url } = fixture.add({
    record: false,
    onRequest(_request, { response }) {
      response.writeHead(200, { ...headers, "content-length": body.length }).end(body);
      return HANDLED;
    },
  });

  const paths = { "/echo": { get: { operationId: "echo", responses: {} } } };
  const document = { openapi: "3.1.0", info: { title: "App", version: "1" }, servers: [{ url }], paths };
  await workspace.api.put("/servers/app", { openapi: { document }, ...settings });
  return createToolCall(workspace, text);
}

/** Every way in which a large result passes through the gateway. */
export const LARGE_RESULT_PATHS: Record<string, LargeResultPath> = {
  JSON: async (context) => createToolCall(context.workspace, await addTextServer(context)),

  "chunked JSON on a closing connection": async (context) =>
    createToolCall(
      context.workspace,
      await addTextServer(context, { format: "chunked", headers: { connection: "close" } }),
    ),

  "an event stream": async (context) =>
    createToolCall(context.workspace, await addTextServer(context, { format: "events" })),

  async "structured rows"({ workspace, fixture, bytes, settings }) {
    const rows = Array.from({ length: bytes / 45 }, (_, id) => ({ id, name: `row ${id}`, tags: [id % 9] }));
    const server = fixture.add(createLargeResultOptions({ content: [], structuredContent: { rows } }));
    await workspace.addServer("app", server, settings);
    return async () =>
      assert.deepEqual((await workspace.agent.call("app__echo")).structuredContent?.rows.at(-1), rows.at(-1));
  },

  async "HTTP+SSE"({ workspace, fixture, bytes, settings }) {
    const text = createLargeText(bytes);
    const resultJson = Buffer.from(JSON.stringify(createTextResult(text)));
    const server = fixture.add({
      era: "2024-11-05",
      record: false,
      onCall({ id, session = "" }) {
        const stream = server.sessions.get(session)?.stream as ServerResponse;
        for (const part of [`data: {"id":${id},"result":`, resultJson, "}\n\n"]) stream.write(part);
        return HANDLED;
      },
    });
    await workspace.addServer("app", server, settings);
    return createToolCall(workspace, text);
  },

  async stdio({ workspace, bytes, settings }) {
    await workspace.operator.put("/servers/app", { command: process.execPath, args: [COMMAND], ...settings });
    return createToolCall(workspace, "é".repeat(bytes / 2), "app__large", { bytes });
  },

  OpenAPI: (context) => addOpenApiService(context, false),
  "OpenAPI with gzip": (context) => addOpenApiService(context, true),

  async "a resource"({ workspace, fixture, bytes, settings }) {
    const [uri, text] = ["file:///report", createLargeText(bytes)];
    const options = createLargeResultOptions({ contents: [{ uri, text }] }, { method: "resources/read" });
    await workspace.addServer("app", fixture.add({ ...options, resources: [{ name: "a", uri }] }), settings);
    return async () =>
      assertText((await workspace.agent.rpc("resources/read", { uri })).result?.contents[0].text, text);
  },

  async "a prompt"({ workspace, fixture, bytes, settings }) {
    const text = createLargeText(bytes);
    const messages = [{ role: "user", content: { type: "text", text } }];
    const options = createLargeResultOptions({ messages }, { method: "prompts/get" });
    await workspace.addServer("app", fixture.add({ ...options, prompts: [{ name: "brief" }] }), settings);
    return async () => {
      const { result } = await workspace.agent.rpc("prompts/get", { name: "app__brief" });
      assertText(result?.messages[0].content.text, text);
    };
  },

  async "a batch of two"(context) {
    const text = await addTextServer(context);
    const call = { jsonrpc: "2.0", method: "tools/call", params: { name: "app__echo" } };
    return async () => {
      const response = await fetch(`${context.workspace.agent.url}?tools=full`, {
        method: "POST",
        headers: { authorization: `Bearer ${context.workspace.key}`, "content-type": "application/json" },
        body: JSON.stringify([1, 2].map((id) => ({ id, ...call }))),
      });
      const responses = JSON.parse(await response.text());
      for (const index of [0, 1]) assertText(responses[index].result?.content[0].text, text);
    };
  },

  async "a script with three calls"(context) {
    // Text of two bytes per character would exceed a script's own memory limit.
    const { bytes: length, workspace, fixture, settings } = context;
    await workspace.addServer(
      "app",
      fixture.add(createLargeResultOptions(createTextResult("x".repeat(length)))),
      settings,
    );
    const agent = workspace.createAgent("/mcp?tools=code");
    const code = `return Promise.all([1, 2, 3].map(() => call("app__echo", {}).then((text) => text.length)))`;
    return async () => {
      const result = await agent.tool("mcp__run_code", { code, objective: "A test", rationale: "To test" });
      assert.deepEqual(parseResultJson(result).result ?? result, [length, length, length]);
    };
  },

  async "the admin API"(context) {
    const text = await addTextServer(context);
    return async () => {
      const { result } = await context.workspace.api.post("/calls", { tool: "app__echo", rationale: "Test" });
      assertText(result.content[0].text, text);
    };
  },

  async "a stored result"(context) {
    const { agent } = context.workspace;
    const { promise: canRespond, resolve } = Promise.withResolvers<void>();
    const text = createLargeText(context.bytes);
    const server = context.fixture.add({ onCall: () => canRespond.then(() => createTextResult(text)) });
    await context.workspace.addServer("app", server, { asyncAfterSeconds: 1 });
    const { result_id } = getRefusal(await agent.call("app__echo"));
    resolve();
    return async () => assertText((await agent.tool("mcp__get_result", { result_id })).content[0].text, text);
  },
};
