import * as fc from "fast-check";
import { beforeAll, describe, expect, test } from "vitest";
import { joinToolFilter, splitToolFilter } from "#core/model/tool-filter.ts";
import { previewPolicies } from "#core/policy/preview/preview.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

const TOOLS = ["read", "list", "write"].map((name) => ({
  name,
  inputSchema: { type: "object" },
  annotations: { readOnlyHint: name !== "write" },
}));
const READERS = { effect: "allow", who: ["group:sales"], tools: ["files__*"], when: "tool.readOnly" };

async function createFilesWorkspace() {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("files", testEnvironment.fixture.add({ tools: TOOLS }));
  await workspace.api.put("/principals/ada", { groups: ["sales"] });
  await workspace.api.put("/principals/bob", { groups: ["sales"] });
  await workspace.api.put("/principals/cy", {});
  await workspace.api.put("/principals/disabled", { groups: ["sales"], disabled: true });
  await workspace.api.put("/principals/auditor", { groups: ["sales"], role: "auditor" });
  return workspace;
}

const listChanges = ({ groups }) =>
  groups.flatMap(({ principals, changes }) =>
    changes.map(({ description }) => `${principals}: ${description}`),
  );

describe("with the policy everyone", () => {
  let workspace: Awaited<ReturnType<typeof createFilesWorkspace>>;
  beforeAll(async () => {
    workspace = await createFilesWorkspace();
  });
  const preview = (policy: object) => workspace.api.post("/policies/new/preview", { ...READERS, ...policy });

  test.each([
    [{}, 'these calls are already allowed by the policy "everyone"'],
    [{ effect: "deny", tools: ["file__*"] }, "no tool matches its patterns"],
    [{ effect: "deny", who: ["principal:disabled"] }, "it applies to nobody who can call tools"],
    [
      { effect: "deny", tools: ["files__write"] },
      "its condition holds for no tool that its subjects can use",
    ],
  ])("the policy %j changes nothing, because %s", async (policy, reason) => {
    expect(await preview(policy)).toEqual({
      summary: `Nothing changes: ${reason}.`,
      affectedCount: 0,
      groups: [],
      isComplete: true,
    });
  });

  test.each([
    [{ effect: "deny", when: "!tool.readOnly" }, "ada,bob: Loses 1 tool"],
    [{ effect: "deny", when: "principal.name == 'bob' && tool.readOnly" }, "bob: Loses 2 tools"],
    [
      { effect: "deny", when: "args.n > 1 && tool.readOnly" },
      "ada,bob: The allowed arguments change for 2 tools",
    ],
    [
      { effect: "deny", when: "tool.name == 'files__list' && args.n > 1" },
      "ada,bob: The allowed arguments change for 1 tool",
    ],
    [{ effect: "approve" }, "ada,bob: Approval becomes required for matching calls to 2 tools"],
    [{ effect: "set", arguments: { n: 1 } }, "ada,bob: The fixed arguments change for 2 tools"],
  ])("the policy %j has the effect %s", async (policy, change) => {
    expect(listChanges(await preview(policy))).toEqual([change]);
  });

  test("a policy on the member role also changes an admin's agent keys", async () => {
    expect((await preview({ effect: "deny", who: ["role:member"] })).groups).toMatchObject([
      { principals: ["ada", "bob", "cy"], agentKeysOnly: false },
      { principals: ["admin"], agentKeysOnly: true },
    ]);
  });

  test("previewing its removal lists everyone who loses access, and removes nothing", async () => {
    const result = await workspace.api.post("/policies/everyone/preview-removal");

    expect(result.summary).toBe("Access changes for 4 of 4 people and agents.");
    expect(listChanges(result)).toEqual(["ada,admin,bob,cy: Loses 3 tools"]);
    expect((await workspace.api.get("/policies")).items).toMatchObject([{ id: "everyone" }]);
  });

  test("an invalid policy is refused as it is when saving", async () => {
    const { status, body } = await workspace.api.send("POST", "/policies/new/preview", {
      ...READERS,
      when: "x",
    });
    expect([status, body.detail]).toEqual([400, expect.stringMatching(/^when: /)]);
  });

  test("a preview that reaches its time limit does not claim that nothing changes", async () => {
    const { table } = testEnvironment.gateway;
    expect(await previewPolicies(table, await loadWorkspace(table, workspace.id), [], 0)).toMatchObject({
      summary: expect.stringContaining("incomplete: it reached its limit after 0 people and agents"),
      isComplete: false,
    });
  });
});

