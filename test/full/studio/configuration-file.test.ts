// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the variables of configuration files.
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { clickDialogButton, getButton, getField, signIn } from "./page-helpers.ts";

const FILE_LABEL = "Configuration file, in YAML or JSON";

const testEnvironment = useGateway();
const browser = useBrowser();

async function openConfigurationTab() {
  const workspace = await testEnvironment.createWorkspace();
  const page = await signIn(
    await browser.newPage(),
    testEnvironment,
    workspace.key,
    "/settings?tab=configuration",
  );
  return { ...workspace, page };
}

async function planText(page: Page, text: string): Promise<void> {
  await getField(page, FILE_LABEL).fill(text);
  await getButton(page, "Plan").click();
}

const listPlannedChanges = async (page: Page) =>
  (await page.getByRole("heading", { level: 3 }).allInnerTexts()).map((text) => text.replace(/\s+/g, " "));

test("a file is planned with its variables and secrets, and applied after its removals are confirmed", async () => {
  const { page, api, addServer } = await openConfigurationTab();
  const server = testEnvironment.fixture.add({ authorize: (headers) => headers["x-key"] === "s3cret" });
  await addServer("old", testEnvironment.fixture.add());
  const text = `servers:
  crm:
    url: \${CRM_URL}
    title: Météo
    auth: { type: headers, headers: { X-Key: "\${TOOLGATE_SECRET_KEY}" } }
policies:
  everyone: { effect: allow, who: ["*"], tools: ["crm__*"] }
limits:
  default: { per: principal, calls: 600, windowSeconds: 60 }
`;

  await getField(page, "Open a file").setInputFiles({
    name: "acme.yaml",
    mimeType: "text/plain",
    buffer: Buffer.from(text, "latin1"),
  });
  await expect.poll(() => getField(page, FILE_LABEL).inputValue()).toBe(text);
  await getField(page, "Remove what is not in the file").check();
  await getButton(page, "Plan").click();
  await page.getByText("Fill in the variables").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);

  await getField(page, "CRM_URL").fill(server.url);
  await getButton(page, "Plan").click();
  await page.getByText("These secrets are missing").waitFor();
  await getField(page, "TOOLGATE_SECRET_KEY").fill("s3cret");
  await getButton(page, "Apply").waitFor({ state: "detached" });
  await getButton(page, "Plan").click();
  await expect
    .poll(() => listPlannedChanges(page))
    .toEqual([
      "servers.crm Will be added",
      "servers.old Will be removed",
      "policies.everyone Will be changed matches 0 existing tools",
    ]);
  expect(await page.locator(".notice.warning").innerText()).toContain("admin: Loses 1 tool (old__echo)");
  expect(await page.locator("main").innerText()).not.toContain("s3cret");
  expect(await findAxeViolations(page)).toEqual([]);

  await getButton(page, "Apply").click();
  await page.getByText("This plan removes servers.old.").waitFor();
  expect(await findAxeViolations(page)).toEqual([]);
  expect((await api.get("/servers")).items).toMatchObject([{ name: "old" }]);
  await clickDialogButton(page, "Apply");
  await page.getByText("Applied 3 changes.").waitFor();
  expect((await api.get("/servers")).items).toMatchObject([{ name: "crm", title: "Météo", status: "ready" }]);
  expect(await findAxeViolations(page)).toEqual([]);
});

test("a plan that the workspace has outdated is not applied, and is replaced", async () => {
  const { page, api } = await openConfigurationTab();
  await planText(page, "limits:\n  default: { per: principal, calls: 5, windowSeconds: 60 }");
  await getButton(page, "Apply").waitFor();
  await api.put("/limits/default", { per: "principal", calls: 777, windowSeconds: 60 });

  await getButton(page, "Apply").click();
  await page.getByText("so nothing was applied").waitFor();
  expect(await page.locator(".diff").innerText()).toMatch(/calls\s+Before:\s+777\s+After:\s+5/);
  expect((await api.get("/limits/default")).calls).toBe(777);

  await getButton(page, "Apply").click();
  await page.getByText("Applied 1 change.").waitFor();
  expect((await api.get("/limits/default")).calls).toBe(5);
});

test("an error names its line, and a generated secret is shown", async () => {
  const { page } = await openConfigurationTab();
  await planText(page, "servers:\n  crm:\n    ulr: https://crm.example.com/mcp");
  expect(await page.getByRole("alert").innerText()).toBe("Line 3: servers.crm.ulr: unknown field.");
  expect(await findAxeViolations(page)).toEqual([]);

  await planText(page, `settings:\n  webhook:\n    url: ${testEnvironment.fixture.origin}/hook`);
  await getButton(page, "Apply").click();
  expect(await page.getByLabel("The signing secret of settings.webhook").locator("pre").innerText()).toMatch(
    /^\S{32,}$/,
  );
});

test("an auditor can download the file but not apply one", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const { key } = await workspace.addPrincipal("compliance", { role: "auditor" });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/settings?tab=configuration");

  expect([await getButton(page, "Download").count(), await getButton(page, "Plan").count()]).toEqual([1, 0]);
});
