import { deepStrictEqual } from "node:assert";
import pLimit from "p-limit";
import type { createGatewayClient, TestWorkspace } from "./clients.ts";

/** Requests about one person or group. Each prepares a workspace, and returns the request to measure. */
const SCENARIOS: Record<string, (workspace: TestWorkspace) => Promise<() => Promise<unknown>>> = {
  async "a member's GET …/keys"({ addPrincipal }) {
    const { api } = await addPrincipal("ada");
    return async () => deepStrictEqual((await api.get("/keys")).items.length, 1);
  },
  async "GET …/keys?principal="({ api }) {
    return async () => deepStrictEqual((await api.get("/keys?principal=person-1")).items.length, 1);
  },
  async "revoking a key"({ api }) {
    const { id } = await api.post("/keys", { principal: "bob" });
    return () => api.delete(`/keys/${id}`);
  },
  async "saving a policy that names two groups and two principals"({ api }) {
    const who = ["group:staff", "group:typo", "principal:person-1", "principal:nobody"];
    return async () => {
      const { unknownSubjects } = await api.put("/policies/staff", { effect: "allow", who, tools: ["*"] });
      deepStrictEqual(unknownSubjects, ["group:typo", "principal:nobody"]);
    };
  },
  async "removing an admin"({ api, addPrincipal }) {
    await addPrincipal("eve", { role: "admin" });
    return () => api.delete("/principals/eve");
  },
};

/** Returns the items that each scenario reads in a workspace of each of `principalCounts`, all with a key. */
export async function countReadsByScenario(
  gateway: Pick<ReturnType<typeof createGatewayClient>, "createWorkspace">,
  meter: { itemsRead: number },
  principalCounts: readonly number[],
): Promise<Record<string, number[]>> {
  const readCounts: Record<string, number[]> = {};

  for (const length of principalCounts) {
    const workspace = await gateway.createWorkspace();
    await pLimit(16).map(
      Array.from({ length }, (_, index) => `person-${index}`),
      (principal) => workspace.api.post("/keys", { principal, groups: ["staff"] }),
    );

    for (const [name, prepareRequest] of Object.entries(SCENARIOS)) {
      const sendRequest = await prepareRequest(workspace);
      const countBefore = meter.itemsRead;
      await sendRequest();
      readCounts[name] = [...(readCounts[name] ?? []), meter.itemsRead - countBefore];
    }
  }
  return readCounts;
}
