import { afterEach, describe, expect, test, vi } from "vitest";
import { StoreError } from "#storage/errors.ts";
import { defineItemKind } from "#storage/items.ts";
import { defineSecondaryIndex, type IndexItem } from "#storage/secondary-index.ts";
import type { Table } from "#storage/table.ts";
import { createMeteredTable } from "#test/support/audit-log.ts";
import { STORES, useGateway } from "#test/support/gateway.ts";
import { createRandomId } from "#util/ids.ts";
import { HOUR } from "#util/size-limits.ts";

type Note = { id: string; tags: string[] };

const notes = defineItemKind<Note>("config", "note");
const noteIndex = defineSecondaryIndex({
  kind: notes,
  entries: defineItemKind<IndexItem>("config", "note-index"),
  getSortKey: ({ id }) => id,
  getTerms: ({ tags }) => tags,
});

const failWrite = () => Promise.reject(new StoreError("The store is down."));

afterEach(() => void vi.useRealTimers());

describe.each(STORES)("a secondary index on the %s store", (store) => {
  const testEnvironment = useGateway({ store });

  function createFixture() {
    const { table } = testEnvironment.gateway;
    const workspace = createRandomId();
    return {
      table,
      workspace,
      putUnindexed: (values: Note[]) =>
        table.putAll(values.map((note) => notes.createItem(notes.getKey(workspace, note.id), note))),
      setTags: (tags: string[], source: Table = table) =>
        noteIndex.update(source, workspace, "a", () => ({ id: "a", tags })),
      findIds: async (tag: string, source: Table = table) =>
        (await (await noteIndex.openReader(source, workspace)).findAll(tag)).map(({ id }) => id),
    };
  }

  test("an interrupted backfill resumes from its checkpoint, and finds every item", async () => {
    const { table, putUnindexed, findIds } = createFixture();
    const ids = Array.from({ length: 510 }, (_, index) => String(1000 + index));
    await putUnindexed(ids.map((id, index) => ({ id, tags: index % 100 === 5 ? ["red"] : [] })));

    const putAll = vi.fn(failWrite).mockImplementationOnce(table.putAll as never);
    await expect(findIds("red", { ...table, putAll })).rejects.toThrow("The store is down.");

    const { table: meteredTable, meter } = createMeteredTable(table);
    expect(await findIds("red", meteredTable)).toEqual(["1005", "1105", "1205", "1305", "1405", "1505"]);
    // The checkpoint, the last 10 items, and 6 entries with their items.
    expect(meter.itemsRead).toBe(23);
  });

  test("an item that an older instance wrote after the backfill is found an hour later", async () => {
    const { putUnindexed, findIds } = createFixture();
    await findIds("red");
    await putUnindexed([{ id: "late", tags: ["red"] }]);

    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + HOUR });
    expect(await findIds("red")).toEqual(["late"]);
  });

  test("a failed write neither hides an item nor returns a wrong one", async () => {
    const { table, workspace, setTags, findIds } = createFixture();
    await noteIndex.initialize(table, workspace);
    await setTags(["red"]);

    await expect(setTags(["blue"], { ...table, put: failWrite })).rejects.toThrow("The store is down.");
    expect([await findIds("red"), await findIds("blue")]).toEqual([["a"], []]);

    await setTags(["blue"], { ...table, delete: failWrite });
    expect([await findIds("red"), await findIds("blue")]).toEqual([[], ["a"]]);
  });

  test("a term that is added again before its old entry is deleted stays indexed", async () => {
    const { table, workspace, setTags, findIds } = createFixture();
    await noteIndex.initialize(table, workspace);
    await setTags(["red"]);

    await setTags([], {
      ...table,
      delete: (key, condition) => setTags(["red"]).then(() => table.delete(key, condition)),
    });
    expect(await findIds("red")).toEqual(["a"]);
  });
});