test("an allow on read-only tools counts only those, in its preview and once saved", async () => {
  const { api } = await createFilesWorkspace();
  await api.delete("/policies/everyone");
  const conditionalPolicy = { ...READERS, when: "tool.readOnly && (args.path == 'a')" };

  expect(listChanges(await api.post("/policies/readers/preview", conditionalPolicy))).toEqual([
    "ada,bob: Gains 2 tools, for some arguments",
  ]);
  expect((await api.post("/policies/readers/preview", READERS)).groups).toMatchObject([
    { principalCount: 2, changes: [{ kind: "gains", toolCount: 2, names: ["files__read", "files__list"] }] },
  ]);
  expect((await api.put("/policies/readers", READERS)).matches).toBe(2);
  expect(
    listChanges(await api.post("/policies/readers/preview", { ...READERS, who: ["principal:ada"] })),
  ).toEqual(["bob: Loses 2 tools"]);
});

test("a private server's tools count only for its owner", async () => {
  const workspace = await createFilesWorkspace();
  await workspace.addServer("own", testEnvironment.fixture.add({ tools: TOOLS }), { owner: "bob" });
  const policy = { effect: "deny", who: ["*"], tools: ["own__*"] };

  expect(listChanges(await workspace.api.post("/policies/new/preview", policy))).toEqual([
    "bob: Loses 3 tools",
  ]);
});

test("the previewed gains and losses equal the difference in effective access after saving", async () => {
  const { api } = await createFilesWorkspace();
  await api.delete("/policies/everyone");
  const names = ["ada", "bob", "cy"];
  const listAccess = async () => {
    const results = await Promise.all(names.map((name) => api.get(`/principals/${name}/reach`)));
    return new Set(
      results.flatMap(({ servers }, index) =>
        (servers[0]?.tools ?? []).map((tool) => `${names[index]} ${tool}`),
      ),
    );
  };
  const policyArbitrary = fc.record({
    effect: fc.constantFrom("allow", "allow", "deny"),
    who: fc.subarray(["role:member", "group:sales", "principal:ada", "principal:cy"], {
      minLength: 1,
      maxLength: 2,
    }),
    except: fc.subarray(["principal:bob"]),
    tools: fc.subarray(["*", "files__read", "*__write"], { minLength: 1 }),
    when: fc.constantFrom(
      undefined,
      "tool.readOnly",
      "principal.name < 'b'",
      "principal.groups[0] == 'sales'",
      "tool.readOnly == ('sales' in principal.groups)",
    ),
  });

  await fc.assert(
    fc.property(fc.constantFrom("a", "b", "c"), policyArbitrary, async (id, policy) => {
      const { groups } = await api.post(`/policies/${id}/preview`, policy);
      const listPreviewed = (expectedKind: string) =>
        new Set(
          groups.flatMap(({ principals, changes }) =>
            principals
              .filter((name) => names.includes(name))
              .flatMap(
                (name) =>
                  changes.find(({ kind }) => kind === expectedKind)?.names.map((tool) => `${name} ${tool}`) ??
                  [],
              ),
          ),
        );
      const before = await listAccess();
      await api.put(`/policies/${id}`, policy);
      const after = await listAccess();

      expect(listPreviewed("gains")).toEqual(after.difference(before));
      expect(listPreviewed("loses")).toEqual(before.difference(after));
    }),
    { numRuns: 40, seed: 28, endOnFailure: true },
  );
});

test.each([
  ["tool.readOnly", { filter: "read" }],
  [
    "!tool.readOnly && (args.a == ')' || (args.b))",
    { filter: "write", condition: "args.a == ')' || (args.b)" },
  ],
  ["tool.readOnly && (args.a) || (args.b)", { condition: "tool.readOnly && (args.a) || (args.b)" }],
])("the condition %s splits into %j, and joins back", (when, parts) => {
  expect(splitToolFilter(when)).toEqual(parts);
  expect(joinToolFilter(parts.filter, parts.condition)).toBe(when);
});
