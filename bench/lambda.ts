import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import dynalite from "dynalite";
import { build } from "esbuild";
import { deployLocally } from "#test/support/aws/deployment.ts";
import { recordRoundTrips } from "#test/support/aws/proxy.ts";
import { createLambdaFunction, type LambdaFunction } from "#test/support/aws/runtime.ts";
import { startFixtureServer } from "#test/support/fixture-server.ts";
import { LAMBDA_BUNDLE } from "../scripts/build-aws.ts";
import type { Recording } from "./lambda-baseline.ts";
import { countCapacityUnits, MB_PER_CORE, PRICES, sum } from "./lambda-cost.ts";
import { printHostedCommandResults } from "./lambda-runner.ts";
import { createScenario, type Scenario } from "./lambda-scenario.ts";
import { compareWarmCalls } from "./lambda-warm-calls.ts";
import {
  getCpuMs,
  getMemoryMb,
  measureInterleaved,
  measureOperation,
  type Sample,
} from "./support/measure.ts";
import { printTable } from "./support/report.ts";

/** Three DynamoDB round trips of 6 ms and an upstream response of 10 ms. Only real AWS could measure them. */
const ASSUMED_IO_WAIT_MS = 3 * 6 + 10;
/** The size of an API Gateway access log line, and CloudWatch's overhead per log event. */
const ACCESS_LOG_BYTES = 140;
const LOG_LINE_OVERHEAD = 26;
const COUNTED_CALLS = 1000;

const { values: options } = parseArgs({
  options: {
    sizes: { type: "string", default: "50,3000,20000" },
    rounds: { type: "string", default: "15" },
    against: { type: "string" },
  },
});

const store = dynalite({ createTableMs: 0 });
await once(store.listen(0, "127.0.0.1"), "listening");
const fixture = await startFixtureServer();
const directory = await mkdtemp(join(tmpdir(), "toolgate-baseline-"));

// A call sends no request to OpenSearch, and the bundle is the same without it.
const aws = await deployLocally({
  context: { search: "none" },
  dynamoUrl: `http://127.0.0.1:${store.address().port}`,
});
const { mcp } = aws.functions;
const baseline = createLambdaFunction({ ...mcp.spec, directory });

async function measureColdStart(target: LambdaFunction, scenario: Scenario): Promise<Sample> {
  await target.stop();
  const startTime = performance.now();
  await scenario.call(target);
  const elapsedMs = performance.now() - startTime;
  return { cpuMs: sum(target.getProcessIds().map(getCpuMs)), p50Ms: elapsedMs, p99Ms: elapsedMs };
}

async function compareColdStarts(size: number, scenario: Scenario): Promise<Record<string, number>> {
  await measureColdStart(mcp, scenario);
  const stopRecording = recordRoundTrips(aws.awsProxy, 50);
  await measureColdStart(mcp, scenario);
  const recording: Recording = { upstream: scenario.upstream, tool: "echo", roundTrips: stopRecording() };
  await writeFile(join(directory, "recording.json"), JSON.stringify(recording));

  const getMedian = await measureInterleaved(
    { toolgate: () => measureColdStart(mcp, scenario), sdks: () => measureColdStart(baseline, scenario) },
    Number(options.rounds),
  );
  const [toolgate, sdks] = [getMedian("toolgate"), getMedian("sdks")];

  return {
    tools: size,
    "AWS requests": recording.roundTrips.flat().length,
    "Toolgate, ms": toolgate.p50Ms,
    "SDKs alone, ms": sdks.p50Ms,
    ratio: toolgate.p50Ms / sdks.p50Ms,
    "ratio of CPU time": toolgate.cpuMs / sdks.cpuMs,
    "Toolgate, CPU ms": toolgate.cpuMs,
    [`the same at ${mcp.spec.memorySize} MB, derived`]: (toolgate.cpuMs * MB_PER_CORE) / mcp.spec.memorySize,
    "memory, MB": sum(mcp.getProcessIds().map((pid) => getMemoryMb(pid).current)),
  };
}

async function printCost(scenario: Scenario): Promise<void> {
  const [pid = 0] = mcp.getProcessIds();
  const calls = { count: COUNTED_CALLS, seconds: 600 };
  await measureOperation(pid, () => scenario.call(mcp), calls);
  await scenario.runMaintenance();

  aws.awsProxy.requests = [];
  mcp.logs.length = 0;
  const warm = await measureOperation(pid, () => scenario.call(mcp), calls);
  const callUnits = countCapacityUnits(aws.awsProxy.requests.splice(0));
  await scenario.runMaintenance();
  const sealingUnits = countCapacityUnits(aws.awsProxy.requests);

  const gigabytes = mcp.spec.memorySize / 1024;
  const billedMs = Math.ceil((warm.cpuMs * MB_PER_CORE) / mcp.spec.memorySize + ASSUMED_IO_WAIT_MS);
  const logBytes = sum(mcp.logs.map((line) => line.length + LOG_LINE_OVERHEAD)) / COUNTED_CALLS;

  const lines: [string, number, number][] = [
    ["HTTP API requests", 1, PRICES.httpApiRequest],
    ["Lambda requests", 1, PRICES.lambdaRequest],
    [`Lambda ms, at ${warm.cpuMs.toFixed(1)} ms of CPU`, billedMs, (gigabytes * PRICES.armGbSecond) / 1000],
    ["DynamoDB read units", callUnits.read / COUNTED_CALLS, PRICES.readUnit],
    ["DynamoDB write units", callUnits.write / COUNTED_CALLS, PRICES.writeUnit],
    ["read units, to seal and index", sealingUnits.read / COUNTED_CALLS, PRICES.readUnit],
    ["write units, to seal and index", sealingUnits.write / COUNTED_CALLS, PRICES.writeUnit],
    ["bytes of logs and metrics", logBytes + ACCESS_LOG_BYTES + LOG_LINE_OVERHEAD, PRICES.logByte],
  ];
  const rows = lines.map(([item, amount, price]) => ({ item, "per call": amount, $: amount * price * 1e6 }));

  const totalDollars = sum(rows.map((row) => row.$));
  const dollarsPerSecond = gigabytes * PRICES.armGbSecond * 1e6;

  printTable(`Cost per million governed calls, at ${mcp.spec.memorySize} MB`, [
    ...rows,
    { item: "total", $: totalDollars },
    { item: "each second that a server takes adds", $: dollarsPerSecond },
    { item: "total, with a server that takes one second", $: totalDollars + dollarsPerSecond },
    // A record is written twice and stored once.
    { item: "bytes stored", "per call": (callUnits.bytes / 2 + sealingUnits.bytes) / COUNTED_CALLS },
  ]);
}

try {
  await build({ ...LAMBDA_BUNDLE, entryPoints: { index: "bench/lambda-baseline.ts" }, outdir: directory });

  const rows: Record<string, number>[] = [];
  let largest: Scenario | undefined;
  for (const size of options.sizes.split(",").map(Number)) {
    largest = await createScenario(aws, fixture, size);
    rows.push(await compareColdStarts(size, largest));
  }
  printTable("From process start to the first answered call", rows);
  if (largest) await printCost(largest);
  if (options.against) await compareWarmCalls(aws, fixture, options.against, Number(options.rounds));
  await printHostedCommandResults(aws, Number(options.rounds));
} finally {
  await Promise.all([aws.close(), baseline.stop(), fixture.close(), rm(directory, { recursive: true })]);
  store.closeAllConnections();
  store.close(() => {});
}
