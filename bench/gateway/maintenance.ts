import { fork } from "node:child_process";
import { once } from "node:events";
import { getCpuMs, getQuantile, measureOperation, type Sample } from "#bench/support/measure.ts";
import { printTable } from "#bench/support/report.ts";
import { startAwsProxy } from "#test/support/aws/proxy.ts";
import { createGatewayClient } from "#test/support/clients.ts";
import { startDynalite } from "#test/support/dynalite.ts";
import { spawnGateway } from "#test/support/process.ts";
import { type BenchmarkEnvironment, createGovernedCall } from "./environment.ts";

const WORKSPACE_COUNT = 10_000;
const CYCLE_TIMEOUT_MS = 600_000;

const SESSION_COUNT = 800;
const PRINCIPAL_COUNT = 40;
const PARTITION_WRITES_PER_SECOND = 1000;

/** Measures one cycle over `WORKSPACE_COUNT` workspaces with unsealed records, and calls' latency meanwhile. */
export async function benchmarkMaintenance(environment: BenchmarkEnvironment): Promise<void> {
  const child = fork(new URL("maintained-gateway.ts", import.meta.url), [environment.createDirectory()]);
  environment.addCleanup(() => {
    child.disconnect();
    return once(child, "exit");
  });
  const [origin] = await once(child, "message");
  const { pid = 0 } = child;
  async function sendCommand(command: "schedule" | "count"): Promise<number> {
    child.send(command);
    return (await once(child, "message"))[0];
  }

  const client = createGatewayClient(origin);
  const call = await createGovernedCall(await environment.createWorkspace(client));
  async function addActiveWorkspace(): Promise<void> {
    const workspace = await client.createWorkspace();
    await workspace.addServer("up", environment.echo);
    await workspace.createAgent("/mcp?tools=full").tool("up__echo", { text: "hello" });
  }
  await measureOperation(pid, addActiveWorkspace, {
    count: WORKSPACE_COUNT - 1,
    inFlight: 16,
    seconds: 1200,
  });

  const sampleCalls = (): Promise<Sample> => measureOperation(pid, call, { count: 1e6, seconds: 2 });
  await measureOperation(pid, call, { count: 5000, inFlight: 16 });
  const samples: Record<"without" | "during", Sample[]> = { without: [], during: [] };
  for (let round = 0; round < 3; round++) samples.without.push(await sampleCalls());

  const [startedAt, startCpuMs] = [performance.now(), getCpuMs(pid)];
  let maintainedCount = await sendCommand("schedule");
  while (maintainedCount < WORKSPACE_COUNT && performance.now() < startedAt + CYCLE_TIMEOUT_MS) {
    samples.during.push(await sampleCalls());
    maintainedCount = await sendCommand("count");
  }
  const [elapsedMs, cpuMs] = [performance.now() - startedAt, getCpuMs(pid) - startCpuMs];
  for (let round = 0; round < 3; round++) samples.without.push(await sampleCalls());

  const getMedian = (phase: keyof typeof samples, field: keyof Sample): number =>
    getQuantile(
      samples[phase].map((sample) => sample[field]),
      0.5,
    );
  printTable("One maintenance cycle over active workspaces, with one call in flight throughout", [
    {
      "workspaces maintained": maintainedCount,
      seconds: Math.round(elapsedMs / 1000),
      "CPU seconds, with the calls'": Math.round(cpuMs / 1000),
      "a call's p50 ms": getMedian("during", "p50Ms"),
      "× p50 without": getMedian("during", "p50Ms") / getMedian("without", "p50Ms"),
      "p99 ms": getMedian("during", "p99Ms"),
      "× p99 without": getMedian("during", "p99Ms") / getMedian("without", "p99Ms"),
    },
  ]);
}

/** Counts the writes of one `serve --dynamodb` process by partition, for one workspace. */
export async function benchmarkShards(environment: BenchmarkEnvironment): Promise<void> {
  const dynalite = await startDynalite();
  const proxy = await startAwsProxy(() => dynalite.url);
  const gateway = await spawnGateway(environment.createDirectory(), { args: ["--dynamodb", proxy.url] });
  for (const cleanup of [dynalite.close, proxy.close, gateway.stop]) environment.addCleanup(cleanup);

  const workspace = await environment.createWorkspace(gateway);
  const members = await Promise.all(
    Array.from({ length: PRINCIPAL_COUNT }, (_, index) => workspace.addPrincipal(`member-${index}`)),
  );
  proxy.requests.length = 0;
  await Promise.all(
    members.map(async ({ agent }) => {
      for (let index = 0; index < SESSION_COUNT / PRINCIPAL_COUNT; index++) {
        const { session_id } = await agent.search("echo");
        await agent.call("up__echo", { text: "hello" }, { session_id });
      }
    }),
  );

  const writtenItems = proxy.requests
    .filter(({ operation }) => operation === "PutItem")
    .map(({ body }): { pk: { S: string }; val: { S: string } } => JSON.parse(body).Item);
  function createRow(name: string, kind: string, valueText = ""): Record<string, string | number> {
    const items = writtenItems.filter(
      ({ pk, val }) => pk.S.split("#")[1] === kind && val.S.includes(valueText),
    );
    const writeCounts = [...Map.groupBy(items, ({ pk }) => pk.S).values()].map(({ length }) => length);
    const maxWriteCount = Math.max(...writeCounts);
    return {
      "writes of": name,
      partitions: writeCounts.length,
      "the busiest one's share": maxWriteCount / items.length,
      "limit, a second": Math.round((PARTITION_WRITES_PER_SECOND * SESSION_COUNT) / maxWriteCount),
    };
  }
  printTable(`Partitions of one process, over ${SESSION_COUNT} sessions of one call each`, [
    createRow("calls' records", "record", '"kind":"call"'),
    createRow("the session list", "session-shard"),
  ]);
}
