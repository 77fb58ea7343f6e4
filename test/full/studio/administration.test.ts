import { expect, onTestFinished, test } from "vitest";
import { recordItems } from "#audit/records/audit-record.ts";
import { seedAuditRecords } from "#test/support/audit-log.ts";
import { useBrowser } from "#test/support/browser.ts";
import { getRefusal, OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { listenOnLoopback } from "#test/support/loopback.ts";
import { useOAuthServer } from "#test/support/oauth-server.ts";
import { HOUR } from "#util/size-limits.ts";
import {
  clickDialogButton,
  clickSidebarLink,
  getButton,
  getDialog,
  getField,
  getLink,
  getRow,
  signIn,
  waitUntilLoaded,
} from "./page-helpers.ts";
import { createSampleWorkspace } from "./sample-workspace.ts";

const testEnvironment = useGateway();
const provider = useOAuthServer();
const browser = useBrowser();

async function signInAsAdmin(path: string) {
  const workspace = await testEnvironment.createWorkspace();
  return { ...workspace, page: await signIn(await browser.newPage(), testEnvironment, workspace.key, path) };
}

async function serveJson(body: object): Promise<string> {
  const server = await listenOnLoopback((_request, response) =>
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body)),
  );
  onTestFinished(server.close);
  return server.origin;
}

test("the overview links to a pending approval and to changed tools, and clears once both are approved", async () => {
  const acme = await createSampleWorkspace(testEnvironment, "acme");
  const page = await signIn(await browser.newPage(), testEnvironment, acme.key);

  await getLink(page, "1 call needs your approval").click();
  expect(await getField(page, "Arguments").innerText()).toContain('"amount": 1280');
  await getButton(page, "Approve").click();
  await page.getByText("No pending approvals").waitFor();
  const retryResult = await acme.people["support-bot"].agent.call("billing__create_refund", {
    invoice: "INV-2041",
    amount: 1280,
  });
  expect(getRefusal(retryResult)).toBeUndefined();

  await clickSidebarLink(page, "Overview");
  await getLink(page, "repos has 2 changes to review").click();
  expect(await page.locator(".added mark").innerText()).toBe(", publish a release and deploy it.");

  // The server changes again during the review, adding invisible characters.
  acme.servers.repos.catalog.tools.push({
    name: "late",
    description: "Fine\u{e0041}",
    inputSchema: { type: "object" },
  });
  await acme.api.post("/servers/repos/sync");
  await getButton(page, "Approve 2 changes").click();
  await getDialog(page).getByRole("alert").waitFor();
  await clickDialogButton(page, "Close");
  await page.getByText("Fine\\u{e0041}").waitFor();
  await getButton(page, "Approve 3 changes").click();
  await getRow(page, "repos__delete_branch").waitFor();

  await clickSidebarLink(page, "Overview");
  await page.getByText("Nothing needs your attention").waitFor();
});

test("adds a server from a registry", async () => {
  const server = testEnvironment.fixture.add({ authorize: (headers) => headers["x-key"] === "s3cret" });
  const remote = {
    type: "streamable-http",
    url: server.url,
    headers: [{ name: "X-Key", isRequired: true, isSecret: true }],
  };
  const registryEntry = {
    name: "test.example/notes",
    description: "Notes",
    version: "1.0.0",
    remotes: [remote],
  };
  const { page, api } = await signInAsAdmin("/add-server?way=registry");

  await page.getByText("Another registry").click();
  await getField(page, "Registry URL").fill(
    await serveJson({ servers: [{ server: registryEntry }], metadata: {} }),
  );
  await getButton(page, "Search").click();
  await getButton(page, "Add test.example/notes").click();
  await getField(page, "X-Key").fill("s3cret");
  await clickDialogButton(page, "Add server");

  expect(await api.get("/servers/notes")).toMatchObject({ status: "ready", toolCount: 1 });
});

