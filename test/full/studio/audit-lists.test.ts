import { readFile } from "node:fs/promises";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { createSealedCalls } from "#test/audit/sealed-calls.ts";
import { seedAuditRecords } from "#test/support/audit-log.ts";
import { useBrowser } from "#test/support/browser.ts";
import { runToolgate } from "#test/support/cli.ts";
import { useGateway } from "#test/support/gateway.ts";
import { HOUR } from "#util/size-limits.ts";
import { clickSidebarLink, getButton, getDialog, getField, getLink, getRow, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const LOS_ANGELES = { timezoneId: "America/Los_Angeles", locale: "en-US" };

const expectNotes = (page: Page) => expect.poll(() => page.locator("tbody .note").allInnerTexts());

async function filterBy(page: Page, values: Record<string, string>): Promise<void> {
  for (const [label, value] of Object.entries(values)) await getField(page, label).fill(value);
  await getButton(page, "Filter").click();
}

test("filters and rows use the browser's time zone, which the page names", async () => {
  const { id, key } = await testEnvironment.createWorkspace();
  // Daylight saving time began on 8 March 2026, so that day had 23 hours.
  const times = {
    "Two days ago": "2026-03-07T23:59:00-08:00",
    "Yesterday morning": "2026-03-08T00:01:00-08:00",
    "Yesterday evening": "2026-03-08T23:59:00-07:00",
    Today: "2026-03-09T00:01:00-07:00",
  };
  const records = Object.entries(times).map(([rationale, time]) => ({ rationale, at: Date.parse(time) }));
  await seedAuditRecords(testEnvironment.gateway.table, id, records);
  const page = await browser.newPage(LOS_ANGELES);
  await page.clock.setFixedTime("2026-03-09T20:00:00-07:00");
  await signIn(page, testEnvironment, key, "/audit");
  await page.getByText("Time zone: America/Los_Angeles").waitFor();

  await filterBy(page, { From: "yesterday", Before: "today" });
  await expectNotes(page).toEqual(["Yesterday evening", "Yesterday morning"]);
  expect(await page.locator("tbody time").allInnerTexts()).toEqual(["Mar 8, 23:59:00", "Mar 8, 00:01:00"]);

  await filterBy(page, { From: "2026-03-07", Before: "2026-03-08 0:30" });
  await expectNotes(page).toEqual(["Yesterday morning", "Two days ago"]);

  await getButton(page, "Export").click();
  const [file] = await Promise.all([page.waitForEvent("download"), getButton(page, "Download").click()]);
  const csv = await readFile(await file.path(), "utf8");
  expect(csv.match(/Two days ago|Yesterday \w+|Today/g)).toEqual(["Two days ago", "Yesterday morning"]);
});

test("a session's steps have dates, and the pages with a chart are in UTC throughout", async () => {
  const { workspace, target } = await createSealedCalls(testEnvironment);
  const page = await browser.newPage(LOS_ANGELES);
  await signIn(page, testEnvironment, workspace.key, `/sessions/${target.sessionId}`);
  const day = new Date(target.time).toLocaleDateString("en-US", {
    month: "short",
    day: "numeric",
    timeZone: LOS_ANGELES.timezoneId,
  });

  await page.getByText("Time zone: America/Los_Angeles").waitFor();
  expect(await page.locator(`.timeline [datetime="${target.time}"]`).innerText()).toContain(`${day}, `);

  await clickSidebarLink(page, "Overview");
  await page.getByText("Time zone: UTC").waitFor();
  expect(await page.locator("tbody time").first().innerText()).toMatch(/just now|ago/);
});

test.each(["admin", "auditor", "member"])("filters suggest whole names to the role %s", async (role) => {
  const { workspace } = await createSealedCalls(testEnvironment);
  const alice = await workspace.addPrincipal("alice");
  await alice.agent.call("crm__find_contact", {}, { rationale: "From alice" });
  const { key } = role === "member" ? alice : await workspace.addPrincipal("reader", { role });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/audit?principal=Alice");

  await getLink(page, "alice").click();
  await getField(page, "Tool").fill("FIND");
  await expect
    .poll(() => getField(page, "Tool").evaluate(({ list }) => [...list.options].map(({ value }) => value)))
    .toEqual(["crm__find_contact"]);
  await getButton(page, "Filter").click();
  await getLink(page, "crm__find_contact").click();

  await expectNotes(page).toEqual(["From alice"]);
});

test("a record that verification names opens marked, from the problem and from the list", async () => {
  const { workspace, alterTarget } = await createSealedCalls(testEnvironment);
  await alterTarget({ rationale: "Forged" });
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/verification");

  await getButton(page, "Open record").click();
  await getDialog(page).getByText("This record was altered. It does not match its seal.").waitFor();
  await getDialog(page).getByText("Forged").waitFor();
  await page.keyboard.press("Escape");

  await getLink(page, "Records").click();
  await getRow(page, "Forged").getByRole("button").click();
  await getDialog(page).getByText("This record was altered.").waitFor();
});

test("a record with malformed fields is marked among the others, in Studio and in the CLI", async () => {
  const { workspace, alterTarget } = await createSealedCalls(testEnvironment);
  await alterTarget({ time: "never", kind: "constructor", found: 1, tool: {} });
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/audit?server=crm");

  await expectNotes(page).toEqual(["Last", "Target", "First"]);
  await getRow(page, "Altered").getByRole("button").click();
  await getDialog(page)
    .getByText(/Malformed in the store: time, tool, found/)
    .waitFor();

  const { stdout } = await runToolgate(["audit", "--url", testEnvironment.url, "--key", workspace.key]);
  expect(stdout).toMatch(/ok +Last\n.*ok \(altered\) +Target\n.*ok +First\n/s);
});

test("Filter fetches the list again when the filters are unchanged", async () => {
  const { id, key } = await testEnvironment.createWorkspace();
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/audit?kind=call");
  await seedAuditRecords(testEnvironment.gateway.table, id, [{ at: Date.now(), rationale: "New" }]);

  await getButton(page, "Filter").click();

  await expectNotes(page).toEqual(["New"]);
});

test("Back restores the loaded pages and the scroll position, and Refresh starts again", async () => {
  const { id, key } = await testEnvironment.createWorkspace();
  const records = Array.from({ length: 120 }, (_, index) => ({ at: Date.now() - HOUR + index }));
  await seedAuditRecords(testEnvironment.gateway.table, id, records);
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/audit?kind=call");
  const rows = page.locator("tbody tr");
  await getButton(page, "Show more").click();
  await rows.nth(99).scrollIntoViewIfNeeded();
  const scrollY = await page.evaluate("scrollY");

  await clickSidebarLink(page, "Sessions");
  await page.goBack();
  await expect.poll(() => rows.count()).toBe(100);
  expect(await page.evaluate("scrollY")).toBe(scrollY);

  await getButton(page, "Refresh").click();
  await expect.poll(() => rows.count()).toBe(50);
});

test("a right-to-left override is shown as an escape, and right-to-left text is unchanged", async () => {
  const { id, key } = await testEnvironment.createWorkspace();
  const record = { at: Date.now(), rationale: "Refund \u202e001\u202c euros", objective: "החזר כספי" };
  await seedAuditRecords(testEnvironment.gateway.table, id, [record]);
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/audit?kind=call");

  await expectNotes(page).toEqual(["Refund \\u{202e}001\\u{202c} euros"]);
  await getButton(page, "Call").click();
  expect(await getDialog(page).innerText()).toMatch(/החזר כספי\s+Rationale\s+Refund \\u\{202e\}001/);
});
