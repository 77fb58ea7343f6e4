import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { createBrowserClient } from "#test/support/browser-client.ts";
import { useGateway } from "#test/support/gateway.ts";
import { addSsoProvider, useOAuthServer } from "#test/support/oauth-server.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getDialog, getField, waitUntilLoaded } from "./page-helpers.ts";

const testEnvironment = useGateway();
const oauth = useOAuthServer();
const browser = useBrowser();

/** Opens `path` as Ada, an admin who signs in through the provider. So does Bob, a member. */
async function openStudioWithSso(path: string) {
  const workspace = await testEnvironment.createWorkspace();
  await addSsoProvider(oauth, testEnvironment.url, workspace);
  const signInUrl = `${testEnvironment.url}/w/${workspace.id}/sign-in`;
  const signInWithoutPage = (login: string) =>
    createBrowserClient().openAs(`${signInUrl}?next=/api/v1/me`, login);
  await signInWithoutPage("ada");
  await signInWithoutPage("bob");
  await workspace.api.put("/principals/ada@acme.test", { role: "admin" });

  const page = await browser.newPage();
  await page.goto(`${signInUrl}?${new URLSearchParams({ next: `/studio${path}` })}`);
  await getButton(page, /Continue with/).click();
  await page.getByLabel("Login").fill("ada");
  await page.getByRole("button").click();
  await waitUntilLoaded(page);
  return { workspace, page, signInWithoutPage };
}

test("removing an SSO user says that they can come back, and Disable keeps them out", async () => {
  const { page, signInWithoutPage } = await openStudioWithSso("/people/bob%40acme.test");

  await getButton(page, "Remove").click();
  expect(await getDialog(page).innerText()).toContain("This does not keep bob@acme.test out");
  expect(await findAxeViolations(page)).toEqual([]);
  await clickDialogButton(page, "Disable instead");

  expect((await signInWithoutPage("bob")).text).toContain("Your access to this workspace is disabled");
});

test("a rule that excludes its author is refused, and a narrower one first names whose keys stop", async () => {
  const { workspace, page } = await openStudioWithSso("/settings?tab=sign-in");

  await getField(page, "Who may sign in").fill("domain:amce.test");
  await getButton(page, "Save").click();
  await page.getByText("Who may sign in: no rule matches your own account").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);

  await getField(page, "Who may sign in").fill("email:ada@acme.test");
  await getButton(page, "Save").click();
  expect(await getDialog(page).innerText()).toMatch(
    /cannot sign in.*: bob@acme.test.*: ada@acme.test.*You are among/s,
  );
  expect(await findAxeViolations(page)).toEqual([]);
  expect((await workspace.api.get("/sign-in")).join).toBeUndefined();

  await getButton(page, "Save anyway").click();
  await getButton(page, /Continue with/).waitFor();
  expect((await workspace.api.get("/sign-in")).join).toEqual(["email:ada@acme.test"]);
});

test("turning SSO off first names whose keys stop", async () => {
  const { page } = await openStudioWithSso("/settings?tab=sign-in");

  await getButton(page, "Turn off").click();

  expect(await getDialog(page).innerText()).toMatch(
    /keys and clients of 2 people .*: ada@acme.test, bob@acme.test/,
  );
  expect(await findAxeViolations(page)).toEqual([]);
});
