import { expect, onTestFinished, test } from "vitest";
import { createSignInLink } from "#auth/sign-in/links.ts";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { listenOnLoopback } from "#test/support/loopback.ts";
import {
  clickDialogButton,
  getButton,
  getDialog,
  openView,
  signIn,
  waitUntilLoaded,
} from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const MARKUP = `<img src=x onerror="window.ran=1"><b id=injected>/?#%</b>`;

test("HTML in a description, an objective or a name is rendered as text", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const inputSchema = { type: "object", properties: { [MARKUP]: { type: "string", description: MARKUP } } };
  const tool = { name: "read", description: MARKUP, inputSchema, annotations: { readOnlyHint: true } };
  const server = testEnvironment.fixture.add({
    tools: [tool, "write"],
    onCall: () => ({ content: [{ type: "text", text: MARKUP }] }),
  });
  await workspace.addServer("shop", server, { description: MARKUP });
  await workspace.api.put("/policies/ask", {
    effect: "approve",
    who: [`group:${MARKUP}`],
    tools: ["shop__write"],
  });

  const { agent } = await workspace.addPrincipal(MARKUP, { groups: [MARKUP], label: MARKUP });
  const { session_id } = await agent.search(MARKUP, { objective: MARKUP });
  await agent.call("shop__read", {}, { session_id, rationale: MARKUP });
  await agent.call("shop__write", { [MARKUP]: MARKUP }, { session_id, rationale: MARKUP });
  server.catalog.tools = [{ ...tool, description: `${MARKUP} again` }, "write"];
  await workspace.api.post("/servers/shop/sync");

  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key);
  const consoleMessages: string[] = [];
  page.on("console", (message) => consoleMessages.push(message.text()));
  page.on("pageerror", (error) => consoleMessages.push(error.message));
  const origins = new Set<string>();
  page.on("request", (request) => origins.add(new URL(request.url()).origin));

  for (const view of [
    [""],
    ["/catalog", "shop__read", "Run"],
    ["/approvals"],
    ["/servers"],
    ["/servers/shop?tab=changes"],
    ["/servers/shop?tab=tools", "shop__read"],
    ["/people"],
    [`/people/${encodeURIComponent(MARKUP)}`, "Edit"],
    ["/policies", "ask"],
    ["/usage?groupBy=principal"],
    [`/audit?${new URLSearchParams({ principal: MARKUP })}`, "shop__read"],
    ["/sessions"],
    [`/sessions/${session_id}`],
  ]) {
    await openView(page, `${testEnvironment.url}/studio`, view);
    const container = view.length > 1 ? getDialog(page) : page.getByRole("main");
    expect(await container.innerText(), view[0]).toContain(MARKUP);
    expect(await page.locator("#injected, img").count(), view[0]).toBe(0);
  }
  expect(consoleMessages).toEqual([]);
  expect([...origins]).toEqual([testEnvironment.url]);
});

test("the Content-Security-Policy blocks HTML injection, inline scripts and cross-origin requests", async () => {
  const page = await signIn(
    await browser.newPage(),
    testEnvironment,
    (await testEnvironment.createWorkspace()).key,
  );

  await expect(page.evaluate(`document.body.innerHTML = ${JSON.stringify(MARKUP)}`)).rejects.toThrow(
    "TrustedHTML",
  );
  await expect(page.evaluate("document.createElement('script').text = 'window.ran = 1'")).rejects.toThrow(
    "TrustedScript",
  );
  await expect(
    page.evaluate(`fetch("${testEnvironment.fixture.origin}", { mode: "no-cors" })`),
  ).rejects.toThrow("Failed to fetch");
});

test("cross-origin requests change nothing (CSRF), and another origin cannot frame Studio", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const server = testEnvironment.fixture.add();
  await workspace.addServer("shop", server);
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key);
  const getWorkspaceState = async () => [
    await workspace.api.get("/keys"),
    await workspace.api.get("/policies"),
    await workspace.api.get("/audit"),
  ];
  const stateBefore = await getWorkspaceState();

  // Another port on the same host is the hardest case: it is same-site, so the browser sends the cookie.
  const api = `${testEnvironment.url}/api/v1/workspaces/${workspace.id}`;
  const html = `<iframe src="${testEnvironment.url}/studio"></iframe>
    <form method="post" enctype="text/plain" action="${api}/keys"><input name='{"label":"' value='"}'><button>Send</button></form>`;
  const site = await listenOnLoopback((_request, response) =>
    response.writeHead(200, { "content-type": "text/html" }).end(html),
  );
  onTestFinished(site.close);
  await page.goto(site.origin);

  const call = JSON.stringify(JSON.stringify({ tool: "shop__echo", rationale: "From elsewhere" }));
  await page.evaluate(`Promise.allSettled([
    fetch("${api}/calls", { method: "POST", mode: "no-cors", credentials: "include", body: ${call} }),
    fetch("${api}/policies/everyone", { method: "DELETE", credentials: "include" }),
  ])`);
  expect(page.frames()[1].url()).toBe("chrome-error://chromewebdata/");
  const [response] = await Promise.all([
    page.waitForResponse(`${api}/keys`),
    getButton(page, "Send").click(),
  ]);

  expect(response.status()).toBe(403);
  expect(await getWorkspaceState()).toEqual(stateBefore);
  expect(server.calls).toEqual([]);
});

test("a sign-in link works once, and no API key is exposed in URLs, browser storage or cookies", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const signInUrl = await createSignInLink(testEnvironment.gateway, workspace.id, "admin");
  const page = await browser.newPage();
  const requestedUrls: string[] = [];
  page.on("request", (request) => requestedUrls.push(request.url()));

  await page.goto(signInUrl);
  await waitUntilLoaded(page);
  expect(page.url()).toBe(`${testEnvironment.url}/studio`);
  await openView(page, `${testEnvironment.url}/studio`, ["/connect", "New API key"]);
  await clickDialogButton(page, "Create API key");
  const key = await getDialog(page).locator("pre").innerText();
  await clickDialogButton(page, "Close");

  expect(await testEnvironment.createClients(workspace.id, key).agent.listNames()).toHaveLength(3);
  expect(
    [...requestedUrls, await page.content(), JSON.stringify(await page.context().cookies())].join(),
  ).not.toContain(key);
  expect(await page.evaluate("[localStorage.length, sessionStorage.length, document.cookie]")).toEqual([
    0,
    0,
    "",
  ]);

  await getButton(page, "Sign out").click();
  await page.waitForURL("**/sign-in");
  await page.goto(signInUrl);
  await page.getByText("This link has been used").waitFor();
  await page.goto(`${testEnvironment.url}/studio/audit?kind=call`);
  await page.waitForURL("**/sign-in?next=%2Fstudio%2Faudit%3Fkind%3Dcall");
});
