import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { createApiClient } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { DAY } from "#util/size-limits.ts";
import { clickDialogButton, getButton, getDialog, getField, getRow, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

test.each([
  ["member", undefined, 403],
  ["member", true, 200],
  ["auditor", undefined, 200],
])("a new key of a %s with API access %s gets HTTP %i from the API", async (role, apiAccess, status) => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addPrincipal("bot", { role });
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/people/bot");

  await getButton(page, "New API key").click();
  if (apiAccess) await getField(page, "Let the key use Studio and the admin API").check();
  await clickDialogButton(page, "Create API key");
  const key = await getDialog(page).locator("pre").innerText();

  expect((await createApiClient(testEnvironment.url, key).send("GET", "/api/v1/me")).status).toBe(status);
});

test("an expired key is marked", async () => {
  const workspace = await testEnvironment.createWorkspace();
  for (const days of [1, 3])
    await workspace.api.post("/keys", {
      label: `Days: ${days}`,
      expiresAt: new Date(Date.now() + days * DAY).toISOString(),
    });
  const page = await browser.newPage();
  await page.clock.setFixedTime(Date.now() + 2 * DAY);
  await signIn(page, testEnvironment, workspace.key, "/connect");

  expect(await getRow(page, "Expired").allInnerTexts()).toEqual([expect.stringContaining("Days: 1")]);
});

test("a key is removed from the client's setup when it is revoked", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/connect");
  const setup = page.getByRole("figure", { name: "Setup for Claude Code" });
  await getField(page, "Authentication").selectOption("key");
  await getButton(page, "Create an API key for Claude Code").click();
  await getButton(page, "Revoke Claude Code").click();
  expect(await setup.innerText()).not.toContain("YOUR_KEY");

  await clickDialogButton(page, "Revoke");

  await expect.poll(() => setup.innerText()).toContain("YOUR_KEY");
});

test("revoking the key of this session warns first, then signs out", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const { key, api } = await workspace.addPrincipal("ada");
  await api.post("/keys", { label: "Laptop" });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/connect");
  expect(await getRow(page, "Laptop").innerText()).not.toContain("This session");

  await getRow(page, "This session").getByRole("button").click();
  expect(await getDialog(page).innerText()).toContain("you will be signed out");
  await getButton(getDialog(page), "Revoke").click();

  await page.waitForURL(`**/w/${workspace.id}/sign-in`);
});

test("a session whose key expires offers no later expiry for a new key", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const expiresAt = new Date(Date.now() + 10 * DAY).toISOString();
  const { key } = await workspace.api.post("/keys", { principal: "ada", expiresAt });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/connect");

  await getButton(page, "New API key").click();

  expect(await getField(page, "Expires").locator("option").allTextContents()).toEqual([
    "With the key that you signed in with (in 10 days)",
    "In 7 days",
  ]);
});
