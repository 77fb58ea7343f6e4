import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { createCachedTable } from "#core/caches.ts";
import { startGateway, useGateway } from "#test/support/gateway.ts";
import { getAvailableMemoryBytes } from "#util/available-memory.ts";

const testEnvironment = useGateway();

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

test.each([
  ["300", 0, 300 * 2 ** 20],
  ["300", 200_000_000, 200_000_000],
  [undefined, 200_000_000, 200_000_000],
])(
  "with a Lambda size of %s MB and a container limit of %d bytes, %d are available",
  (size, limit, expected) => {
    vi.stubEnv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", size);
    vi.spyOn(process, "constrainedMemory").mockReturnValue(limit);
    expect(getAvailableMemoryBytes()).toBe(expected);
  },
);

test("workspaces that are searched in turn stay cached if the available memory allows it", async () => {
  // 2 MB of definitions per workspace.
  const tools = Array.from({ length: 10 }, (_, index) => ({
    name: `find_${index}`,
    inputSchema: { type: "object", examples: ["x".repeat(200_000)] },
  }));
  const workspaces = [];
  for (let count = 0; count < 3; count++) {
    const workspace = await testEnvironment.createWorkspace();
    await workspace.addServer("crm", testEnvironment.fixture.add({ tools }));
    workspaces.push(workspace);
  }

  const snapshotReadCounts = [];
  for (const availableBytes of [128_000_000, 512_000_000]) {
    let snapshotReadCount = 0;
    const instance = await startGateway({
      ...testEnvironment.shared,
      overrideAdapters(adapters) {
        const get: typeof adapters.table.get = (keys) => {
          snapshotReadCount += keys.filter(({ partition }) => partition.endsWith("#snapshot")).length;
          return adapters.table.get(keys);
        };
        const table = createCachedTable({ ...adapters.table, get }, availableBytes);
        return { ...adapters, table, jobs: { send: async () => undefined } };
      },
    });
    onTestFinished(instance.close);

    for (const _round of ["first", "second"]) {
      snapshotReadCount = 0;
      for (const { id, key } of workspaces) await instance.createClients(id, key).agent.search("find");
    }
    snapshotReadCounts.push(snapshotReadCount);
  }
  expect(snapshotReadCounts).toEqual([3, 0]);
});

test("a superseded snapshot of the rules or of a bucket leaves its cache", async () => {
  const { api, agent, addServer } = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add();
  const { ruleSnapshots, bucketSnapshots, serverLists } = testEnvironment.gateway.table.caches;
  const cacheSizes = [];

  for (const version of ["a", "b", "c"]) {
    await addServer("crm", server, { title: version });
    await api.put("/policies/hide", { effect: "deny", who: ["*"], tools: [`crm__${version}`] });
    await agent.search("echo");
    cacheSizes.push([ruleSnapshots.size, bucketSnapshots.size, serverLists.size]);
  }
  expect(cacheSizes[2]).toEqual(cacheSizes[0]);
});
