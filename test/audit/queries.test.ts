import { describe, expect, test } from "vitest";
import { fetchAuditExport } from "#test/support/audit-log.ts";
import { useGateway } from "#test/support/gateway.ts";
import { addCrmServer, parseJsonLines } from "./workload.ts";

const testEnvironment = useGateway();

/** Alice has one successful, one failed and one denied call. Bob has two searches that lead to no call. */
async function createActiveWorkspace() {
  const workspace = await testEnvironment.createWorkspace();
  await addCrmServer(workspace, testEnvironment.fixture);
  const [alice, bob] = [await workspace.addPrincipal("alice"), await workspace.addPrincipal("bob")];

  const { session_id } = await alice.agent.search("find contact", { objective: "Refund Zoë", limit: 1 });
  await alice.agent.call("crm__find_contact", {}, { session_id, rationale: "Look up the CUSTOMER" });
  await alice.agent.call("crm__broken", {}, { session_id, rationale: "Try it" });
  await alice.agent.call("crm__secret", {}, { session_id, rationale: "Peek" });
  await bob.agent.search("zeppelin");
  await bob.agent.search("update contact", { limit: 1 });
  return { workspace, alice, bob, session_id };
}

describe.each(["unsealed", "sealed"])("%s records", (state) => {
  async function createWorkspace() {
    const setup = await createActiveWorkspace();
    if (state === "sealed") await setup.workspace.api.post("/maintenance");
    return setup;
  }

  test("each filter returns its records, newest first, without internal fields", async () => {
    const { workspace, alice, session_id } = await createWorkspace();
    const findRecordTexts = async (query: string) =>
      (await workspace.api.get(`/audit?${query}`)).items.map(
        (record) => record.rationale ?? record.query ?? record.action,
      );

    expect(await findRecordTexts("principal=bob")).toEqual(["update contact", "zeppelin"]);
    expect(await findRecordTexts("server=CRM&kind=call&from=1h&tool=")).toEqual([
      "Peek",
      "Try it",
      "Look up the CUSTOMER",
    ]);
    expect(await findRecordTexts("tool=crm__broken")).toEqual(["Try it"]);
    expect(await findRecordTexts(`session=${session_id}&kind=search`)).toEqual(["find contact"]);
    expect(await findRecordTexts(`q=${encodeURIComponent("customer zoe\u0308")}`)).toEqual([
      "Look up the CUSTOMER",
    ]);
    expect(await findRecordTexts("kind=admin&principal=(operator)")).toContain("workspace.update");
    expect(await findRecordTexts("to=1h")).toEqual([]);

    expect((await workspace.api.get("/audit?outcome=denied")).items).toEqual([
      {
        id: expect.any(String),
        time: expect.any(String),
        principal: "alice",
        keyId: alice.keyId,
        client: expect.any(String),
        sessionId: session_id,
        objective: "Refund Zoë",
        kind: "call",
        server: "crm",
        tool: "crm__secret",
        rationale: "Peek",
        outcome: "denied",
        policy: "no-secrets",
        durationMs: expect.any(Number),
      },
    ]);
    expect(JSON.stringify(await workspace.api.get("/audit"))).not.toMatch(
      /"(hidden|bytes|opened|deadline|asked)"/,
    );
  });

  test("a member sees only their own records, in which a hidden tool is indistinguishable from a nonexistent one", async () => {
    const { workspace, alice, bob, session_id } = await createWorkspace();
    await alice.agent.call("crm__absent", {}, { session_id, rationale: "Peek" });
    const getRecordTools = async (query: string) =>
      (await alice.api.get(`/audit?${query}`)).items.map(({ tool }) => tool);

    expect(await getRecordTools("outcome=unknown_tool")).toEqual(["crm__absent", "crm__secret"]);
    expect(await getRecordTools("outcome=denied")).toEqual([]);
    expect(await getRecordTools("server=crm")).toEqual(["crm__broken", "crm__find_contact"]);
    expect(await getRecordTools("principal=bob")).toEqual([]);

    const recordsByRoute = [
      (await alice.api.get("/audit")).items,
      (await alice.api.get(`/sessions/${session_id}`)).records,
      parseJsonLines(await fetchAuditExport(alice.api)),
    ];
    for (const records of recordsByRoute) {
      const [first, second] = records
        .filter(({ rationale }) => rationale === "Peek")
        .map(({ id, time, tool, durationMs, proof, ...rest }) => JSON.stringify(rest));
      expect(first).toBe(second);
      expect(records.map(({ principal }) => principal)).toEqual(Array(5).fill("alice"));
    }
    expect(await fetchAuditExport(alice.api, "format=csv")).not.toMatch(/denied|no-secrets|bob/);

    expect((await bob.api.get("/sessions")).items.map(({ principal }) => principal)).toEqual(["bob", "bob"]);
    expect((await bob.api.get("/sessions?principal=alice")).items).toEqual([]);
    expect((await bob.api.send("GET", `/sessions/${session_id}`)).status).toBe(404);
    for (const route of ["usage/searches", "usage/context", "usage/unused-tools", "audit/verify"]) {
      expect((await bob.api.send("GET", `/${route}`)).status).toBe(403);
    }
    expect(
      (
        await testEnvironment
          .createClients(workspace.id, (await testEnvironment.createWorkspace()).key)
          .api.send("GET", "/audit")
      ).status,
    ).toBe(404);
  });

  test("a call to a hidden tool's alias is listed under the alias for the member and under the full name for auditors", async () => {
    const workspace = await testEnvironment.createWorkspace();
    const name = "a_very_long_name_".repeat(4).concat("end");
    await workspace.addServer("crm", testEnvironment.fixture.add({ tools: [name] }));
    const alice = await workspace.addPrincipal("alice");
    const alias = (await alice.createAgent("/mcp?tools=full").listNames()).find((listedName) =>
      listedName.startsWith("crm"),
    );
    await workspace.api.put("/policies/none", { effect: "deny", who: ["*"], tools: ["*"] });
    await alice.agent.call(alias ?? "");
    if (state === "sealed") await workspace.api.post("/maintenance");

    const getOutcomes = async ({ api }, tool) =>
      (await api.get(`/audit?tool=${tool}`)).items.map(({ outcome }) => outcome);
    expect([await getOutcomes(alice, alias), await getOutcomes(alice, `crm__${name}`)]).toEqual([
      ["unknown_tool"],
      [],
    ]);
    expect([await getOutcomes(workspace, alias), await getOutcomes(workspace, `crm__${name}`)]).toEqual([
      [],
      ["denied"],
    ]);
  });

  test("a session lists its records in chronological order", async () => {
    const { workspace, session_id } = await createWorkspace();
    expect(await workspace.api.get(`/sessions/${session_id}`)).toMatchObject({
      principal: "alice",
      objective: "Refund Zoë",
      records: [
        { kind: "search", query: "find contact", found: ["crm__find_contact"] },
        { tool: "crm__find_contact", rationale: "Look up the CUSTOMER", outcome: "ok", policy: "everyone" },
        { tool: "crm__broken", outcome: "tool_error" },
        { tool: "crm__secret", outcome: "denied", policy: "no-secrets" },
      ],
    });

    const first = await workspace.api.get("/sessions?limit=2");
    const second = await workspace.api.get(`/sessions?limit=2&cursor=${first.nextCursor}`);
    expect([...first.items, ...second.items].map(({ principal }) => principal)).toEqual([
      "bob",
      "bob",
      "alice",
    ]);
  });

  test("usage reports totals, unused tools, failed searches and context savings", async () => {
    const { workspace } = await createWorkspace();
    const counts = { calls: 2, errors: 1, refused: 1, searches: 3, emptySearches: 1 };

    expect((await workspace.api.get("/usage?groupBy=principal")).items).toMatchObject([
      { key: "alice", calls: 2, errors: 1, refused: 1, searches: 1, latencyMs: { p50: expect.any(Number) } },
      { key: "bob", calls: 0, searches: 2, emptySearches: 1 },
    ]);
    expect((await testEnvironment.operator.get("/usage")).items).toContainEqual(
      expect.objectContaining({ key: workspace.id, ...counts }),
    );
    expect(await workspace.api.get("/usage/unused-tools")).toEqual({
      items: ["crm__secret", "crm__update_contact"].map((name) => ({ name, server: "crm" })),
      unusedCount: 2,
      toolCount: 4,
    });
    expect(await workspace.api.get("/usage/searches")).toMatchObject({
      examined: 3,
      items: [
        { query: "update contact", result: "no_call" },
        { query: "zeppelin", result: "nothing_found" },
      ],
    });

    const context = await workspace.api.get("/usage/context");
    const listedTools = (await workspace.createAgent("/mcp?tools=full").rpc("tools/list")).result.tools;
    const listBytes = listedTools
      .filter(({ name }) => name.startsWith("crm"))
      .map((tool) => JSON.stringify(tool))
      .join("").length;
    expect(context).toMatchObject({
      sessions: 3,
      fullBytes: 3 * listBytes,
      savedBytes: 3 * listBytes - context.searchBytes,
    });
    expect(context.searchBytes).toBeGreaterThan(3 * 2000);
  });
});

