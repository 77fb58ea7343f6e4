import axe from "axe-core";
import { beforeAll, expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import {
  getButton,
  getDialog,
  getField,
  getRow,
  listAllViews,
  openView,
  signIn,
  waitUntilLoaded,
} from "./page-helpers.ts";
import { createSampleWorkspace } from "./sample-workspace.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const DESKTOP = { viewport: { width: 1280, height: 800 } };
const PHONE = { viewport: { width: 360, height: 740 }, hasTouch: true };

let acme: Awaited<ReturnType<typeof createSampleWorkspace>>;
beforeAll(async () => {
  acme = await createSampleWorkspace(testEnvironment, "acme");
});

/** Returns the axe violations of any impact, and the views that overflow horizontally. */
async function findAccessibilityIssues(options, key: string, views: string[][]): Promise<string[]> {
  const page = await browser.newPage(options);
  await page.addInitScript(axe.source);
  await signIn(page, testEnvironment, key);

  const issues: string[] = [];
  for (const view of views) {
    await openView(page, `${testEnvironment.url}/studio`, view);
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    issues.push(...violations.map(({ id, nodes }) => `${view}: ${id} at ${nodes[0].target}`));

    const hasOverflow = await page.evaluate(
      "[...document.querySelectorAll('html, .card, dialog')].some((box) => box.scrollWidth > box.clientWidth + 1)",
    );
    if (hasOverflow) issues.push(`${view}: too wide`);
  }
  return issues;
}

test("the audited views include every link of the sidebar and every tab", async () => {
  const page = await signIn(await browser.newPage(DESKTOP), testEnvironment, acme.key);
  const linkedPaths = new Set<string>();
  for (const path of ["/add-server", "/settings", "/servers/repos"]) {
    await openView(page, `${testEnvironment.url}/studio`, [path]);
    for (const link of await page.locator("nav a").all())
      linkedPaths.add((await link.getAttribute("href")).replace("/studio", ""));
  }

  const auditedPaths = new Set(listAllViews(acme.sessionId).map(([path]) => path));
  expect([...linkedPaths.difference(auditedPaths)]).toEqual(["/settings"]);
});

test("the chart is one tab stop, in which the arrow keys show each day's figures", async () => {
  const page = await signIn(await browser.newPage(DESKTOP), testEnvironment, acme.key, "/usage");
  const bars = page.locator(".chart-plot").getByRole("img");
  await page.locator(".chart-plot [tabindex='0']").focus();
  await page.keyboard.press("Shift+Tab");

  await page.keyboard.press("Tab");
  await page.keyboard.press("ArrowLeft");

  const [, day, succeeded] = /(.*): (\d+) Succeeded/.exec(await bars.nth(-2).getAttribute("aria-label"));
  await expect
    .poll(() => page.locator(".chart-legend").innerText())
    .toMatch(new RegExp(`^Succeeded ${succeeded}\\s[^]*${day}, UTC$`));
  await page.keyboard.press("Tab");
  expect(await page.locator(".chart-plot :focus").count()).toBe(0);
});

test("every page and dialog passes axe at desktop width in light mode", async () => {
  expect(await findAccessibilityIssues(DESKTOP, acme.key, listAllViews(acme.sessionId))).toEqual([]);
});

test("every page and dialog passes axe without overflow at phone width in dark mode", async () => {
  expect(
    await findAccessibilityIssues({ ...PHONE, colorScheme: "dark" }, acme.key, listAllViews(acme.sessionId)),
  ).toEqual([]);
});

test("empty states and the operator's pages pass axe", async () => {
  const emptyViews = ["", "/catalog", "/approvals", "/servers", "/usage", "/sessions"].map((path) => [path]);
  const operatorViews = [[""], ["", "Manage acme"], ["/w/acme/add-server?way=command"]];

  expect(
    await findAccessibilityIssues(PHONE, (await testEnvironment.createWorkspace()).key, emptyViews),
  ).toEqual([]);
  expect(
    await findAccessibilityIssues({ ...DESKTOP, colorScheme: "dark" }, OPERATOR_KEY, operatorViews),
  ).toEqual([]);
});

test("a rate limit can be added with the keyboard alone, and focus returns to the opening button", async () => {
  const page = await signIn(await browser.newPage(DESKTOP), testEnvironment, acme.key);
  const getFocusedText = () => page.evaluate("document.activeElement.innerText");
  const { keyboard } = page;

  await keyboard.press("Tab");
  expect(await getFocusedText()).toBe("Skip to main content");
  for (let pressCount = 0; pressCount < 20 && (await getFocusedText()) !== "Rate limits"; pressCount++)
    await keyboard.press("Tab");
  await keyboard.press("Enter");
  await waitUntilLoaded(page);

  await keyboard.press("Tab");
  await keyboard.press("Enter");
  await getDialog(page).waitFor();
  await keyboard.type("typed");
  await keyboard.press("Tab");
  await keyboard.type("10");
  await keyboard.press("Enter");

  await getRow(page, "10 per minute").waitFor();
  expect(await getFocusedText()).toBe("New rate limit");
});

test("the menu and the filters expand on a phone", async () => {
  const page = await signIn(await browser.newPage(PHONE), testEnvironment, acme.key);

  await getButton(page, "Menu").tap();
  await page.getByRole("navigation").getByRole("link", { name: "Audit log" }).tap();
  await getButton(page, "Show filters").tap();
  await getField(page, "Outcome").selectOption("approval_required");
  await getButton(page, "Filter").tap();
  await waitUntilLoaded(page);

  expect(await page.locator("tbody .title").allInnerTexts()).toEqual(["billing__create_refund"]);
});
