import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";
import * as fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { openLocalStore } from "#app/local-store.ts";
import { openSqliteFile } from "#local/sqlite-file.ts";
import { openSqliteTable } from "#local/sqlite-table.ts";
import { createTempDirectory } from "#test/support/gateway.ts";

const createItem = (sort: string, expiresAt?: number) =>
  ({ table: "state", partition: "w#test", sort, format: 1, revision: "r", value: sort, expiresAt }) as const;

function createDataDirectory() {
  const data = createTempDirectory();
  onTestFinished(() => rmSync(data, { recursive: true }));
  return { data, path: join(data, "store.sqlite") };
}

test("a closed store is complete in one file, which only its owner can read", async () => {
  const { data, path } = createDataDirectory();
  const table = openSqliteTable(path);
  await table.put(createItem("kept"));
  await table.close();

  copyFileSync(path, join(data, "copy"));
  const copy = openSqliteTable(join(data, "copy"));
  expect(await copy.get([createItem("kept")])).toEqual([createItem("kept")]);
  expect(statSync(path).mode & 0o777).toBe(0o600);
  await copy.close();
});

test("removeExpired deletes all expired items and no others", async () => {
  const expiredItems = Array.from({ length: 1200 }, (_, index) => createItem(`old ${index}`, Date.now() - 1));
  const table = openSqliteTable(createDataDirectory().path);
  await table.putAll([...expiredItems, createItem("kept"), createItem("later", 4e12)]);
  await table.removeExpired();

  const remainingItems = await table.query({ table: "state", partition: "w#test", limit: 10 });
  expect(remainingItems.map(({ sort }) => sort)).toEqual(["kept", "later"]);
  await table.close();
});

test("while another process holds the lock, reads succeed and writes wait in order", async () => {
  const { path } = createDataDirectory();
  const table = openSqliteTable(path);
  await table.put(createItem("old"));
  const otherConnection = new DatabaseSync(path);
  otherConnection.exec("BEGIN IMMEDIATE");

  const firstWrite = table.put(createItem("new"), "absent");
  await sleep(20);
  const secondWrite = table.put(createItem("new"), "absent");
  expect(await table.get([createItem("old"), createItem("new")])).toEqual([createItem("old"), undefined]);

  otherConnection.exec("DELETE FROM state; COMMIT");
  expect(await Promise.all([firstWrite, secondWrite])).toEqual([true, false]);
  expect(await table.get([createItem("old"), createItem("new")])).toEqual([undefined, createItem("new")]);
  otherConnection.close();
  await table.close();
});

test("a write that times out on the lock fails, and is not applied later", async () => {
  const { path } = createDataDirectory();
  const table = openSqliteTable(path);
  const otherConnection = new DatabaseSync(path);
  otherConnection.exec("BEGIN IMMEDIATE");

  await expect(table.put(createItem("late"))).rejects.toThrow("timed out waiting for another process's lock");
  otherConnection.close();
  await table.put(createItem("next"));
  expect(await table.get([createItem("late"), createItem("next")])).toEqual([undefined, createItem("next")]);
  await table.close();
});

test("cached reads are consistent with any sequence of writes from this process or another", async () => {
  const { path } = createDataDirectory();
  const tables = [openSqliteTable(path), openSqliteTable(path)];
  const keys = ["a", "b"].map((sort) => createItem(sort));
  const operationArbitrary = fc.tuple(
    fc.nat(1),
    fc.nat(1),
    fc.constantFrom("put", "putAll", "delete", "erase"),
  );
  const values = new Map<string, string>();

  for (const [index, [writer, keyIndex, action]] of (
    await fc.sample(operationArbitrary, { numRuns: 300 })
  ).entries()) {
    const item = { ...keys[keyIndex], value: `${index}` };
    if (action === "erase") await tables[writer].erase("state", "w#").then(() => values.clear());
    else if (action === "delete") await tables[writer].delete(item).then(() => values.delete(item.sort));
    else
      await tables[writer]
        [action](action === "put" ? item : [item])
        .then(() => values.set(item.sort, item.value));

    for (const table of tables) {
      expect((await table.get(keys)).map((storedItem) => storedItem?.value)).toEqual([
        values.get("a"),
        values.get("b"),
      ]);
    }
  }
  await Promise.all(tables.map((table) => table.close()));
});

test("a store with a later schema version is rejected", async () => {
  const { data, path } = createDataDirectory();
  const database = new DatabaseSync(path);
  database.exec("PRAGMA user_version = 2");
  database.close();

  await expect(openLocalStore(data, undefined)).rejects.toThrow(/schema version 2.*Upgrade Toolgate/);
});

test("a data directory with a 0.1.0 store.mdb is rejected with the upgrade step, and is not modified", async () => {
  const { data } = createDataDirectory();
  writeFileSync(join(data, "store.mdb"), "0.1.0 data");

  await expect(openLocalStore(data, undefined)).rejects.toThrow("Start Toolgate 0.2.0 once");
  expect(readdirSync(data)).toEqual(["store.mdb"]);
  expect(readFileSync(join(data, "store.mdb"), "utf8")).toBe("0.1.0 data");
});

test("a data directory with both store.mdb and store.sqlite is rejected, and both files remain", async () => {
  const { data, path } = createDataDirectory();
  await openSqliteTable(path).close();
  writeFileSync(join(data, "store.mdb"), "0.1.0 data");

  await expect(openLocalStore(data, undefined)).rejects.toThrow("store.mdb");
  expect(readdirSync(data).sort()).toEqual(["store.mdb", "store.sqlite"]);
});

test("a read sees another process's preceding write, even while an earlier read is pending", async () => {
  const { path } = createDataDirectory();
  const [table, otherConnection] = [openSqliteTable(path), openSqliteFile(path)];
  const item = createItem("cached");
  await table.put(item);
  for (const _ of [1, 2, 3]) await table.get([item]);

  const earlierRead = table.get([item]);
  otherConnection.tryWriteTransaction(() =>
    otherConnection.tables[item.table].delete.run(item.partition, item.sort, null),
  );
  expect(await table.get([item])).toEqual([undefined]);

  await earlierRead;
  await otherConnection.close();
  await table.close();
});
