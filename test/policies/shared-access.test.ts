import { expect, onTestFinished, test, vi } from "vitest";
import { clearCaches } from "#core/caches.ts";
import { getCompactAccess } from "#core/policy/compact-access.ts";
import { getEffectiveAccess } from "#core/policy/effective-access.ts";
import { getPrincipalPolicies } from "#core/policy/policies.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

test.each([
  ['tool.name == "crm__find"', true, ["crm__find"], ["crm__find"]],
  ['principal.role == "member"', true, ["crm__find", "crm__save"], ["crm__find", "crm__save"]],
  ['principal.name == "ada"', false, ["crm__find", "crm__save"], []],
  ['[principal].exists(p, p.name == "bob")', false, [], ["crm__find", "crm__save"]],
])(
  "with the condition %s, two principals share one cached access: %s",
  async (when, isShared, ...toolNames) => {
    const { id, api, addServer } = await testEnvironment.createWorkspace();
    await addServer("crm", testEnvironment.fixture.add({ tools: ["find", "save"] }));
    await api.put("/policies/everyone", { effect: "allow", who: ["*"], tools: ["*"], when });
    const { gateway } = testEnvironment;
    const workspace = await loadWorkspace(gateway.table, id);

    const accesses = [];
    for (const name of ["ada", "bob"]) {
      const principal = { name, role: "member", groups: [], incarnation: name };
      accesses.push(await getEffectiveAccess(gateway, { workspace, principal }));
    }

    expect(accesses[0] === accesses[1]).toBe(isShared);
    expect(accesses.map(({ tools }) => [...(tools.get("crm") ?? [])])).toEqual(toolNames);
  },
);

// Two servers of two tools each. A server's resources are a third target, and the only read-only one.
// A condition that reads `principal` is first evaluated once without a tool.
test.each([
  ['tool.name.endsWith("find")', 6, 0],
  ['"sales" in principal.groups && tool.name.endsWith("find")', 1, 1],
  ["tool.server in principal.groups", 3, 3],
  ["tool.name.contains(principal.name)", 7, 7],
])(
  "the condition %s is evaluated %d times for the first caller, %d for another, and then never",
  async (when, firstCount, otherCount) => {
    const { id, api, addServer } = await testEnvironment.createWorkspace();
    for (const name of ["crm", "mail"])
      await addServer(name, testEnvironment.fixture.add({ tools: ["find", "save"] }));
    await api.put("/policies/everyone", { effect: "allow", who: ["*"], tools: ["*"], when });
    await api.put("/policies/own", { effect: "deny", who: ["principal:bob"], tools: ["mail__*"] });
    const { gateway } = testEnvironment;
    const workspace = await loadWorkspace(gateway.table, id);
    const [ada, bob] = ["ada", "bob"].map((name) => ({
      name,
      role: "member",
      groups: [name],
      incarnation: name,
    }));
    const { rules } = await getPrincipalPolicies(gateway.table, workspace, ada);
    const evaluate = vi.spyOn(rules[0].condition, "evaluate");

    const evaluationCounts = [];
    for (const principal of [ada, bob, ada, bob]) {
      evaluate.mockClear();
      await getCompactAccess(gateway, { workspace, principal });
      evaluationCounts.push(evaluate.mock.calls.length);
    }
    expect(evaluationCounts).toEqual([firstCount, otherCount, 0, 0]);
  },
);

/** Each of `count` callers may use one of 2,000 tools, and has searched once. */
async function createCallersWithOwnTool(count: number) {
  const workspace = await testEnvironment.createWorkspace();
  const { api, addServer, addPrincipal } = workspace;
  await addServer(
    "crm",
    testEnvironment.fixture.add({ tools: Array.from({ length: 2000 }, (_, index) => `find_${index}`) }),
  );
  const when = 'tool.name == "crm__find_" + principal.name';
  await api.put("/policies/everyone", { effect: "allow", who: ["*"], tools: ["*"], when });

  const callers = await Promise.all(Array.from({ length: count }, (_, index) => addPrincipal(String(index))));
  for (const { agent } of callers) await agent.search("find");
  return { api, callers };
}

test("callers who search in turn each find only their own tool, and no access is computed again or expanded", async () => {
  const { callers } = await createCallersWithOwnTool(20);
  const { accessMasks, effectiveAccess } = testEnvironment.gateway.table.caches;
  const spies = [vi.spyOn(accessMasks, "set"), vi.spyOn(effectiveAccess, "set")];
  onTestFinished(() => void vi.restoreAllMocks());

  for (const [index, { agent }] of callers.entries())
    expect((await agent.search("find")).tools).toMatchObject([{ name: `crm__find_${index}` }]);
  expect(spies.map(({ mock }) => mock.calls.length)).toEqual([0, 0]);
});

test("the context estimate counts each caller's own tools, and caches no access or catalog", async () => {
  const { api, callers } = await createCallersWithOwnTool(3);
  const { result } = await callers[0].createAgent("/mcp?tools=full").rpc("tools/list");
  const definition = result.tools.find(({ name }) => name === "crm__find_0");
  const { table } = testEnvironment.gateway;
  clearCaches(table);

  expect(await api.get("/usage/context")).toMatchObject({
    sessions: 3,
    fullBytes: 3 * JSON.stringify(definition).length,
  });
  const { accessMasks, effectiveAccess, catalogSnapshots } = table.caches;
  expect([accessMasks.size, effectiveAccess.size, catalogSnapshots.size]).toEqual([0, 0, 0]);
});

test("a context estimate that takes more than 20 s is refused, and names the cause", async () => {
  const { api } = await createCallersWithOwnTool(3);
  const { table } = testEnvironment.gateway;
  const getMask = table.caches.targetMasks.get.bind(table.caches.targetMasks);
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers().restoreAllMocks());
  vi.spyOn(table.caches.targetMasks, "get").mockImplementation((key) => {
    vi.advanceTimersByTime(21_000);
    return getMask(key);
  });

  await expect(api.get("/usage/context")).rejects.toThrow(
    "Estimating the context saved for 3 principals took more than 20 s.",
  );
});
