import { expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { useGateway } from "#test/support/gateway.ts";
import { getButton, getField, signIn } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const JSON_SWITCH = "Write the arguments as JSON";

async function openToolDialog(schema = {}) {
  const workspace = await testEnvironment.createWorkspace();
  const properties = { text: { type: "string" }, limit: { type: "number" }, exact: { type: "boolean" } };
  const server = testEnvironment.fixture.add({
    tools: [
      {
        name: "find",
        inputSchema: { type: "object", properties, ...schema },
        annotations: { readOnlyHint: true },
      },
    ],
  });
  await workspace.addServer("notes", server);
  const page = await signIn(await browser.newPage(), testEnvironment, workspace.key, "/catalog");
  await getButton(page, "notes__find").click();
  return { page, server };
}

test("switching to JSON and back keeps what was typed", async () => {
  const { page, server } = await openToolDialog();
  await getField(page, "text").fill("one\ntwo");
  await getField(page, "limit").fill("5");

  await getField(page, JSON_SWITCH).check();
  expect(JSON.parse(await getField(page, "Arguments").inputValue())).toEqual({ text: "one\ntwo", limit: 5 });

  await getField(page, "Arguments").fill('{"text": "three", "exact": false}');
  await getField(page, JSON_SWITCH).uncheck();
  expect(await getField(page, "text").inputValue()).toBe("three");
  await getButton(page, "Run").click();
  await page.getByText("The call succeeded.").waitFor();
  expect(server.calls[0].params.arguments).toEqual({ text: "three", exact: false });
});

test("JSON that the fields cannot hold stays in the JSON editor", async () => {
  const { page } = await openToolDialog();
  await getField(page, JSON_SWITCH).check();
  await getField(page, "Arguments").fill('{"other": 1}');

  await getField(page, JSON_SWITCH).click();

  await page.getByText('Arguments: no field can hold the value of "other".').waitFor();
  expect(await getField(page, JSON_SWITCH).isChecked()).toBe(true);
  expect(await getField(page, "Arguments").inputValue()).toBe('{"other": 1}');
});

test("an earlier success is not shown under a new error", async () => {
  const { page } = await openToolDialog();
  await getButton(page, "Run").click();
  await page.getByText("The call succeeded.").waitFor();

  await getField(page, "limit").fill("five");
  await getButton(page, "Run").click();

  await page.getByText("limit: must be a number.").waitFor();
  expect(await page.getByText("The call succeeded.").count()).toBe(0);
});

test("the first field gets the focus, even if it is a text area", async () => {
  const { page } = await openToolDialog();

  expect(await page.locator(":focus").getAttribute("name")).toBe("argument:text");
});

test("a referenced or nullable enum is a list of distinct choices, with its default", async () => {
  const { page, server } = await openToolDialog({
    $defs: { Order: { type: "string", enum: ["asc", "desc"] }, Name: { type: "string" } },
    properties: {
      order: { anyOf: [{ $ref: "#/$defs/Order" }, { type: "null" }], default: "asc" },
      owner: { $ref: "#/$defs/Name" },
      level: { enum: ["", "1", 1] },
    },
  });

  expect(await getField(page, "level").locator("option").allTextContents()).toEqual(["", '""', '"1"', "1"]);
  await page.getByText('Default: "asc".').waitFor();
  await getField(page, "order").selectOption({ label: "desc" });
  await getField(page, "owner").fill("ada");
  await getButton(page, "Run").click();
  await page.getByText("The call succeeded.").waitFor();
  expect(server.calls[0].params.arguments).toEqual({ order: "desc", owner: "ada" });
});
