import { mock } from "node:test";
import { startServer } from "#app/serve.ts";
import { writeRecord } from "#audit/records/audit-record.ts";
import { countCapacityUnits, PRICES } from "#bench/lambda-cost.ts";
import { printTable } from "#bench/support/report.ts";
import { clearCaches } from "#core/caches.ts";
import type { Gateway } from "#core/gateway.ts";
import { acquireSchedulerLease, SCHEDULE_INTERVAL_MINUTES } from "#core/jobs/scheduler.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { createJsonLinesTelemetry } from "#local/telemetry.ts";
import { startAwsProxy } from "#test/support/aws/proxy.ts";
import { createGatewayClient, OPERATOR_KEY } from "#test/support/clients.ts";
import { startDynalite } from "#test/support/dynalite.ts";
import { runScheduleCycle } from "#test/support/scheduler.ts";
import { DAY, HOUR, MINUTE } from "#util/size-limits.ts";
import type { BenchmarkEnvironment } from "./environment.ts";

const SAMPLED_WORKSPACES = 4;
const PRICED_WORKSPACES = 10_000;
const DAYS_PER_MONTH = 30;
const CYCLES_PER_DAY = DAY / (SCHEDULE_INTERVAL_MINUTES * MINUTE);

/** The simulation skips most cycles, since one with nothing due costs the same at any time. */
const SIMULATED_CYCLE_MS = 2 * HOUR;
const SETTLING_DAYS = 3;

/** An hour, which includes syncs and the indexing of seals. */
const ACTIVE_CYCLES = 12;

type Row = Record<string, string | number>;

/** Counts the DynamoDB capacity units of idle workspaces over a simulated day, and prices a month of them. */
export async function benchmarkIdleCost(environment: BenchmarkEnvironment): Promise<void> {
  mock.timers.enable({ apis: ["Date"], now: Date.now() });
  environment.addCleanup(() => mock.timers.reset());

  const rows = [];
  for (const serverCount of [1, 5]) rows.push(...(await measureIdleDay(environment, serverCount)));
  printTable("Idle workspaces on DynamoDB", rows);
}

async function measureIdleDay(environment: BenchmarkEnvironment, serverCount: number): Promise<Row[]> {
  const dynalite = await startDynalite();
  const proxy = await startAwsProxy(() => dynalite.url);
  const { gateway, origin, close } = await startServer({
    data: environment.createDirectory(),
    host: "127.0.0.1",
    port: 0,
    dynamodb: proxy.url,
    operatorKey: OPERATOR_KEY,
    telemetry: createJsonLinesTelemetry(console.error),
    overrideAdapters: (adapters) => ({ ...adapters, jobs: { send: async () => undefined } }),
  });
  for (const cleanup of [dynalite.close, proxy.close, close]) environment.addCleanup(cleanup);

  async function countUnits(action: () => Promise<unknown>): Promise<{ read: number; write: number }> {
    // So many workspaces do not fit in a worker's caches.
    clearCaches(gateway.table);
    proxy.requests.length = 0;
    await action();
    return countCapacityUnits(proxy.requests);
  }

  await runScheduleCycle(gateway);
  const emptyCycle = await countUnits(() => runScheduleCycle(gateway));
  const renewal = await countUnits(() => acquireSchedulerLease(gateway.table, "holder"));
  const standby = await countUnits(() => acquireSchedulerLease(gateway.table, "standby"));

  const tools = environment.loadCatalog(20).flatMap((server) => server.tools);
  const ids = Array.from({ length: SAMPLED_WORKSPACES }, (_, index) => `tenant-${index}`);
  for (const id of ids) {
    const workspace = await createGatewayClient(origin).createWorkspace({ id });
    for (let index = 0; index < serverCount; index++)
      await workspace.addServer(`server-${index}`, environment.addUpstream({ tools }));
    await workspace.agent.search("invoice");
  }
  const owners = await Promise.all(ids.map((id) => loadWorkspace(gateway.table, id)));
  let activeJobCount = 0;
  const activeUnits = await countUnits(async () => {
    for (let cycle = 0; cycle < ACTIVE_CYCLES; cycle++) {
      mock.timers.tick(DAY / CYCLES_PER_DAY);
      for (const owner of owners)
        await writeRecord(gateway, owner, { principal: "admin", kind: "call" }, "ok", Date.now());
      clearCaches(gateway.table);
      activeJobCount += (await runScheduleCycle(gateway)).length;
    }
  });
  for (let day = 0; day < SETTLING_DAYS; day++) await simulateDay(gateway);

  let counts = { cycles: 0, jobs: 0 };
  const dayUnits = await countUnits(async () => {
    counts = await simulateDay(gateway);
  });

  const workspacesRow = createRow(
    `10,000 idle workspaces, ${serverCount} × ${tools.length} tools`,
    PRICED_WORKSPACES,
    {
      read: (dayUnits.read - counts.cycles * emptyCycle.read) / SAMPLED_WORKSPACES,
      write: dayUnits.write / SAMPLED_WORKSPACES,
      jobs: counts.jobs / SAMPLED_WORKSPACES,
    },
  );
  if (serverCount > 1) return [workspacesRow];

  const createCycleRow = (name: string, count: number, read: number, write: number, jobs: number): Row =>
    createRow(name, count, {
      read: read * CYCLES_PER_DAY,
      write: write * CYCLES_PER_DAY,
      jobs: jobs * CYCLES_PER_DAY,
    });
  return [
    createCycleRow("the scheduler, with its lease", 1, emptyCycle.read + renewal.read, renewal.write, 1),
    createCycleRow("each further serve process", 1, standby.read, standby.write, 0),
    createCycleRow(
      "one workspace with a record in every cycle",
      1,
      (activeUnits.read / ACTIVE_CYCLES - emptyCycle.read) / SAMPLED_WORKSPACES,
      activeUnits.write / ACTIVE_CYCLES / SAMPLED_WORKSPACES,
      activeJobCount / ACTIVE_CYCLES / SAMPLED_WORKSPACES,
    ),
    workspacesRow,
  ];
}

async function simulateDay(gateway: Gateway): Promise<{ cycles: number; jobs: number }> {
  const counts = { cycles: DAY / SIMULATED_CYCLE_MS, jobs: 0 };
  for (let cycle = 0; cycle < counts.cycles; cycle++) {
    mock.timers.tick(SIMULATED_CYCLE_MS);
    clearCaches(gateway.table);
    counts.jobs += (await runScheduleCycle(gateway)).length;
  }
  return counts;
}

function createRow(name: string, count: number, perDay: { read: number; write: number; jobs: number }): Row {
  return {
    cost: name,
    "read units a day, each": perDay.read,
    "write units": perDay.write,
    jobs: perDay.jobs,
    "$ a month": count * DAYS_PER_MONTH * (perDay.read * PRICES.readUnit + perDay.write * PRICES.writeUnit),
  };
}
