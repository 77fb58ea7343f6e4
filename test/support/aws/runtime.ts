import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { startListening } from "./loopback.ts";
import { signalProcessTree } from "./process-tree.ts";
import { getServicePath } from "./services.ts";

export const MAX_PAYLOAD_BYTES = 6_291_556;

export interface FunctionSpec {
  name: string;
  directory: string;
  handler: string;
  timeoutSeconds: number;
  memorySize: number;
  environment: Record<string, string>;
  /** Tenant isolation mode: every invocation needs a tenant id. */
  isolatesTenants?: boolean;
}

export interface LambdaFunction {
  /** Mutable: new instances use the new settings, and each invocation uses the current timeout. */
  spec: FunctionSpec;
  /** Returns the complete response, and passes each chunk to `onData` as it arrives, then an empty one. */
  invoke(event: unknown, onData?: (chunk: Buffer) => void, tenantId?: string): Promise<Buffer>;
  logs: string[];
  /** Returns the process ids of the running instances. */
  getProcessIds(): number[];
  /** Stops every instance, so that the next invocation is a cold start. */
  stop(): Promise<void>;
}

interface ExecutionEnvironment {
  processId: number;
  invoke: LambdaFunction["invoke"];
  stop(): Promise<void>;
}

/** Runs a bundle under Lambda's runtime client: one request at a time per process, suspended while idle. */
export function createLambdaFunction(spec: FunctionSpec): LambdaFunction {
  const logs: string[] = [];
  const instances = new Set<ExecutionEnvironment>();
  const idleInstancesByTenant = new Map<string | undefined, ExecutionEnvironment[]>();

  return {
    spec,
    logs,
    getProcessIds: () => [...instances].map(({ processId }) => processId),

    async invoke(event, onData, tenantId) {
      const idleInstances = idleInstancesByTenant.getOrInsert(tenantId, []);
      const instance = idleInstances.pop() ?? (await startInstance(spec, logs));
      instances.add(instance);
      try {
        const response = await instance.invoke(event, onData, tenantId);
        idleInstances.push(instance);
        return response;
      } catch (error) {
        instances.delete(instance);
        await instance.stop();
        throw new Error(`${spec.name} failed: ${error}\n${logs.slice(-5).join("\n")}`);
      }
    },

    async stop() {
      await Promise.all([...instances].map((instance) => instance.stop()));
      instances.clear();
      idleInstancesByTenant.clear();
    },
  };
}

/** The bootstrap script of Lambda's Node.js runtimes gives a tenth of the memory size to the young generation. */
function getHeapFlags(memorySize: number): string[] {
  const newSpaceMb = Math.floor(memorySize / 10);
  return [
    "--expose-gc",
    `--max-semi-space-size=${Math.floor(newSpaceMb / 2)}`,
    `--max-old-space-size=${memorySize - newSpaceMb}`,
  ];
}

async function startInstance(spec: FunctionSpec, logs: string[]): Promise<ExecutionEnvironment> {
  const events = new EventEmitter();
  const waitForEvent = (name: string, signal?: AbortSignal): Promise<unknown[]> =>
    once(events, name, { signal });
  let pendingNextResponse: ServerResponse | undefined;

  async function handleRuntimeApiRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (request.url?.endsWith("/next")) {
      pendingNextResponse = response;
      events.emit("ready");
    } else if (request.url?.endsWith("/response")) {
      for await (const chunk of request) events.emit("data", chunk);
      events.emit("data", Buffer.alloc(0));
      response.writeHead(202).end();
    } else {
      emitError(new Error((await buffer(request)).toString()));
      response.writeHead(202).end();
    }
  }
  const emitError = (error: unknown): unknown =>
    events.listenerCount("error") > 0 && events.emit("error", error);
  const api = await startListening(
    createServer((request, response) => handleRuntimeApiRequest(request, response).catch(emitError)),
  );

  // Each execution environment has its own /tmp.
  const tempDirectory = await mkdtemp(join(tmpdir(), "toolgate-lambda-"));
  const child = spawn(
    process.execPath,
    [
      ...getHeapFlags(spec.memorySize),
      getServicePath("runtime-client/node_modules/aws-lambda-ric/index.mjs"),
    ],
    {
      cwd: spec.directory,
      env: {
        ...spec.environment,
        TMPDIR: tempDirectory,
        _HANDLER: spec.handler,
        LAMBDA_TASK_ROOT: spec.directory,
        AWS_LAMBDA_RUNTIME_API: api.host,
        AWS_LAMBDA_FUNCTION_NAME: spec.name,
        AWS_LAMBDA_FUNCTION_VERSION: "$LATEST",
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(spec.memorySize),
        AWS_LAMBDA_LOG_GROUP_NAME: spec.name,
        AWS_LAMBDA_LOG_STREAM_NAME: spec.name,
        AWS_LAMBDA_LOG_FORMAT: "JSON",
        AWS_EXECUTION_ENV: "AWS_Lambda_nodejs26.x",
      },
    },
  );
  for (const input of [child.stdout, child.stderr])
    createInterface({ input }).on("line", (line) => logs.push(line));
  const exitPromise = once(child, "close").then(() => emitError(new Error("The runtime exited.")));

  const processId = child.pid ?? 0;
  const sendSignal = (signal: NodeJS.Signals): void => {
    if (child.exitCode === null && child.signalCode === null) signalProcessTree(processId, signal);
  };

  return {
    processId,

    async invoke(event, onData, tenantId) {
      if (pendingNextResponse === undefined) await waitForEvent("ready");
      const chunks: Buffer[] = [];
      events.removeAllListeners("data").on("data", (chunk) => {
        chunks.push(chunk);
        onData?.(chunk);
      });

      sendSignal("SIGCONT");
      pendingNextResponse?.writeHead(200, {
        "content-type": "application/json",
        "lambda-runtime-aws-request-id": randomUUID(),
        "lambda-runtime-deadline-ms": Date.now() + spec.timeoutSeconds * 1000,
        "lambda-runtime-invoked-function-arn": spec.name,
        ...(tenantId && { "lambda-runtime-aws-tenant-id": tenantId }),
      });
      pendingNextResponse?.end(JSON.stringify(event));

      await waitForEvent("ready", AbortSignal.timeout(spec.timeoutSeconds * 1000));
      sendSignal("SIGSTOP");
      return Buffer.concat(chunks);
    },

    async stop() {
      sendSignal("SIGKILL");
      await exitPromise;
      await Promise.all([api.close(), rm(tempDirectory, { recursive: true, force: true })]);
    },
  };
}
