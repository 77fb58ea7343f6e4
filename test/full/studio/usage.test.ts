import { readFile } from "node:fs/promises";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { addCrmServer } from "#test/audit/workload.ts";
import { type SeedRecord, seedAuditRecords } from "#test/support/audit-log.ts";
import { useBrowser } from "#test/support/browser.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getField, getLink, getRow, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

async function createWorkspaceWithCalls(id: string, calls: [time: string, tool: string, outcome: string][]) {
  const workspace = await testEnvironment.createWorkspace({ id });
  const records = calls.map(([time, tool, outcome]) => ({
    at: Date.parse(time),
    server: "crm",
    tool,
    outcome,
  }));
  await seedAuditRecords(testEnvironment.gateway.table, id, records as SeedRecord[]);
  return workspace;
}

const listRowTitles = (page: Page) => page.locator("tbody .title a").allInnerTexts();

async function selectPeriod(page: Page, firstDay: string, lastDay: string): Promise<void> {
  await getField(page, "From").fill(firstDay);
  await getField(page, "To").fill(lastDay);
  await getButton(page, "Show").click();
}

async function downloadText(page: Page, startDownload: () => Promise<void>): Promise<string> {
  const [file] = await Promise.all([page.waitForEvent("download"), startDownload()]);
  return readFile(await file.path(), "utf8");
}

test("cancelled, crashed and running calls do not count as succeeded", async () => {
  const outcomes = ["ok", "cancelled", "unknown", "running", "tool_error", "denied"];
  const { key } = await createWorkspaceWithCalls(
    "outcomes",
    outcomes.map((outcome) => ["2026-03-10T12:00Z", "crm__find", outcome]),
  );
  const page = await signIn(
    await browser.newPage(),
    testEnvironment,
    key,
    "/usage?from=2026-03-09&to=2026-03-12",
  );

  expect(await page.locator(".stats").innerText()).toMatch(/Tool calls\s+5\s+20% succeeded/);
  expect(await page.locator(".chart-legend").innerText()).toMatch(
    /Succeeded\s+1\s+Failed\s+1\s+Other\s+3\s+Rejected\s+1/,
  );
  expect(await getRow(page, "crm__find").innerText()).toMatch(/crm__find\s+5\s+1\s+1\s+3\s+1\s/);
});

test("the table sorts all rows of any period, and the CSV covers that period", async () => {
  const { key } = await createWorkspaceWithCalls("sorting", [
    ...Array.from({ length: 120 }, (_, index): [string, string, string] => [
      "2026-03-01T00:00Z",
      `crm__tool_${index % 60}`,
      "ok",
    ]),
    ["2026-03-31T23:59Z", "crm__failing", "tool_error"],
    ["2026-03-15T12:00Z", "crm__denied", "denied"],
    ["2026-04-01T00:00Z", "crm__later", "ok"],
  ]);
  const page = await signIn(
    await browser.newPage({ timezoneId: "America/Los_Angeles" }),
    testEnvironment,
    key,
    "/usage",
  );

  await selectPeriod(page, "2026-03-31", "2026-03-01");
  await page.getByText("To: must not be earlier than From.").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);
  await selectPeriod(page, "2026-03-01", "2026-03-31");
  await page.getByText("50 of 62").waitFor();

  for (const [title, expectedFirstRow] of [
    ["Failed", "crm__failing"],
    ["Rejected", "crm__denied"],
    ["Calls", "crm__tool_0"],
    ["Calls", "crm__denied"],
  ]) {
    await getButton(page, title).click();
    await expect.poll(async () => (await listRowTitles(page))[0]).toBe(expectedFirstRow);
  }
  expect(await page.locator("th[aria-sort=ascending]").innerText()).toBe("Calls");
  expect(await findAxeViolations(page)).toEqual([]);

  await getLink(page, "Day").click();
  await expect.poll(() => listRowTitles(page)).toEqual(["2026-03-15", "2026-03-31", "2026-03-01"]);
  await getButton(page, "Export").click();
  expect(await findAxeViolations(page)).toEqual([]);
  expect(await downloadText(page, () => clickDialogButton(page, "Download"))).toMatch(
    /^\uFEFFkey,calls,.*\r\n2026-03-01,120,.*\r\n2026-03-15,0,.*\r\n2026-03-31,1,.*\r\n$/,
  );

  await selectPeriod(page, "2001-01-01", "2026-12-31");
  await page.getByLabel(/^Mar 2026: 120 Succeeded, 1 Failed/).waitFor();
  await page.setViewportSize({ width: 360, height: 740 });
  expect(await findAxeViolations(page)).toEqual([]);
  await getLink(page, "2026-03-31").click();
  await getButton(page, "crm__failing").waitFor();
  expect(await page.locator("tbody tr").count()).toBe(1);
});

test("the operator sorts and exports the totals of every workspace for any period", async () => {
  await createWorkspaceWithCalls("quiet", [["2025-06-01T12:00Z", "crm__find", "ok"]]);
  await createWorkspaceWithCalls("troubled", [
    ["2025-06-02T12:00Z", "crm__find", "tool_error"],
    ["2025-06-02T12:00Z", "crm__find", "denied"],
  ]);
  const page = await signIn(await browser.newPage(), testEnvironment, OPERATOR_KEY);

  await selectPeriod(page, "2025-06-01", "2025-06-30");
  await expect
    .poll(() => page.locator(".stats").innerText())
    .toMatch(/Tool calls\s+2\s+50% failed.*Rejected\s+1\s/s);
  await getButton(page, "Failed").click();
  await expect.poll(async () => (await listRowTitles(page))[0]).toBe("troubled");
  expect(await findAxeViolations(page)).toEqual([]);
  expect(await downloadText(page, () => getButton(page, "Export usage").click())).toMatch(
    /\r\nquiet,1,1,0,0,.*\r\ntroubled,1,0,1,1,/s,
  );
});

test("an admin sees usage by group, and a member sees and exports only their own", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await addCrmServer(workspace, testEnvironment.fixture);
  const alice = await workspace.addPrincipal("alice");
  await workspace.api.put("/principals/alice", { groups: ["sales"] });
  await alice.agent.call("crm__find_contact");
  await workspace.agent.call("crm__broken");

  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/usage?groupBy=group");
  expect(await listRowTitles(page)).toEqual(["(none)", "sales"]);

  const memberPage = await signIn(await browser.newPage(), testEnvironment, alice.key, "/usage");
  expect(await listRowTitles(memberPage)).toEqual(["crm__find_contact"]);
  expect(await memberPage.getByRole("alert").count()).toBe(0);
  expect(await findAxeViolations(memberPage)).toEqual([]);
  await getButton(memberPage, "Export").click();
  expect(await downloadText(memberPage, () => clickDialogButton(memberPage, "Download"))).toMatch(
    /^\uFEFFkey,calls,succeeded,.*\r\ncrm__find_contact,1,1,.*\r\n$/,
  );
});

test("a record opens in the time zone that its page names", async () => {
  const { key } = await createWorkspaceWithCalls("zones", [["2026-03-10T02:00Z", "crm__find", "ok"]]);
  const page = await browser.newPage({ timezoneId: "America/Los_Angeles", locale: "en-US" });
  await signIn(page, testEnvironment, key);

  await getButton(page, "crm__find").click();
  await page.getByText("Mar 10, 2026, 02:00:00 UTC").waitFor();

  await getLink(page, "crm__find").click();
  await page.getByText("Time zone: America/Los_Angeles").waitFor();
  await getButton(page, "crm__find").click();
  await page.getByRole("dialog").getByText("Mar 9, 2026, 19:00:00 PDT").waitFor();
});
