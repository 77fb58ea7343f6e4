import { describe, expect, test, vi } from "vitest";
import { startReceiver } from "#test/audit/compliance-fixture.ts";
import { createTextResult } from "#test/support/fixture-server.ts";
import { STORES } from "#test/support/gateway.ts";
import { DAY, HOUR, MINUTE } from "#util/size-limits.ts";
import { INTERVAL_MS, startScheduledGateway } from "./scheduler-fixture.ts";

function listSyncTimes(jobs: { type: string; time: number }[]): number[] {
  return jobs.filter(({ type }) => type === "sync").map(({ time }) => time);
}

function toGapMinutes(times: number[]): number[] {
  return times.slice(1).map((time, index) => (time - times[index]) / MINUTE);
}

describe.each(STORES)("without further activity, on the %s store", (store) => {
  async function startWithServer(serverOptions = {}, settings = {}) {
    const environment = await startScheduledGateway(store);
    const workspace = await environment.createWorkspaceWithServer("acme", serverOptions, settings);

    /** Asserts that `countItems` falls to zero in the cycle at `delayMs` from now, and not before. */
    async function expectDeletionAfter(delayMs: number, countItems: () => Promise<number>) {
      await environment.runFor(delayMs - INTERVAL_MS);
      expect(await countItems()).toBeGreaterThan(0);
      await environment.runCycle();
      expect(await countItems()).toBe(0);
    }
    return { ...environment, workspace, expectDeletionAfter };
  }

  test("the sync interval doubles up to a day, and the first cycle after a call syncs again", async () => {
    const { workspace, runFor, runCycle } = await startWithServer();
    const registeredAt = Date.now();

    const gaps = toGapMinutes([registeredAt, ...listSyncTimes(await runFor(4 * DAY))]);
    expect(gaps.slice(0, 5)).toEqual([30, 30, 60, 120, 240]);
    expect(gaps.slice(-2)).toEqual([1440, 1440]);

    workspace.upstream.catalog.tools = ["echo", "added"];
    await workspace.agent.call("crm__echo");
    await runCycle();
    expect((await workspace.api.get("/servers/crm")).pendingChanges.added).toEqual(["crm__added"]);
  });

  test("an idle workspace has two maintenance runs a day, however many servers it has", async () => {
    const { workspace, fixture, runFor, meter } = await startWithServer();
    await runFor(20 * MINUTE);
    await workspace.addServer("wiki", fixture.add());
    await runFor(3 * DAY);
    const { writeUnits } = meter;

    const jobs = await runFor(DAY);

    expect(jobs.map(({ type }) => type)).toEqual(["maintain", "sync", "sync", "maintain"]);
    expect(meter.writeUnits - writeUnits).toBeLessThanOrEqual(6);
  });

  test("a workspace in use syncs every 30 minutes, and a failing server in every cycle", async () => {
    const { workspace, runFor } = await startWithServer();
    async function listSyncGapsInUse(cycleCount: number) {
      const jobs = [];
      for (let cycle = 0; cycle < cycleCount; cycle++) {
        await workspace.agent.search("echo");
        jobs.push(...(await runFor(INTERVAL_MS)));
      }
      return toGapMinutes(listSyncTimes(jobs));
    }

    expect(await listSyncGapsInUse(17)).toEqual([30]);
    workspace.upstream.options.authorize = () => false;
    expect(await listSyncGapsInUse(3)).toEqual([5, 5]);
  });

  test("a sink that failed is retried in every cycle until it has every record", async () => {
    const { workspace, runFor, runCycle } = await startWithServer();
    const receiver = await startReceiver();
    receiver.getStatus = () => 503;
    await workspace.api.put("/audit-sinks/siem", { url: receiver.url });

    await runFor(HOUR);
    expect(receiver.requests).toHaveLength(12);
    receiver.getStatus = () => 200;
    await runCycle();

    expect(receiver.lines.map(({ action }) => action)).toEqual([
      "workspace.create",
      "workspace.update",
      "server.put",
      expect.stringMatching(/sink/),
    ]);
  });

  test("a redaction is applied in the next cycle, and its final pass runs 20 minutes later", async () => {
    const { workspace, runCycle, countItems, expectDeletionAfter } = await startWithServer();
    await workspace.agent.call("crm__echo");
    await workspace.api.post("/audit/redactions", { principal: "admin", reason: "A request" });

    await runCycle();

    expect((await workspace.api.get("/audit?kind=call")).items[0].rationale).toBeUndefined();
    await expectDeletionAfter(20 * MINUTE, () => countItems("config", "acme#redaction"));
  });

  test("records expire when a shortened retention period takes effect, and then by their age", async () => {
    const { workspace, runFor, expectDeletionAfter } = await startWithServer();
    const countRecords = (kind: string) => async () =>
      (await workspace.api.get(`/audit?kind=${kind}`)).items.length;
    await workspace.api.delete("/servers/crm");
    await workspace.api.put("/settings", { retentionDays: 2 });
    await runFor(6 * DAY);
    await workspace.agent.search("echo");

    await expectDeletionAfter(DAY, countRecords("admin"));
    await expectDeletionAfter(DAY + INTERVAL_MS, countRecords("search"));
    expect((await workspace.api.get("/sessions")).items).toEqual([]);
  });

  test("a stored result is deleted after an hour", async () => {
    const { workspace, runFor, countItems, expectDeletionAfter } = await startWithServer(
      { onCall: () => createTextResult("x".repeat(5000)) },
      { maxResultBytes: 1000 },
    );
    await runFor(10 * MINUTE);
    vi.setSystemTime(Date.now() + 11 * MINUTE);
    await workspace.agent.call("crm__echo");
    vi.setSystemTime(Date.now() + 1);

    await expectDeletionAfter(HOUR, () => countItems("state", "acme#result"));
  });

  test("the arguments of an undecided approval are deleted after a day", async () => {
    const { workspace, countItems, expectDeletionAfter } = await startWithServer();
    await workspace.api.put("/policies/review", { effect: "approve", who: ["*"], tools: ["crm__echo"] });
    await workspace.agent.call("crm__echo", { amount: 500 });

    await expectDeletionAfter(DAY, () => countItems("state", "acme#approval-arguments"));
  });

  test.each(["a call", "a completion, which has no record,"])(
    "the upstream session of %s is closed after 35 minutes",
    async (use) => {
      const { workspace, runFor, expectDeletionAfter } = await startWithServer({
        era: "2025-11-25",
        sessions: true,
        prompts: [{ name: "greet", arguments: [{ name: "who" }] }],
        capabilities: { tools: {}, prompts: {}, completions: {} },
      });
      await runFor(5 * HOUR);
      await (use === "a call"
        ? workspace.agent.call("crm__echo")
        : workspace.agent.rpc("completion/complete", {
            ref: { type: "ref/prompt", name: "crm__greet" },
            argument: { name: "who", value: "a" },
          }));

      await expectDeletionAfter(35 * MINUTE, async () => workspace.upstream.sessions.size);
    },
  );

  test("snapshots that a change replaced are deleted after an hour", async () => {
    const { workspace, runCycle, countItems, expectDeletionAfter } = await startWithServer();
    await workspace.api.delete("/servers/crm");
    await runCycle();

    // The rules and the emptied bucket remain.
    await expectDeletionAfter(HOUR, async () => (await countItems("config", "acme#snapshot")) - 2);
  });

  test("an erasure whose job was lost completes, and leaves nothing in the due index", async () => {
    const { workspace, gateway, runFor } = await startWithServer();
    await runFor(HOUR);
    await workspace.operator.patch("", { status: "suspended" });
    await runFor(HOUR);
    await workspace.operator.delete("?confirm=acme");

    const erasureJobs = (await runFor(HOUR)).filter(({ type }) => type === "erase");
    await runFor(DAY);

    expect(erasureJobs.length).toBeGreaterThanOrEqual(2);
    const [registryItem] = await gateway.table.query({ table: "config", partition: "#workspace", limit: 1 });
    expect(JSON.parse(registryItem.value)).toEqual({ id: "acme", state: "erased" });
    expect(await runFor(2 * DAY)).toEqual([]);
  });
});

test("a hosted command is synced once a day, also in a workspace that is in use", async () => {
  const { gateway, createWorkspace, runFor } = await startScheduledGateway("embedded");
  const workspace = await createWorkspace({ id: "acme" });
  vi.spyOn(gateway.upstreams.command, "fetchCatalog").mockResolvedValue({
    tools: [],
    prompts: [],
    resources: [],
    resourceTemplates: [],
    capabilities: {},
    about: {},
    problems: [],
  });
  await workspace.operator.put("/servers/files", { command: "files-server" });
  gateway.commandHost = { hasLayers: true, install: vi.fn(), deleteInstallations: vi.fn() };
  const times = [Date.now()];

  for (let halfDay = 0; halfDay < 4; halfDay++) {
    await workspace.agent.search("file");
    times.push(...listSyncTimes(await runFor(DAY / 2)));
  }

  expect(toGapMinutes(times)).toEqual([1440, 1440]);
});
