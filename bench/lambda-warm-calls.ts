import { resolve } from "node:path";
import type { Deployment } from "#test/support/aws/deployment.ts";
import { createLambdaFunction, type LambdaFunction } from "#test/support/aws/runtime.ts";
import type { Fixture } from "#test/support/fixture-server.ts";
import { createScenario, type Scenario } from "./lambda-scenario.ts";
import { measureInterleaved, measureOperation, type Sample } from "./support/measure.ts";
import { printTable } from "./support/report.ts";

const TOOL_COUNT = 50;
const WARM_UP_CALLS = 1000;
const CALLS_PER_ROUND = 100;

/** Compares a warm call's CPU time with that of another build, whose `dist` directory is `otherDist`. */
export async function compareWarmCalls(
  aws: Deployment,
  fixture: Fixture,
  otherDist: string,
  rounds: number,
): Promise<void> {
  const { mcp, admin } = aws.functions;
  const otherMcp = createLambdaFunction({ ...mcp.spec, directory: resolve(otherDist, "lambda/mcp") });

  /** An older build may not read this one's data, so the other build's functions create its workspace. */
  async function createOtherScenario(): Promise<Scenario> {
    await using directories = new AsyncDisposableStack();
    for (const target of [mcp, admin]) {
      const { name, directory } = target.spec;
      directories.defer(() => replaceBundle(target, directory));
      await replaceBundle(target, resolve(otherDist, "lambda", name));
    }
    return await createScenario(aws, fixture, TOOL_COUNT, "other-build");
  }

  function measureCalls(scenario: Scenario, target: LambdaFunction, count: number): Promise<Sample> {
    aws.awsProxy.requests = [];
    const [pid = 0] = target.getProcessIds();
    return measureOperation(pid, () => scenario.call(target), { count, seconds: 600 });
  }

  try {
    const otherScenario = await createOtherScenario();
    const scenario = await createScenario(aws, fixture, TOOL_COUNT, "this-build");
    await otherScenario.call(otherMcp);
    await measureCalls(otherScenario, otherMcp, WARM_UP_CALLS);
    await measureCalls(scenario, mcp, WARM_UP_CALLS);

    const getMedian = await measureInterleaved(
      {
        current: () => measureCalls(scenario, mcp, CALLS_PER_ROUND),
        other: () => measureCalls(otherScenario, otherMcp, CALLS_PER_ROUND),
      },
      rounds,
    );
    const [current, other] = [getMedian("current").cpuMs, getMedian("other").cpuMs];
    printTable("A warm call", [{ "CPU ms": current, "the other build's": other, ratio: current / other }]);
  } finally {
    await otherMcp.stop();
  }
}

async function replaceBundle(target: LambdaFunction, directory: string): Promise<void> {
  await target.stop();
  target.spec.directory = directory;
}
