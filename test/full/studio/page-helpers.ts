import type { Locator, Page } from "playwright-core";

/** Opens `path` in Studio, and signs in with the API key `key` on the page that it redirects to. */
export async function signIn(page: Page, gateway: { url: string }, key: string, path = ""): Promise<Page> {
  await page.goto(`${gateway.url}/studio${path}`);
  await page.getByLabel(/^(API )?key$/i).fill(key);
  await page.getByRole("button", { name: "Sign in" }).click();
  await waitUntilLoaded(page);
  return page;
}

/** Waits until Studio has rendered a page and no loading indicator remains. */
export async function waitUntilLoaded(page: Page): Promise<void> {
  await page.locator(".shell h1").waitFor();
  const loadingIndicators = page.locator(".skeleton, [aria-busy=true]");
  do {
    await loadingIndicators.first().waitFor({ state: "detached" });
    // One response can trigger another request, so wait briefly and check again.
    await page.waitForTimeout(100);
  } while ((await loadingIndicators.count()) > 0);
}

export const getButton = (page: Page | Locator, name: string | RegExp) =>
  page.getByRole("button", { name, exact: true });
export const getLink = (page: Page | Locator, name: string | RegExp) =>
  page.getByRole("link", { name, exact: true });
export const getField = (page: Page | Locator, label: string) => page.getByLabel(label, { exact: true });
export const getRow = (page: Page, hasText: string) => page.getByRole("row").filter({ hasText });

/** Returns the topmost dialog. */
export const getDialog = (page: Page) => page.getByRole("dialog").last();

/** Clicks the button `name` in the topmost dialog, and waits for that dialog to close. */
export async function clickDialogButton(page: Page, name: string): Promise<void> {
  const dialogHandle = await getDialog(page).elementHandle();
  await getButton(getDialog(page), name).click();
  await dialogHandle?.waitForElementState("hidden");
  await waitUntilLoaded(page);
}

export async function clickSidebarLink(page: Page, name: string): Promise<void> {
  await page.getByRole("navigation", { name: "Main" }).getByRole("link", { name }).click();
  await waitUntilLoaded(page);
}

/** Lists a workspace's views. Each is a page path, followed by the buttons to click to open a dialog. */
export function listAllViews(sessionId?: string): string[][] {
  const pages = [
    "",
    "/connect",
    "/catalog",
    "/approvals",
    "/servers",
    ...["url", "registry", "openapi", "import"].map((way) => `/add-server?way=${way}`),
    "/people",
    "/people?view=groups",
    "/policies",
    "/guardrails",
    "/limits",
    "/toolsets",
    "/trusted-issuers",
    ...["general", "sign-in", "audit", "learning", "configuration"].map((tab) => `/settings?tab=${tab}`),
    "/usage",
    "/audit",
    "/sessions",
    "/verification",
    "/nowhere",
  ].map((path) => [path]);
  if (sessionId === undefined) return pages;

  return [
    ...pages,
    ...["tools", "changes", "settings"].map((tab) => [`/servers/repos?tab=${tab}`]),
    ["/people/support-bot"],
    ["/usage?groupBy=principal&days=365"],
    ["/policies?person=support-bot"],
    [`/sessions/${sessionId}`],
    ["/catalog?q=table", "warehouse__get_table", "Run"],
    ["/servers/billing", "billing__create_refund"],
    ["/servers/billing", "Remove"],
    ["/policies", "large-refunds"],
    ["/limits", "queries"],
    ["/people", "Add a person or agent"],
    ["/audit?tool=billing__create_refund", "billing__create_refund"],
    ["/audit?kind=call", "Export"],
    ["/audit?kind=call", "helpdesk__get_ticket", "Redact"],
    ["/audit?tool=refund"],
    ["/audit?from=soon"],
    ["/guardrails", "New guardrail"],
    ["/toolsets", "New toolset"],
    ["/trusted-issuers", "New trusted issuer"],
    ["/settings?tab=audit", "Add a sink"],
    ["/connect", "New API key"],
  ];
}

export async function openView(page: Page, baseUrl: string, [path, ...buttons]: string[]): Promise<void> {
  await page.goto(baseUrl + path);
  await waitUntilLoaded(page);
  for (const name of buttons) {
    await getButton(page, name).first().click();
    await waitUntilLoaded(page);
  }
}
