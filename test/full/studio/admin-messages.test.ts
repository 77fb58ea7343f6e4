import type { Page } from "playwright-core";
import { expect, onTestFinished, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { listenOnLoopback } from "#test/support/loopback.ts";
import { clickDialogButton, getButton, getDialog, getField, getRow, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const OPENAPI_DOCUMENT = {
  openapi: "3.0.0",
  info: { title: "Pets", version: "1" },
  paths: { "/pets": { get: { operationId: "listPets", responses: {} } } },
};

async function openPage({ key }: { key: string }, path: string): Promise<Page> {
  return signIn(await browser.newPage(), testEnvironment, key, path);
}

test.each([
  ["/add-server?way=import", "The client's configuration", "No servers were found."],
  ["/settings?tab=configuration", "Configuration file, in YAML or JSON", "Expected sections such as"],
])("%s reports an empty file, and refuses blank text", async (path, label, apiMessage) => {
  const page = await openPage(await testEnvironment.createWorkspace(), path);
  await getField(page, label).fill("earlier text");

  await getField(page, "Open a file").setInputFiles({
    name: "a.json",
    mimeType: "",
    buffer: Buffer.alloc(0),
  });
  expect(await page.getByRole("alert").innerText()).toBe('The file "a.json" is empty.');
  expect(await getField(page, label).inputValue()).toBe("");

  await getField(page, label).fill(" \n");
  await page.locator("[type=submit]").click();
  await page.getByText(apiMessage).waitFor();
  expect(await page.getByRole("alert").count()).toBe(1);
});

test("a server's problem names a field by its label, on its page and on Overview", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.api.put("/servers/pets", { openapi: { document: OPENAPI_DOCUMENT } });

  for (const path of ["/servers/pets", ""]) {
    const page = await openPage(workspace, path);
    expect(await page.getByRole("main").innerText()).toContain("no absolute server URL. Set Base URL.");
  }
});

test("saving a server says that its changes wait for review", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("shop", testEnvironment.fixture.add({ tools: ["buy"] }));
  const page = await openPage(workspace, "/servers/shop?tab=settings");

  await getField(page, "URL").fill(testEnvironment.fixture.add({ tools: ["buy", "sell"] }).url);
  await getButton(page, "Save").click();

  expect(await page.locator(".toasts p").innerText()).toBe(
    "Saved shop. 1 change waits for review, under Changes.",
  );
});

test("the list of servers marks a private one", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("mine", testEnvironment.fixture.add(), { owner: "admin" });
  await workspace.addServer("shared", testEnvironment.fixture.add());
  const page = await openPage(workspace, "/servers");

  expect(await getRow(page, "Private to admin").getByRole("link").allInnerTexts()).toEqual(["mine"]);
});

test("effective permissions name the reason why a disabled person has none", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.api.put("/principals/bob", { disabled: true });
  const page = await openPage(workspace, "/policies?person=bob");

  expect(await page.getByRole("main").innerText()).toContain("They are disabled");
});

test("an admin is warned before removing themselves", async () => {
  const page = await openPage(await testEnvironment.createWorkspace(), "/people/admin");
  await getButton(page, "Remove").click();

  expect(await getDialog(page).innerText()).toContain("This is you");
});

test("Overview reports an audit sink that fails", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const receiver = await listenOnLoopback((_request, response) => response.writeHead(403).end());
  onTestFinished(receiver.close);
  await workspace.api.put("/audit-sinks/siem", { url: receiver.origin });
  await workspace.api.post("/maintenance");
  const page = await openPage(workspace, "");

  expect(await page.getByRole("link", { name: "The audit sink siem is failing" }).getAttribute("href")).toBe(
    "/studio/settings?tab=audit",
  );
});

test("the result of a guardrail's sample goes when a detector changes", async () => {
  const page = await openPage(await testEnvironment.createWorkspace(), "/guardrails");
  await getButton(page, "New guardrail").click();
  await getField(page, "IBANs").check();
  await getField(page, "Sample text").fill("ada@example.com");
  await getButton(page, "Try it").click();
  await page.getByText("Nothing was found.").waitFor();

  await getField(page, "Email addresses").check();
  await expect.poll(() => page.getByText("Nothing was found.").count()).toBe(0);
});

test("the decision on a checked call goes when the call changes", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("shop", testEnvironment.fixture.add({ tools: ["buy"] }));
  const page = await openPage(workspace, "/people/admin");
  await page.getByText("Check one call").click();
  await getField(page, "Tool").fill("shop__buy");
  await getButton(page, "Check").click();
  await page.getByText("Allowed.").waitFor();

  await getField(page, "Tool").fill("shop__sell");
  await expect.poll(() => page.getByText("Allowed.").count()).toBe(0);
});

test("saving a tool's unchanged settings sends no change", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("shop", testEnvironment.fixture.add({ tools: ["buy"] }), {
    tools: { buy: { disabled: true } },
  });
  const page = await openPage(workspace, "/servers/shop");
  const methods = new Set<string>();
  page.on("request", (request) => methods.add(request.method()));

  await getButton(page, "shop__buy").click();
  await clickDialogButton(page, "Save");

  expect(await page.locator(".toasts p").innerText()).toBe("Nothing was changed in shop__buy");
  expect([...methods]).toEqual(["GET"]);
});

test("a registry's server can replace one of the same name", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await workspace.addServer("notes", testEnvironment.fixture.add());
  const { url } = testEnvironment.fixture.add();
  const remotes = [{ type: "streamable-http", url }];
  const server = { name: "test.example/notes", description: "Notes", version: "1.0.0", remotes };
  const registry = await listenOnLoopback((_request, response) =>
    response
      .writeHead(200, { "content-type": "application/json" })
      .end(JSON.stringify({ servers: [{ server }], metadata: {} })),
  );
  onTestFinished(registry.close);
  const page = await openPage(workspace, "/add-server?way=registry");
  await page.getByText("Another registry").click();
  await getField(page, "Registry URL").fill(registry.origin);
  await getButton(page, "Search").click();
  await getButton(page, "Add test.example/notes").click();
  await getButton(page, "Add server").click();
  await page.getByText("Choose another name, or replace it.").waitFor();

  await getField(page, "Replace a server that already exists").check();
  await clickDialogButton(page, "Add server");

  expect((await workspace.api.get("/servers/notes")).url).toBe(url);
});
