import { createPublicKey } from "node:crypto";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { verifyExport } from "#audit/export/export-verification.ts";
import { createTablesIfAbsent } from "#aws/dynamodb-setup.ts";
import { findProblems } from "#test/audit/compliance-fixture.ts";
import { fetchAuditExport } from "#test/support/audit-log.ts";
import { startDynalite } from "#test/support/dynalite.ts";
import { createTempDirectory, STORES, startGateway } from "#test/support/gateway.ts";
import { listUnsealedOutcomes, runScheduleCycle } from "#test/support/scheduler.ts";
import { DAY } from "#util/size-limits.ts";
import { restoreTables } from "./dynamodb-dump.ts";
import { readAdminState, startSampleServers } from "./sample.ts";

const RELEASES_DIRECTORY = join(import.meta.dirname, "releases");

/** Starts a gateway on a copy of a release's sample, with the clock set to when the sample was written. */
async function openSample(release: string, store: string) {
  const readSampleFile = (file: string) =>
    gunzipSync(readFileSync(join(RELEASES_DIRECTORY, release, store, `${file}.gz`)));
  const sample = JSON.parse(readSampleFile("sample.json").toString());
  const data = createTempDirectory();
  writeFileSync(join(data, "master-keys.json"), readSampleFile("master-keys.json"));

  const dynalite = store === "dynamodb" ? await startDynalite() : undefined;
  if (dynalite) {
    await createTablesIfAbsent(dynalite.options);
    await restoreTables(dynalite.url, readSampleFile("tables.json").toString());
  } else {
    writeFileSync(join(data, "store.sqlite"), readSampleFile("store.sqlite"));
  }

  // The pending approval expires 24 hours after `writtenAt`.
  vi.useFakeTimers({ toFake: ["Date"], now: sample.writtenAt, shouldAdvanceTime: true, advanceTimeDelta: 1 });
  const { fixture, shop, mail } = await startSampleServers();
  const gateway = await startGateway({ data, dynamodb: dynalite?.url });
  onTestFinished(async () => {
    vi.useRealTimers();
    await gateway.close();
    await dynalite?.close();
    await fixture.close();
    rmSync(data, { recursive: true });
  });
  return { sample, gateway, shop, mail };
}

const SAMPLES = readdirSync(RELEASES_DIRECTORY).flatMap((release) => STORES.map((store) => [release, store]));

test.each(SAMPLES)(
  "data written by release %s to the %s store is fully readable and accepts new calls",
  async (release, store) => {
    const { sample, gateway, shop, mail } = await openSample(release, store);
    const { adminKey, annKey, session_id, approvalId, auditExport, observed } = sample;
    // The approval page's URL contains the gateway's port.
    observed["/approvals"].items[0].url = `${gateway.url}/w/sample/approvals/${approvalId}`;
    const { api } = gateway.createClients("sample", adminKey);
    const { agent } = gateway.createClients("sample", annKey);

    expect(await readAdminState(api, session_id)).toMatchObject(observed);
    expect((await agent.search("purchase", { session_id })).tools[0].name).toBe("shop__buy");

    await agent.call("shop__buy", { count: 1 }, { session_id });
    await agent.call("mail__send", {}, { session_id });
    expect(shop.calls[0].headers["x-key"]).toBe("shared");
    expect(mail.calls[0].headers.authorization).toBe("Bearer ann's");

    await api.post(`/approvals/${approvalId}`, { decision: "approve" });
    await agent.call("shop__buy", { count: 20 }, { session_id });
    expect(shop.calls[1].arguments).toEqual({ count: 20 });

    const { publicKey } = await api.get("/audit/public-key");
    expect(await verifyExport(auditExport.split("\n"), createPublicKey(publicKey))).toMatchObject({
      ok: true,
      problems: [],
    });

    await api.post("/maintenance");
    expect(await api.get("/audit/verify")).toMatchObject({ ok: true, problems: [] });
    expect((await api.get("/usage?groupBy=server&from=2027-01-01")).items).toMatchObject([
      { key: "mail", calls: 1501 },
      { key: "shop", calls: 5, refused: 2 },
    ]);
  },
);

test.each(SAMPLES)(
  "keys and principals written by release %s to the %s store are found by index",
  async (release, store) => {
    const { sample, gateway } = await openSample(release, store);
    const { api } = gateway.createClients("sample", sample.adminKey);
    const member = gateway.createClients("sample", sample.annKey);
    const storedKeys = (await api.get("/keys")).items.filter(
      ({ principal }: { principal: string }) => principal === "ann",
    );
    const { groups } = await api.get("/principals/ann");
    const { id } = await member.api.post("/keys", {});

    expect(storedKeys).toHaveLength(1);
    expect((await member.api.get("/keys")).items).toMatchObject([{ id: storedKeys[0].id }, { id }]);

    const policy = { effect: "allow", who: [`group:${groups[0]}`, "group:typo"], tools: ["*"] };
    expect((await api.put("/policies/by-group", policy)).unknownSubjects).toEqual(["group:typo"]);

    await api.delete("/principals/ann");
    expect((await api.get("/keys")).items).not.toContainEqual(expect.objectContaining({ principal: "ann" }));
  },
);

test.each(SAMPLES)(
  "records sealed by release %s in the %s store can be redacted and expired",
  async (release, store) => {
    const { sample, gateway } = await openSample(release, store);
    const { api } = gateway.createClients("sample", sample.adminKey);
    const readText = async () =>
      JSON.stringify([
        await fetchAuditExport(api, "principal=ann"),
        await api.get("/sessions?principal=ann"),
        await api.get("/approvals"),
      ]);
    const readUsage = async () => (await api.get("/usage?groupBy=server&from=2027-01-01")).items;
    const usage = await readUsage();
    expect(new Set((await readText()).match(/objective|query|rationale/g)).size).toBe(3);

    await api.post("/audit/redactions", { principal: "ann", reason: "Request 7" });
    await api.post("/maintenance");
    expect(await readText()).not.toMatch(/objective|query|rationale/);
    expect(await findProblems(api)).toEqual({ online: [], offline: [] });

    await api.put("/settings", { retentionDays: 1 });
    vi.setSystemTime(Date.now() + 8 * DAY);
    await api.post("/maintenance");
    await api.delete("/learning");
    expect((await api.get("/audit")).items).toMatchObject([{ action: "learning.reset" }]);
    expect(await findProblems(api)).toEqual({ online: [], offline: [] });
    expect(await readUsage()).toEqual(usage);
  },
);

test.each(SAMPLES)(
  "the first cycle seals and syncs what release %s left in the %s store",
  async (release, store) => {
    const { gateway } = (await openSample(release, store)).gateway;
    expect(await listUnsealedOutcomes(gateway.table, "sample")).not.toEqual([]);
    vi.setSystemTime(Date.now() + DAY);

    expect(await runScheduleCycle(gateway)).toContainEqual({
      type: "sync",
      workspace: "sample",
      server: "shop",
    });
    expect(await listUnsealedOutcomes(gateway.table, "sample")).toEqual([]);
  },
);
