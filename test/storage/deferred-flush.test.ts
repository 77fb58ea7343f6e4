import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { expect, onTestFinished, test, vi } from "vitest";
import { openSqliteTable } from "#local/sqlite-table.ts";
import { createTempDirectory } from "#test/support/gateway.ts";

const DEFERRED = { deferFlush: true };
/** The values of `PRAGMA synchronous`. */
const [NORMAL, FULL] = [1, 2];

const createItem = (sort: string) =>
  ({ table: "audit", partition: "w#test", sort, format: 1, revision: "r", value: sort }) as const;

function createStorePath() {
  const directory = createTempDirectory();
  onTestFinished(() => rmSync(directory, { recursive: true }));
  onTestFinished(() => void vi.restoreAllMocks());
  return join(directory, "store.sqlite");
}

async function spyOnDatasync(path: string) {
  await using file = await open(path);
  return vi.spyOn(Object.getPrototypeOf(file), "datasync");
}

test("a commit skips its flush only if every write in it allows that", async () => {
  const path = createStorePath();
  const prepare = vi.spyOn(DatabaseSync.prototype, "prepare");
  const table = openSqliteTable(path);
  const getLastCommitMode = () => prepare.mock.contexts[0].prepare("PRAGMA synchronous").get()[0];

  await table.put(createItem("a"), undefined, DEFERRED);
  expect(getLastCommitMode()).toBe(NORMAL);
  await Promise.all([table.put(createItem("b"), undefined, DEFERRED), table.put(createItem("c"))]);
  expect(getLastCommitMode()).toBe(FULL);
  await table.put(createItem("d"), undefined, DEFERRED);
  await table.add(createItem("counter"), { amount: 1, expiresAt: 4e12 });
  expect(getLastCommitMode()).toBe(FULL);
  await table.close();
});

test("a deferred write is flushed without another write, and when the store closes", async () => {
  const path = createStorePath();
  const table = openSqliteTable(path);
  const datasync = await spyOnDatasync(`${path}-wal`);

  await table.put(createItem("a"), undefined, DEFERRED);
  await vi.waitFor(() => expect(datasync).toHaveResolvedTimes(1));
  await table.put(createItem("b"), undefined, DEFERRED);
  await table.close();
  expect(datasync).toHaveResolvedTimes(2);
});

test("a deferred write survives SIGKILL as soon as it resolves", async () => {
  const path = createStorePath();
  const script = `
    import { openSqliteTable } from "#local/sqlite-table.ts";
    await openSqliteTable(process.argv[1]).put(JSON.parse(process.argv[2]), undefined, { deferFlush: true });
    process.kill(process.pid, "SIGKILL");`;
  const { signal } = spawnSync(process.execPath, ["-e", script, path, JSON.stringify(createItem("kept"))]);
  expect(signal).toBe("SIGKILL");

  const table = openSqliteTable(path);
  expect(await table.get([createItem("kept")])).toEqual([createItem("kept")]);
  await table.close();
});