test("an auditor has read-only access, and no role can edit or delete a record", async () => {
  const { workspace } = await createActiveWorkspace();
  const { api } = await workspace.addPrincipal("carol", { role: "auditor" });
  const [{ id }] = (await api.get("/audit?principal=alice")).items;
  expect((await api.get("/audit/verify")).ok).toBe(true);

  const policy = { effect: "allow", who: ["*"], tools: ["*"] };
  expect((await api.send("PUT", "/policies/open", policy)).status).toBe(403);
  expect((await api.send("DELETE", "/servers/crm")).status).toBe(403);
  expect((await api.send("POST", "/maintenance")).status).toBe(403);
  expect((await api.get("/audit?principal=carol&outcome=denied")).items.map(({ action }) => action)).toEqual([
    "server.delete",
    "policy.put",
  ]);

  expect((await workspace.operator.send("DELETE", "/audit")).status).toBe(405);
  expect((await workspace.operator.send("PUT", `/audit/${id}`, {})).status).toBe(405);
});

test.each([
  ["audit?from=2027-02-30", 'from: "2027-02-30" is not a date and time that exists'],
  ["usage?to=last+week", 'to: "last week" is not a time'],
  ["audit/export?from=1d&to=7d", "from: is later than the end of the period"],
  ["audit?outcome=failed", "tool_error"],
  ["audit?cursor=nonsense", "cursor"],
  ["audit/export?cursor=nonsense", "cursor"],
  ["audit?principle=alice", '"principle"'],
  ["usage?groupBy=week", "principal"],
])("%s is rejected with a message that names the cause", async (path, expectedDetail) => {
  const { status, body } = await (await testEnvironment.createWorkspace()).api.send("GET", `/${path}`);
  expect([status, body.detail]).toEqual([400, expect.stringContaining(expectedDetail)]);
});

test("a CSV export escapes spreadsheet formulas, and its pages concatenate into one table", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await addCrmServer(workspace, testEnvironment.fixture);
  for (const rationale of ["=1+1", "@SUM(A1)", "a;=2", 'two\nlines, "quoted"']) {
    await workspace.agent.call("crm__find_contact", {}, { rationale });
  }

  const csv = await fetchAuditExport(workspace.api, "format=csv&kind=call&limit=3");
  expect(csv.match(/id,time,principal/g)).toHaveLength(1);
  expect([...csv.matchAll(/crm__find_contact,,,(.*?),ok,/gs)].map(([, cell]) => cell)).toEqual([
    "'=1+1",
    "'@SUM(A1)",
    '"a;=2"',
    '"two\nlines, ""quoted"""',
  ]);
});
