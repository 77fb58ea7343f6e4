import { expect, test, vi } from "vitest";
import { addSlowServer } from "#test/results/helpers.ts";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { clickSidebarLink, getButton, getDialog, getLink, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

async function openToolDialog({ readOnlyHint = false, settings = {} } = {}) {
  const workspace = await testEnvironment.createWorkspace();
  const tools = [{ name: "report", inputSchema: { type: "object" }, annotations: { readOnlyHint } }];
  const server = addSlowServer(testEnvironment.fixture, { tools });
  await workspace.addServer("crm", server, settings);
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key);
  await clickSidebarLink(page, "Catalog");
  await getButton(page, "crm__report").click();
  await getButton(page, "Run").click();
  if (!readOnlyHint) await getButton(page, "Run it").waitFor();
  return { workspace, server, page };
}

test.for([false, true])(
  "Escape, Back and Close cannot hide a running call, with readOnlyHint %s",
  async (readOnlyHint) => {
    const { server, page } = await openToolDialog({ readOnlyHint });
    if (!readOnlyHint) await getButton(page, "Run it").click();
    await vi.waitUntil(() => server.calls.length > 0, { timeout: 30_000 });

    for (let pressCount = 0; pressCount < 4; pressCount++) await page.keyboard.press("Escape");
    await page.goBack();
    expect(await getButton(getDialog(page), "Close").count()).toBe(0);

    server.finish();
    await page.getByText("The call succeeded.").waitFor();
    await page.keyboard.press("Escape");
    await page.getByRole("dialog").waitFor({ state: "detached" });
  },
);

test("a lost response says that the request may have taken effect", async () => {
  const { page } = await openToolDialog();
  await page.route("**/calls", (route) => route.abort());

  await getButton(page, "Run it").click();

  expect(await page.getByRole("alert").innerText()).toContain("this may have taken effect");
});

test("a failure to poll a background call says that the call has started", async () => {
  const { server, page } = await openToolDialog({ settings: { asyncAfterSeconds: 0 } });
  await page.route("**/calls/*", (route) => route.abort());

  await getButton(page, "Run it").click();

  expect(await page.getByRole("alert").innerText()).toContain("The call has started");
  server.finish();
});

test("a call that needs approval links to its request", async () => {
  const { workspace, page } = await openToolDialog();
  await workspace.api.put("/policies/ask", { effect: "approve", who: ["*"], tools: ["*"] });

  await getButton(page, "Run it").click();

  const href = await getLink(page, "View the request").getAttribute("href");
  expect((await workspace.api.get("/approvals")).items).toMatchObject([{ url: href }]);
});

test("the second click of a double click does not confirm the dialog that the first one opened", async () => {
  const { server, page } = await openToolDialog();

  await getButton(page, "Run it").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });

  await getButton(page, "Cancel").click();
  expect(await page.getByRole("dialog").count()).toBe(1);
  expect(server.calls).toEqual([]);
});

test("Cancel aborts an export that has started", async () => {
  const { key } = await testEnvironment.createWorkspace();
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/audit");
  await page.route("**/audit/export*", () => undefined);
  await getButton(page, "Export").click();
  await Promise.all([page.waitForRequest("**/audit/export*"), getButton(page, "Download").click()]);

  const [request] = await Promise.all([
    page.waitForEvent("requestfailed"),
    getButton(page, "Cancel").click(),
  ]);

  expect(request.url()).toContain("/audit/export");
});
