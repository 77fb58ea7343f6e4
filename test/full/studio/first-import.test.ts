// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the variables of a client's configuration file.
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { spawnGatewayForTest, useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { getButton, getField, getRow, signIn } from "./page-helpers.ts";

const COMMAND_PATH = join(import.meta.dirname, "../../support/fixture-command.mjs");

const testEnvironment = useGateway();
const browser = useBrowser();

function createClientFile(url: string): string {
  const local = { command: process.execPath, args: [COMMAND_PATH, "2025-11-25", "--token", "s3cret-value"] };
  return JSON.stringify({ mcpServers: { local, loopback: { url } } });
}

async function previewFile(page: Page, text: string): Promise<void> {
  await getField(page, "The client's configuration").fill(text);
  await getButton(page, "Preview").click();
  await page.getByRole("table").waitFor();
}

test("the demo's link imports a command and a loopback URL, whose tools the printed agent key can call", async () => {
  const demo = await spawnGatewayForTest(undefined, { args: ["--demo"] });
  const [link] = /\S+\/sign-in\/link\S+/.exec(demo.getOutput());
  const [, agentKey] = /Authorization: Bearer (\S+)"/.exec(demo.getOutput());
  const { url } = testEnvironment.fixture.add();
  const page = await browser.newPage();
  await page.goto(link);
  await page.goto(`${demo.url}/studio/add-server?way=import`);

  await previewFile(page, createClientFile(url));
  expect(await getRow(page, "--token").innerText()).toMatch(
    /fixture-command\.mjs 2025-11-25 --token \*{8}.*Will be added/s,
  );
  expect(await getRow(page, "loopback").innerText()).toContain(url);
  expect(await findAxeViolations(page)).toEqual([]);
  await getButton(page, "Import").click();
  for (const text of ["--token", "loopback"]) await getRow(page, text).getByText("Ready").waitFor();

  const { agent } = demo.createClients("demo", agentKey);
  expect((await agent.call("local__about")).content).toEqual([{ type: "text", text: "about" }]);
  expect((await agent.call("loopback__echo", { a: 1 })).content).toEqual([{ type: "text", text: '{"a":1}' }]);
});

test("outside the demo, the preview shows the remedy of each refused entry", async () => {
  const { key } = await testEnvironment.createWorkspace({ privateHosts: [] });
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/add-server?way=import");

  await previewFile(page, createClientFile(testEnvironment.fixture.add().url));
  for (const text of ["--token", "loopback"])
    expect(await getRow(page, text).innerText()).toMatch(/Ask the operator to import it.*Cannot be added/s);
  expect(await getButton(page, "Import").count()).toBe(0);
  expect(await findAxeViolations(page)).toEqual([]);
});

test("VS Code's inputs keep their description, options and default", async () => {
  const { key, api } = await testEnvironment.createWorkspace();
  const [europe, america] = [testEnvironment.fixture.add(), testEnvironment.fixture.add()];
  const options = [
    { label: "America", value: america.url },
    { label: "Europe", value: europe.url },
  ];
  const inputs = [
    { id: "region", type: "pickString", description: "Where the data is", options, default: europe.url },
    { id: "team", type: "promptString", description: "Your team", default: "sales" },
    { id: "token", type: "promptString", description: "Your CRM token", password: true },
  ];
  const crm = { url: "${input:region}", headers: { "X-Team": "${input:team}", "X-Token": "${input:token}" } };
  const page = await signIn(await browser.newPage(), testEnvironment, key, "/add-server?way=import");

  await previewFile(page, JSON.stringify({ inputs, servers: { crm } }));
  expect(await page.locator("form").innerText()).toMatch(/Where the data is.*Your team.*Your CRM token/s);
  expect(await getField(page, "input:region").inputValue()).toBe(europe.url);
  expect(await getField(page, "input:team").inputValue()).toBe("sales");
  expect(await getField(page, "input:token").getAttribute("type")).toBe("password");
  expect(await findAxeViolations(page)).toEqual([]);

  await getField(page, "input:region").selectOption("America");
  await getField(page, "input:token").fill("s3cret");
  await getButton(page, "Preview").click();
  await getButton(page, "Import").click();
  await getRow(page, "crm").getByText("Ready").waitFor();
  expect((await api.get("/servers/crm")).url).toBe(america.url);
  expect(america.requests[0].headers).toMatchObject({ "x-team": "sales", "x-token": "s3cret" });
});
