import { describe, expect, test } from "vitest";
import { recordItems, SHARD_COUNT } from "#audit/records/audit-record.ts";
import { getSessionKey, sessionIndex, sessionItems } from "#audit/records/session-items.ts";
import { STORES, useGateway } from "#test/support/gateway.ts";
import { createRandomId, toTimeIdPrefix } from "#util/ids.ts";
import { DAY } from "#util/size-limits.ts";
import { useFakeClock } from "./compliance-fixture.ts";

describe.each(STORES)("on the %s store", (store) => {
  const environment = useGateway({ store });

  async function countUsedShards(getPartition: (shard: string) => string): Promise<number> {
    const pages = await Promise.all(
      Array.from({ length: SHARD_COUNT }, (_, shard) =>
        environment.gateway.table.query({ table: "audit", partition: getPartition(String(shard)), limit: 1 }),
      ),
    );
    return pages.flat().length;
  }

  /** Stores a session as release 0.2.0 does, and returns its id. */
  async function storeUnshardedSession(workspace: string): Promise<string> {
    const id = `mcp_session_${createRandomId()}`;
    const session = {
      id,
      principal: "admin",
      incarnation: "1",
      createdAt: new Date().toISOString(),
      origin: "opened",
    };
    const sortKey = toTimeIdPrefix(Date.parse(session.createdAt)) + id;
    await environment.gateway.table.putAll([
      sessionItems.createItem(getSessionKey(workspace, id), session),
      ...[undefined, "admin"].map((group) =>
        sessionIndex.createItem(sessionIndex.getKey(workspace, sortKey, group), id),
      ),
    ]);
    return id;
  }

  async function listSessionIds(api, query: string): Promise<string[]> {
    const ids = [];
    for (let cursor = ""; cursor !== undefined;) {
      const page = await api.get(`/sessions?${query}${cursor && `&cursor=${cursor}`}`);
      ids.push(...page.items.map(({ id }) => id));
      cursor = page.nextCursor;
    }
    return ids;
  }

  test("one process spreads a workspace's session list over the shards, and on DynamoDB its records", async () => {
    const { id, agent, api } = await environment.createWorkspace();
    await Promise.all(Array.from({ length: 48 }, () => agent.search("invoice")));

    expect(await countUsedShards((shard) => `${id}#session-shard#${shard}`)).toBeGreaterThan(8);
    const recordShardCount = await countUsedShards((shard) => recordItems.getPartition(id, shard).partition);
    expect(recordShardCount > 8).toBe(store === "dynamodb");
    await api.post("/maintenance");
    expect((await api.get("/audit?kind=search")).items).toHaveLength(48);
    expect((await api.get("/audit/verify")).problems).toEqual([]);
  });

  test("the sessions of release 0.2.0 are listed in order with sharded ones, and expire with them", async () => {
    const advanceClock = useFakeClock();
    const { id, agent, api } = await environment.createWorkspace();
    const newestFirstIds = [];
    for (let index = 0; index < 24; index++) {
      advanceClock(1000);
      newestFirstIds.unshift(
        index % 3 === 0 ? await storeUnshardedSession(id) : (await agent.search("a")).session_id,
      );
    }

    for (const query of ["limit=1", "limit=7", "limit=24", "limit=5&principal=admin"])
      expect(await listSessionIds(api, query)).toEqual(newestFirstIds);

    await api.put("/settings", { retentionDays: 1 });
    advanceClock(8 * DAY);
    await api.post("/maintenance");
    for (const query of ["limit=5", "principal=admin"]) expect(await listSessionIds(api, query)).toEqual([]);
    expect(await environment.gateway.table.query({ ...sessionIndex.getPartition(id), limit: 1 })).toEqual([]);
  });
});