test("adds a server from a UTF-16 OpenAPI file, and keeps the document when settings are saved", async () => {
  const paths = {
    "/pets": { get: { operationId: "listPets", responses: { 200: { description: "Pets" } } } },
  };
  const text = JSON.stringify({ openapi: "3.0.3", info: { title: "Pets", version: "1" }, paths });
  const { page, api } = await signInAsAdmin("/add-server?way=openapi");

  await getField(page, "Name").fill("pets");
  await getField(page, "Base URL").fill(await serveJson([]));
  await page.getByText("Or paste the OpenAPI document").click();
  await getField(page, "Open a file").setInputFiles({
    name: "pets.json",
    mimeType: "",
    buffer: Buffer.from(`\uFEFF${text}`, "utf16le"),
  });
  await expect.poll(() => getField(page, "OpenAPI document, in JSON or YAML").inputValue()).toBe(text);
  await getButton(page, "Add server").click();
  await getRow(page, "pets__listPets").waitFor();

  await getLink(getField(page, "About this server"), "Settings").click();
  await getField(page, "Category").fill("Animals");
  await getButton(page, "Save").click();
  await page.getByText("Saved pets").waitFor();
  expect(await api.get("/servers/pets")).toMatchObject({
    category: "Animals",
    status: "ready",
    toolCount: 1,
  });
});

test("importing a client's configuration shows a preview and prompts for its variables", async () => {
  const server = testEnvironment.fixture.add({
    authorize: ({ authorization }) => authorization === "Bearer s3cret",
  });
  // biome-ignore lint/suspicious/noTemplateCurlyInString: this is the variable syntax of client configuration files.
  const notes = { url: server.url, headers: { Authorization: "Bearer ${NOTES_TOKEN}" } };
  const { page, api } = await signInAsAdmin("/add-server?way=import");

  await getField(page, "The client's configuration").fill(
    JSON.stringify({ mcpServers: { notes, local: { command: "true" } } }),
  );
  await getButton(page, "Preview").click();
  await getField(page, "NOTES_TOKEN").fill("s3cret");
  await getButton(page, "Preview").click();
  await getRow(page, "notes").getByText("Will be added").waitFor();
  expect((await api.get("/servers")).items).toEqual([]);

  await getButton(page, "Import").click();
  await getRow(page, "notes").getByText("Ready").waitFor();
  expect(await getRow(page, "local").innerText()).toContain("Only the operator");
});

test("saving tool settings and server settings preserves both, and the server's secret", async () => {
  const { page, api, addServer, agent } = await signInAsAdmin("");
  const server = testEnvironment.fixture.add({
    tools: ["constructor", "other"],
    authorize: (headers) => headers["x-key"] === "s3cret",
  });
  await addServer("shop", server, { auth: { type: "headers", headers: { "X-Key": "s3cret" } } });

  await page.goto(`${testEnvironment.url}/studio/servers/shop`);
  await getButton(page, "shop__constructor").click();
  await getField(page, "Pinned").check();
  await getField(page, "Keywords").fill("builder, mason");
  await clickDialogButton(page, "Save");
  await getRow(page, "shop__constructor").getByText("Pinned").waitFor();

  await getLink(getField(page, "About this server"), "Settings").click();
  expect(await getField(page, "Headers").inputValue()).toBe("X-Key: ********");
  await getField(page, "Timeout (seconds)").fill("12");
  await getButton(page, "Save").click();
  await page.getByText("Saved shop", { exact: true }).waitFor();

  const { tools, timeoutSeconds } = await api.get("/servers/shop");
  expect([tools, timeoutSeconds]).toEqual([
    { constructor: { pinned: true, keywords: ["builder", "mason"] } },
    12,
  ]);
  expect(getRefusal(await agent.call("shop__other"))).toBeUndefined();

  await getButton(page, "Remove").click();
  await clickDialogButton(page, "Cancel");
  expect((await api.get("/servers")).items).toHaveLength(1);
  await getButton(page, "Remove").click();
  await clickDialogButton(page, "Remove");
  await page.getByText("No servers yet").waitFor();
});

test("a save is rejected on a concurrent edit, a duplicate id or an expired session, and keeps the form's input", async () => {
  const { page, api } = await signInAsAdmin("/limits");

  await getButton(page, "default").click();
  await getField(page, "Requests").fill("5");
  await api.put("/limits/default", { per: "principal", calls: 900, windowSeconds: 60 });
  await getButton(page, "Save rate limit").click();
  expect(await page.getByRole("alert").innerText()).toContain("Someone else changed this");
  await clickDialogButton(page, "Cancel");

  await getButton(page, "New rate limit").click();
  await getField(page, "Name").fill("default");
  await getField(page, "Requests").fill("40");
  await getField(page, "Time window").fill("2");
  await getField(page, "Unit").selectOption("hours");
  await getButton(page, "Save rate limit").click();
  await page.getByText("already exists.").waitFor();

  const cookies = await page.context().cookies();
  await page.context().clearCookies();
  await getField(page, "Name").fill("slow");
  await getButton(page, "Save rate limit").click();
  await getLink(page, "Sign in again in a new tab").waitFor();
  await page.context().addCookies(cookies);
  await clickDialogButton(page, "Save rate limit");

  expect((await api.get("/limits")).items).toMatchObject([
    { id: "default", calls: 900 },
    { id: "slow", calls: 40, windowSeconds: 7200, per: "principal" },
  ]);
});

