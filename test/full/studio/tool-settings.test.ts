import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { getRefusal } from "#test/support/clients.ts";
import { HANDLED } from "#test/support/fixture-server.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getField, getLink, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

async function openServerPage(settings = {}) {
  const workspace = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add({ tools: ["find", "erase"] });
  await workspace.addServer("crm", server, settings);
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/servers/crm");
  return { ...workspace, server, page };
}

test("a tool's and a server's settings are saved without a request to the hanging server", async () => {
  const { page, server, agent, api } = await openServerPage({
    auth: { type: "headers", headers: { "X-Key": "s3cret" } },
  });
  server.options.onRequest = () => HANDLED;
  server.requests.length = 0;

  await getButton(page, "crm__erase").click();
  await getField(page, "Disabled").check();
  await clickDialogButton(page, "Save");
  expect(getRefusal(await agent.call("crm__erase")).code).toBe("unknown_tool");

  await getLink(page.getByLabel("About this server"), "Settings").click();
  await getField(page, "Category").fill("sales");
  await getButton(page, "Save").click();
  await page.getByText("Saved crm", { exact: true }).waitFor();
  expect((await api.get("/servers/crm")).category).toBe("sales");
  expect(server.requests).toEqual([]);
});

test("the settings of a tool that is gone can be removed", async () => {
  const { page, server, api } = await openServerPage({
    tools: { erase: { disabled: true }, find: { pinned: true } },
  });
  server.catalog.tools = ["find"];
  await getButton(page, "Sync now").click();

  await getButton(page, "Remove the settings of crm__erase").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);
  await getButton(page, "Remove the settings of crm__erase").click();
  expect(await findAxeViolations(page)).toEqual([]);
  await clickDialogButton(page, "Remove");
  await page.getByText("have no effect").waitFor({ state: "detached" });
  expect((await api.get("/servers/crm")).tools).toEqual({ find: { pinned: true } });
});

test("a sync says that changes wait for review", async () => {
  const { page, server } = await openServerPage();
  server.catalog.tools = ["find", "erase", "merge"];

  await getButton(page, "Sync now").click();
  expect(await page.locator(".toasts p").innerText()).toBe(
    "Synced 2 tools. 1 change waits for review, under Changes.",
  );
});
