import type { Page } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { useBrowser } from "#test/support/browser.ts";
import { OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { findAxeViolations } from "./axe.ts";
import { getButton, getField, openView, signIn } from "./page-helpers.ts";
import { createSampleWorkspace } from "./sample-workspace.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

let page: Page;
beforeAll(async () => {
  const { key } = await createSampleWorkspace(testEnvironment, "acme", { callsPerDay: 0 });
  page = await signIn(await browser.newPage(), testEnvironment, key);
});

/** Fills the fields by label, and submits the form of the last one. */
async function submitValues(page: Page, values: Record<string, string | boolean>): Promise<void> {
  for (const [label, value] of Object.entries(values)) {
    const field = getField(page, label);
    if (typeof value === "boolean") await field.setChecked(value);
    else if (await field.evaluate(({ tagName }) => tagName === "SELECT")) await field.selectOption(value);
    else await field.fill(value);
  }
  await getField(page, Object.keys(values).at(-1)).evaluate((field) => field.form.requestSubmit());
}

/** Asserts that the only error on the page describes the focused, invalid field, and starts with `message`. */
async function expectFieldError(page: Page, message: string): Promise<void> {
  const field = page.locator("[aria-invalid=true]");
  const [errorId] = (await field.getAttribute("aria-describedby")).split(" ");
  const error = page.getByRole("alert");
  const label = await field.evaluate((element) => (element.labels?.[0] ?? element.firstChild).textContent);

  expect((await error.innerText()).slice(0, message.length)).toBe(message);
  expect(await error.getAttribute("id")).toBe(errorId);
  expect(message.slice(0, label.length)).toBe(label);
  expect(await field.evaluate((element) => element.matches(":focus-within"))).toBe(true);
}

const NEW_LIMIT = ["/limits", "New rate limit"];
const NEW_POLICY = ["/policies", "New policy"];
const NEW_GUARDRAIL = ["/guardrails", "New guardrail"];
const NEW_ISSUER = ["/trusted-issuers", "New trusted issuer", "Add a rule"];
const NEW_SINK = ["/settings?tab=audit", "Add a sink"];
const LIMIT = { Name: "new", Requests: "5" };
const POLICY = { Name: "new", Who: "*", Tools: "*" };
const ISSUER = { Name: "new", Issuer: "https://issuer.test", Audience: "toolgate" };
const SERVER = { Name: "new", URL: "http://127.0.0.1:1/mcp" };

test.each<[message: string, view: string[], values: Record<string, string | boolean>]>([
  ["Time window: must be between 1 second and 366 days.", NEW_LIMIT, { ...LIMIT, "Time window": "0" }],
  ["Requests: must be a whole number.", NEW_LIMIT, { ...LIMIT, Requests: "1.5" }],
  ["Requests: must be at least 0.", NEW_LIMIT, { ...LIMIT, Requests: "-1" }],
  ['Name: the limit "queries" already exists.', NEW_LIMIT, { ...LIMIT, Name: "queries" }],
  ["Name: must be 1 to 64 letters", NEW_LIMIT, { ...LIMIT, Name: "a b" }],
  ["Name: must not be blank.", NEW_LIMIT, { ...LIMIT, Name: " " }],
  ['Name: must not be ".".', NEW_LIMIT, { ...LIMIT, Name: "." }],
  ['Name: must not be "..".', NEW_SINK, { ...SERVER, Name: ".." }],
  ['Name: must not be "..".', ["/add-server"], { ...SERVER, Name: " .. " }],
  ['Name: must not be ".".', ["/people", "Add a person or agent"], { Name: "." }],
  ["Only calls to: billing matches no full name", NEW_LIMIT, { ...LIMIT, "Only calls to": "billing" }],
  ["Who (bob): expected *, principal:NAME", NEW_POLICY, { ...POLICY, Who: "role:admin, bob" }],
  ["Condition: not a valid condition", NEW_POLICY, { ...POLICY, Condition: "args.a >" }],
  ["Arguments: must be valid JSON.", NEW_POLICY, { ...POLICY, Effect: "set", Arguments: "{" }],
  ["Detectors: select at least one, or enter a pattern.", NEW_GUARDRAIL, { Name: "new" }],
  ["Patterns (id): expected an RE2 pattern", NEW_GUARDRAIL, { Name: "new", Patterns: "id=(" }],
  ["Patterns: line 2 is not of the form NAME=value.", NEW_GUARDRAIL, { Name: "new", Patterns: "a=b\nc" }],
  ["Rule 1: claims: must have at least 1 entry.", NEW_ISSUER, ISSUER],
  ["Rule 2: acts as: must not be empty.", NEW_ISSUER, { ...ISSUER, "Rule 2: claims": "sub=a" }],
  ["Public keys (JWKS): must be valid JSON.", NEW_ISSUER, { ...ISSUER, "Public keys (JWKS)": "{" }],
  ["URL: expected a URL that starts with http", NEW_SINK, { Name: "siem", URL: "logs" }],
  ["Headers (X Key): not a valid header name.", NEW_SINK, { ...SERVER, Headers: "X Key: 1" }],
  [
    "Delete records after this many days: must be at least 1.",
    ["/settings?tab=audit"],
    { "Delete records after this many days": "0" },
  ],
  ["Webhook: expected a URL", ["/settings"], { Webhook: "hooks" }],
  ["Maximum result (bytes): must be more than 0.", ["/settings"], { "Maximum result (bytes)": "0" }],
  ["Issuer: expected a URL", ["/settings?tab=sign-in"], { Issuer: "login", "Client ID": "toolgate" }],
  ['Name: the server "repos" already exists.', ["/add-server"], { ...SERVER, Name: "repos" }],
  [
    "Headers: the gateway sets the header Host itself.",
    ["/add-server"],
    { ...SERVER, Authentication: "headers", Headers: "Host: a" },
  ],
  ["OpenAPI document URL: enter a URL or paste", ["/add-server?way=openapi"], { Name: "new" }],
  [
    "Base URL: expected a URL",
    ["/add-server?way=openapi"],
    { Name: "new", "OpenAPI document URL": SERVER.URL, "Base URL": "api" },
  ],
  ['Private to: principal "eve" does not exist.', ["/servers/repos?tab=settings"], { "Private to": "eve" }],
  [
    "Background after (seconds): must be at least 0.",
    ["/servers/billing", "billing__create_refund"],
    { "Background after (seconds)": "-1" },
  ],
  ['Name: the principal "compliance" already', ["/people", "Add a person or agent"], { Name: "compliance" }],
  ["Label: must have at most 100 characters.", ["/connect", "New API key"], { Label: "a".repeat(101) }],
  ["amount: must be a number.", ["/catalog", "billing__create_refund"], { invoice: "1", amount: "ten" }],
  ["Reason: must have at most", ["/audit", "helpdesk__get_ticket", "Redact"], { Reason: "a".repeat(5000) }],
  ['From: "soon" is not a time.', ["/audit"], { From: "soon" }],
  ['Before: "2027-02-30" is not a date and time that exists.', ["/sessions"], { Before: "2027-02-30" }],
])("a form shows beside its field: %s", async (message, view, values) => {
  await openView(page, `${testEnvironment.url}/studio`, view);
  await submitValues(page, values);

  await expectFieldError(page, message);
});

test("a form with an error passes axe", async () => {
  await openView(page, `${testEnvironment.url}/studio`, NEW_GUARDRAIL);
  await submitValues(page, { Name: "new" });
  await expectFieldError(page, "Detectors");

  expect(await findAxeViolations(page)).toEqual([]);
});

test("an error in a collapsed section opens that section, and goes once the value is corrected", async () => {
  await openView(page, `${testEnvironment.url}/studio`, ["/add-server"]);
  await page.getByText("More settings").click();
  await getField(page, "Timeout (seconds)").fill("0");
  await page.getByText("More settings").click();
  await submitValues(page, { Name: "repos", URL: SERVER.URL });
  await expectFieldError(page, "Timeout (seconds): must be more than 0.");

  await submitValues(page, { "Timeout (seconds)": "" });
  await page.getByText("already exists").waitFor();
  await expectFieldError(page, "Name: the server");
});

test("an error from a confirmed call returns to the field of the form behind the confirmation", async () => {
  await openView(page, `${testEnvironment.url}/studio`, ["/catalog", "billing__create_refund"]);
  await submitValues(page, { invoice: "1", amount: '"ten"' });
  await getButton(page, "Run it").click();

  await expectFieldError(page, "amount: has the type string, but the schema declares number.");
});

test("the operator's forms show errors beside their fields", async () => {
  const page = await signIn(await browser.newPage(), testEnvironment, OPERATOR_KEY);
  await getButton(page, "New workspace").click();
  await submitValues(page, { Name: "acme" });
  await expectFieldError(page, 'Name: workspace "acme" already exists.');

  await openView(page, `${testEnvironment.url}/studio`, ["", "Manage acme"]);
  await submitValues(page, { "Private hosts": "db/a b" });
  await expectFieldError(page, "Private hosts (db/a b): expected a host");

  await openView(page, `${testEnvironment.url}/studio`, ["/w/acme/add-server?way=command"]);
  await submitValues(page, { Name: "new", Command: "node", "Variable for each person's token": "1 a" });
  await expectFieldError(page, "Variable for each person's token: not a valid variable name.");
});
