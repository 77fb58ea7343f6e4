import { recordItems, SHARD_COUNT } from "#audit/records/audit-record.ts";
import type { Item } from "#storage/table.ts";
import { addCrmServer } from "./workload.ts";

/** Creates a workspace with three sealed calls. `alterTarget` overwrites fields of the second in the store. */
export async function createSealedCalls(testEnvironment) {
  const { table } = testEnvironment.gateway;
  const workspace = await testEnvironment.createWorkspace();
  await addCrmServer(workspace, testEnvironment.fixture);
  for (const rationale of ["First", "Target", "Last"]) {
    await workspace.agent.call("crm__find_contact", {}, { rationale });
    await workspace.api.post("/maintenance");
  }

  const [target] = (await workspace.api.get("/audit?q=target")).items;
  const keys = Array.from({ length: SHARD_COUNT }, (_, shard) =>
    recordItems.getKey(workspace.id, target.id, String(shard)),
  );
  const targetItem: Item = (await table.get(keys)).find(Boolean);
  const alterTarget = (fields: object) =>
    table.put({ ...targetItem, value: JSON.stringify({ ...recordItems.parse(targetItem), ...fields }) });
  return { workspace, target, targetItem, alterTarget };
}
