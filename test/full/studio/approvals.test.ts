import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { getRefusal } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getLink, getRow, signIn, waitUntilLoaded } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

async function createPendingPayment() {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("bank", testEnvironment.fixture.add({ tools: ["pay"] }));
  await workspace.api.put("/policies/payments", { effect: "approve", who: ["*"], tools: ["bank__pay"] });
  const { agent } = await workspace.addPrincipal("ada");
  const sendPayment = async () => getRefusal(await agent.call("bank__pay", { to: "IBAN-4711" }));
  return { workspace, sendPayment, id: (await sendPayment()).approval_id };
}

test("a repeated call says that an identical one ran, and its earlier approval stays listed", async () => {
  const { workspace, sendPayment, id } = await createPendingPayment();
  await workspace.api.post(`/approvals/${id}`, { decision: "approve" });
  await sendPayment();
  await sendPayment();
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/approvals");

  expect(await page.locator(".notice").innerText()).toMatch(
    /An identical call already ran.*approved by admin/s,
  );
  expect(await getRow(page, "bank__pay").innerText()).toMatch(/ada\s+admin.*Used/s);
  expect(await findAxeViolations(page)).toEqual([]);
});

test("an auditor sees that a call is waiting, and who must decide", async () => {
  const { workspace } = await createPendingPayment();
  const { key } = await workspace.addPrincipal("compliance", { role: "auditor" });
  const page = await signIn(await browser.newPage(), testEnvironment, key);

  await getLink(page, "1 call needs someone else's approval").click();
  await waitUntilLoaded(page);

  const text = await page.getByRole("main").innerText();
  expect(text).toMatch(/bank__pay.*Who must decide\s+any admin/s);
  expect(text).not.toMatch(/No pending|IBAN/);
  expect(await getButton(page, /Approve|Reject/).count()).toBe(0);
  expect(await findAxeViolations(page)).toEqual([]);
});

test("a removed person's call can only be rejected", async () => {
  const { workspace } = await createPendingPayment();
  await workspace.api.delete("/principals/ada");
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/approvals");

  expect(await page.locator(".notice").innerText()).toContain("ada, has been removed");
  expect(await getButton(page, "Approve").count()).toBe(0);
  expect(await findAxeViolations(page)).toEqual([]);

  await getButton(page, "Reject").click();
  await clickDialogButton(page, "Reject");
  await page.getByText("No pending approvals").waitFor();
});

test("the calls that the user can decide come first, and Show more reveals the rest", async () => {
  const { workspace } = await createPendingPayment();
  const { key, agent } = await workspace.addPrincipal("grace", { role: "admin" });
  for (let index = 0; index < 25; index++) await agent.call("bank__pay", { index });
  await workspace.agent.call("bank__pay", { to: "newest" });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/approvals");
  const requesters = page.getByText(/^Requested by /);

  expect((await requesters.allInnerTexts()).slice(0, 3)).toEqual(
    ["ada", "admin", "grace"].map((name) => `Requested by ${name}`),
  );
  await getButton(page, "Show more").click();
  await expect.poll(() => requesters.count()).toBe(27);
});

test("a call that someone else has decided leaves the list when Approve fails", async () => {
  const { workspace, id } = await createPendingPayment();
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/approvals");
  await workspace.api.post(`/approvals/${id}`, { decision: "reject" });

  await getButton(page, "Approve").click();

  await page.getByText("This call has already been rejected.").waitFor();
  await page.getByText("No pending approvals").waitFor();
});

test("the approval page does not ask the requester to approve, and links to Studio", async () => {
  const { workspace, sendPayment } = await createPendingPayment();
  const { key } = await workspace.api.post("/keys", { principal: "ada" });
  const page = await signIn(await browser.newPage(), testEnvironment, key);

  await page.goto((await sendPayment()).url);
  expect(await page.locator("h1").innerText()).toBe("Pending approval");
  expect(await findAxeViolations(page)).toEqual([]);

  await getLink(page, "All approvals in Studio").click();
  await page.getByText("Requested by ada").waitFor();
});