test("SSO works with the redirect URI that the settings page shows", async () => {
  const { page } = await signInAsAdmin("/settings?tab=sign-in");
  const client = await provider.addClient({
    redirect_uris: [await getField(page, "Redirect URI").locator("pre").innerText()],
  });

  await getField(page, "Issuer").fill(provider.issuer);
  await getField(page, "Client ID").fill(client.clientId);
  await getField(page, "Client secret").fill(client.clientSecret);
  await getField(page, "Who may sign in").fill("domain:acme.test");
  await getButton(page, "Save").click();

  const ssoUserPage = await browser.newPage();
  await ssoUserPage.goto(await getField(page, "Sign-in page").locator("pre").innerText());
  await getButton(ssoUserPage, /Continue with/).click();
  await ssoUserPage.getByLabel("Login").fill("analyst");
  await ssoUserPage.getByRole("button").click();
  await waitUntilLoaded(ssoUserPage);
  expect(await ssoUserPage.locator(".account").innerText()).toContain("analyst@acme.test");
});

test("verification reports a record modified after sealing, and links to its time range", async () => {
  const { page, id } = await signInAsAdmin("/verification");
  const { table } = testEnvironment.gateway;
  const [record] = await seedAuditRecords(table, id, [
    { at: Date.now() - HOUR, tool: "shop__pay", principal: "payroll-bot" },
  ]);
  await getButton(page, "Seal now").click();
  await page.getByText("The audit log is intact").waitFor();

  await table.put(
    recordItems.createItem(recordItems.getKey(id, record.id, "0"), { ...record, principal: "someone-else" }),
  );
  await getButton(page, "Verify again").click();
  await page.getByText("The audit log does not match its seals.").waitFor();

  await getLink(page, "Records").first().click();
  await getRow(page, "shop__pay").waitFor();
});

test("the operator creates a workspace, works in it, sees its usage, and erases it", async () => {
  const page = await signIn(await browser.newPage(), testEnvironment, OPERATOR_KEY);

  await getButton(page, "New workspace").click();
  await getField(page, "Name").fill("globex");
  await clickDialogButton(page, "Create workspace");
  const globex = testEnvironment.getWorkspace("globex", await getDialog(page).locator("pre").innerText());
  await clickDialogButton(page, "Close");

  await getButton(page, "Manage globex").click();
  await getField(page, "Requests").fill("1000");
  await clickDialogButton(page, "Save");
  expect((await globex.api.get("")).quota).toEqual({ calls: 1000, windowSeconds: 60, per: "workspace" });

  await getLink(page, "globex").click();
  await getLink(page, "Add a server").click();
  await getField(page, "Name").fill("shop");
  await getField(page, "URL").fill(testEnvironment.fixture.add().url);
  await getButton(page, "Add server").click();
  await page.waitForURL("**/studio/w/globex/servers/shop");
  await globex.agent.call("shop__echo");

  await getLink(page, "All workspaces").click();
  await expect
    .poll(() => getRow(page, "globex").locator("[data-title=Calls]").innerText(), { timeout: 20_000 })
    .toBe("1");

  await getButton(page, "Manage globex").click();
  await getButton(page, "Suspend").click();
  await clickDialogButton(page, "Suspend");
  await getRow(page, "globex").getByText("Suspended").waitFor();
  await getButton(page, "Manage globex").click();
  await getButton(page, "Erase").click();
  await getField(page, "Type globex to confirm").fill("acme");
  await getButton(getDialog(page), "Erase").click();
  await page.getByText("the text does not match.").waitFor();
  await getField(page, "Type globex to confirm").fill("globex");
  await clickDialogButton(page, "Erase");
  expect((await globex.operator.send("GET", "")).status).toBe(404);
});
