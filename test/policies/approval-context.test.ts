import { expect, test } from "vitest";
import { restoreClaimedApproval } from "#core/approvals/approvals.ts";
import { advanceClock, createBrowserClient } from "#test/support/browser-client.ts";
import { createCliRunner } from "#test/support/cli.ts";
import { getRefusal } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { HOUR } from "#util/size-limits.ts";

const testEnvironment = useGateway();

async function setUpPayments() {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("bank", testEnvironment.fixture.add({ tools: ["pay"] }));
  await workspace.api.put("/policies/payments", { effect: "approve", who: ["*"], tools: ["bank__pay"] });
  const { agent } = await workspace.addPrincipal("ada");

  const sendPayment = async (to = "IBAN-4711") => getRefusal(await agent.call("bank__pay", { to }));
  const decide = (id: string, decision = "approve") =>
    workspace.api.send("POST", `/approvals/${id}`, { decision });
  return { workspace, sendPayment, decide };
}

test("a repeated call shows the earlier run, to the agent and to the approver, and keeps its approval", async () => {
  const { workspace, sendPayment, decide } = await setUpPayments();
  const { approval_id: firstId } = await sendPayment();
  await decide(firstId);
  await sendPayment();
  const { approval_id: id, message, url } = await sendPayment();
  await sendPayment("another");

  expect(message).toMatch(/^An identical call already ran at 20/);
  expect((await workspace.api.get("/approvals?status=all")).items).toMatchObject([
    { id: firstId, status: "used", approver: "admin" },
    { id, status: "pending", previousRuns: [{ id: firstId, approver: "admin" }] },
    { status: "pending", previousRuns: [] },
  ]);
  expect((await workspace.api.get(`/approvals/${firstId}`)).status).toBe("used");
  expect((await createBrowserClient().openWithKey(url, workspace.key)).text).toContain(
    "An identical call already ran",
  );
  expect((await createCliRunner(testEnvironment.url, workspace.key)(`approvals show ${id}`)).stdout).toMatch(
    /Waiting for +role:admin \(policy payments\)\nAlready ran +20.*approved by admin/,
  );
});

test("a run is remembered for a day, even if its approval was about to expire", async () => {
  const { sendPayment, decide } = await setUpPayments();
  await decide((await sendPayment()).approval_id);
  advanceClock(23 * HOUR);
  expect(await sendPayment()).toBeUndefined();

  advanceClock(23 * HOUR);
  expect((await sendPayment()).message).toContain("already ran");
});

test("a call that was released after its approval was replaced does not count as a run", async () => {
  const { workspace, sendPayment, decide } = await setUpPayments();
  const { approval_id: id } = await sendPayment();
  await decide(id);
  await sendPayment();
  await sendPayment();

  await restoreClaimedApproval(testEnvironment.gateway, workspace.id, { id, approver: "admin" }).release();
  expect((await workspace.api.get("/approvals")).items).toMatchObject([{ previousRuns: [] }]);
});

test("an auditor sees a pending call and who must decide, but not its arguments", async () => {
  const { workspace, sendPayment } = await setUpPayments();
  const { api, key } = await workspace.addPrincipal("compliance", { role: "auditor" });
  const { approval_id: id, url } = await sendPayment();
  const list = await api.send("GET", "/approvals");
  const page = await createBrowserClient().openWithKey(url, key);

  expect(list.body.items).toMatchObject([
    { id, mayDecide: false, pendingApprovers: [{ policy: "payments", approvers: ["role:admin"] }] },
  ]);
  expect(page.text).toContain("bank__pay");
  expect(list.text + page.html + (await api.send("GET", `/approvals/${id}`)).text).not.toContain("IBAN");
  expect((await api.send("POST", `/approvals/${id}`, { decision: "approve" })).status).toBe(403);
});

test.each([
  ["disabled", ({ api }) => api.put("/principals/ada", { disabled: true })],
  ["removed", ({ api }) => api.delete("/principals/ada")],
  ["removed", ({ api }) => api.delete("/principals/ada").then(() => api.put("/principals/ada", {}))],
])("the call of a %s principal can be rejected, but not approved (%#)", async (state, changePrincipal) => {
  const { workspace, sendPayment, decide } = await setUpPayments();
  const { approval_id: id, url } = await sendPayment();
  await changePrincipal(workspace);
  const reason = `The requester, ada, has been ${state}, so this call cannot be approved.`;

  expect(await workspace.api.get(`/approvals/${id}`)).toMatchObject({
    mayDecide: false,
    mayReject: true,
    cannotDecideReason: reason,
  });
  expect((await createBrowserClient().openWithKey(url, workspace.key)).text).not.toContain("Approve once");
  expect(await decide(id)).toMatchObject({ status: 409, body: { detail: reason } });
  expect((await decide(id, "reject")).body.status).toBe("rejected");
});
