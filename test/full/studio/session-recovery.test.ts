import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, clickSidebarLink, getButton, getField, getLink, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

async function createWorkspaceWithCall() {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("notes", testEnvironment.fixture.add());
  await workspace.agent.call("notes__echo");
  return workspace;
}

test("Sign out works after the session has expired, and Back shows no records", async () => {
  const workspace = await createWorkspaceWithCall();
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key);
  await clickSidebarLink(page, "Audit log");
  await getButton(page, "notes__echo").waitFor();
  await page.context().clearCookies();

  await getButton(page, "Sign out").click();
  await page.waitForURL(`**/w/${workspace.id}/sign-in`);
  await page.goBack({ waitUntil: "commit" });
  await page.waitForURL("**/sign-in?next=*");

  expect(await page.locator("body").innerText()).not.toContain("notes__echo");
});

test("a suspended workspace's auditor signs in and exports the audit log", async () => {
  const workspace = await createWorkspaceWithCall();
  const { key } = await workspace.addPrincipal("compliance", { role: "auditor" });
  await workspace.operator.patch("", { status: "suspended" });
  const page = await signIn(await browser.newPage(), testEnvironment, key);

  await page.getByText("This workspace is suspended").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);
  await clickSidebarLink(page, "Audit log");
  await getButton(page, "Export").click();
  const [file] = await Promise.all([page.waitForEvent("download"), clickDialogButton(page, "Download")]);

  expect(await readFile(await file.path(), "utf8")).toContain("notes__echo");
});

test.each([
  ["an unknown workspace", () => "/sign-in?workspace=typo"],
  ["a callback without a provider", (id: string) => `/w/${id}/sign-in/callback`],
  ["an invalid authorization request", (id: string) => `/w/${id}/oauth/authorize`],
])("the error page for %s links to a sign-in form", async (_, getPath) => {
  const page = await browser.newPage();
  const response = await page.goto(
    testEnvironment.url + getPath((await testEnvironment.createWorkspace()).id),
  );
  expect(response?.ok()).toBe(false);
  expect(await findAxeViolations(page)).toEqual([]);

  await getLink(page, "Go to sign-in").click();
  await getField(page, "Key").waitFor();
});

test("a server that rejects a user's credential offers to connect again", async () => {
  const workspace = await testEnvironment.createWorkspace();
  let validToken = "first";
  const server = testEnvironment.fixture.add({
    authorize: ({ authorization }) => authorization === `Bearer ${validToken}`,
  });
  await workspace.addServer("tracker", server, { auth: { type: "user-token" } });
  await workspace.api.put("/connections/tracker", { token: validToken });
  validToken = "second";
  await workspace.api.send("POST", "/servers/tracker/sync");
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/servers/tracker");

  expect(await page.getByRole("alert").innerText()).toContain(`/w/${workspace.id}/connect/tracker`);
  expect(await findAxeViolations(page)).toEqual([]);
  await getButton(page, "Connect tracker").click();
  await getField(page, "Your token").fill(validToken);
  await clickDialogButton(page, "Connect");

  expect((await workspace.api.get("/servers/tracker")).status).toBe("ready");
});

test("a server that rejects its shared credential links to its settings", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("crm", testEnvironment.fixture.add({ authorize: () => false }));
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/servers/crm");

  await getLink(page, "Update the credential").click();

  await getField(page, "URL").waitFor();
});

test("a tab says so at its next navigation after another tab has signed in as someone else", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const { key } = await workspace.addPrincipal("ada");
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key);
  await page.context().clearCookies();
  await signIn(await page.context().newPage(), testEnvironment, key);

  await clickSidebarLink(page, "Audit log");
  await page.getByText("Another tab has signed in as ada.").waitFor();
  await getButton(page, "Reload").click();

  await page.locator(".account").getByText("ada").waitFor();
});

test("another workspace's URL links to the user's own", async () => {
  const { id, key } = await testEnvironment.createWorkspace();
  const page = await signIn(await browser.newPage(), testEnvironment, key);

  await page.goto(`${testEnvironment.url}/studio/w/other/audit`);
  await getLink(page, `Open ${id}`).click();

  await page.getByRole("heading", { name: "Overview" }).waitFor();
});
