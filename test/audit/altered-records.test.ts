import * as fc from "fast-check";
import { expect, test } from "vitest";
import { getSessionKey } from "#audit/records/session-items.ts";
import { RECORD_FIELDS, recordViewSchema } from "#audit/records/views.ts";
import { useGateway } from "#test/support/gateway.ts";
import { createSealedCalls } from "./sealed-calls.ts";

const testEnvironment = useGateway();

test("a record with a malformed time is listed with the time of its id, and marked", async () => {
  const { workspace, target, alterTarget } = await createSealedCalls(testEnvironment);
  await alterTarget({ time: "never" });

  expect((await workspace.api.get("/audit?kind=call")).items).toEqual([
    expect.objectContaining({ rationale: "Last" }),
    { ...target, altered: "Malformed in the store: time." },
    expect.objectContaining({ rationale: "First" }),
  ]);
});

test("no value in any field of a record breaks the list or an export", async () => {
  const { workspace, alterTarget } = await createSealedCalls(testEnvironment);
  const viewSchema = recordViewSchema.omit({ kind: true, outcome: true });
  const fields = RECORD_FIELDS.filter((name) => name !== "id" && name !== "kind");
  const values = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom({ toString: 1 }, [null]));

  await fc.assert(
    fc.asyncProperty(
      fc.dictionary(
        fc.constantFrom(...fields),
        values.filter((value) => value !== null),
      ),
      async (changes) => {
        await alterTarget(changes);
        const { items } = await workspace.api.get("/audit?kind=call");
        expect(items.map((item) => viewSchema.safeParse(item).success)).toEqual([true, true, true]);
        for (const path of ["/audit/export?format=csv", "/audit/export", "/audit?q=first"])
          expect((await workspace.api.send("GET", path)).status).toBe(200);
      },
    ),
    { seed: 28, numRuns: 30 },
  );
});

test("reading one record reports whether it was changed, damaged or inserted", async () => {
  const { table } = testEnvironment.gateway;
  const { workspace, target, targetItem, alterTarget } = await createSealedCalls(testEnvironment);
  const getRecord = (id = target.id) => workspace.api.get(`/audit/${id}`);
  expect(await getRecord()).toEqual(target);

  await alterTarget({ rationale: "Forged" });
  expect(await getRecord()).toEqual({
    ...target,
    rationale: "Forged",
    altered: "It does not match its seal.",
  });

  await table.put({ ...targetItem, value: "not JSON" });
  expect(await getRecord()).toEqual({
    id: target.id,
    time: target.time,
    principal: "(unknown)",
    kind: "unknown",
    outcome: "unknown",
    altered: "Its stored value cannot be read.",
  });

  const id = `000000001${target.id.slice(9)}`;
  await table.put({ ...targetItem, sort: id, value: String(targetItem.value).replace(target.id, id) });
  expect(await getRecord(id)).toMatchObject({ id, altered: "The gateway did not write it." });
});

test("a damaged session does not hide the others", async () => {
  const { table } = testEnvironment.gateway;
  const workspace = await testEnvironment.createWorkspace();
  const { session_id: damagedId } = await workspace.agent.search("a", { objective: "Damaged" });
  await workspace.agent.search("b", { objective: "Intact" });
  const [item] = await table.get([getSessionKey(workspace.id, damagedId)]);
  await table.put({ ...item, value: "not JSON" });

  expect((await workspace.api.get("/sessions")).items).toMatchObject([{ objective: "Intact" }]);
});
