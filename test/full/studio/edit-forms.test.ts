import type { Page } from "playwright-core";
import { beforeAll, expect, test } from "vitest";
import { TOOL_MODES } from "#core/client-setup.ts";
import { useBrowser } from "#test/support/browser.ts";
import { createApiClient, OPERATOR_KEY } from "#test/support/clients.ts";
import { useGateway } from "#test/support/gateway.ts";
import { clickDialogButton, getButton, getField, openView, signIn, waitUntilLoaded } from "./page-helpers.ts";

const testEnvironment = useGateway();
const browser = useBrowser();

const CONFLICT_MESSAGE = "Someone else changed this after you opened it";
const SCOPE = { who: ["*"], tools: ["*"] };
const LOOPBACK_URL = "http://127.0.0.1:1";

let page: Page;
let api: ReturnType<typeof createApiClient>;
let serverUrl: string;
beforeAll(async () => {
  const workspace = await testEnvironment.createWorkspace({ id: "acme" });
  const server = testEnvironment.fixture.add({ tools: [{ name: "read", inputSchema: { type: "object" } }] });
  await workspace.addServer("notes", server);
  await workspace.addPrincipal("bot");
  serverUrl = server.url;
  api = createApiClient(`${testEnvironment.url}/api/v1/workspaces/acme`, OPERATOR_KEY);
  page = await signIn(await browser.newPage(), testEnvironment, OPERATOR_KEY);
});

const openWorkspaceView = ([path, ...buttons]: string[]) =>
  openView(page, `${testEnvironment.url}/studio`, [`/w/acme${path}`, ...buttons]);
const getLastForm = () => page.locator("form").last();

async function saveForm(): Promise<void> {
  const response = page.waitForResponse((response) => ["PUT", "PATCH"].includes(response.request().method()));
  await getLastForm().locator("[type=submit]").click();
  await response;
}

/** Clears every field that is not required, except those named in `keptNames`. */
async function clearOptionalFields(keptNames: string[] = []): Promise<void> {
  const form = getLastForm();
  for (const summary of await form.locator("details:not([open]) > summary").elementHandles())
    await summary.click();
  for (const field of await form
    .locator("input[type=text], [type=number], [type=password], textarea")
    .all()) {
    const { name, required } = await field.evaluate(({ name, required }) => ({ name, required }));
    if (!required && !keptNames.includes(name)) await field.fill("");
  }
  for (const chip of await form.locator(".chip").elementHandles())
    if ((await chip.innerText()) !== "*") await (await chip.$("button")).click();
}

interface EditForm {
  view: string[];
  path: string;
  required(): object;
  /** A value for each field that the form can clear. */
  optional: object;
  keptNames?: string[];
  /** A field to fill in first, for a form that sends nothing unless it was edited. */
  editedName?: string;
}

const EDIT_FORMS: Record<string, EditForm> = {
  policy: {
    view: ["/policies", "rule"],
    path: "/policies/rule",
    required: () => ({ effect: "approve", ...SCOPE }),
    optional: { except: ["role:admin"], when: "args.a > 1", approvers: ["self"], message: "Ask first." },
  },
  "rate limit": {
    view: ["/limits", "rule"],
    path: "/limits/rule",
    required: () => ({ calls: 500, windowSeconds: 60, per: "principal" }),
    optional: { who: ["role:member"], tools: ["notes__*"] },
  },
  guardrail: {
    view: ["/guardrails", "rule"],
    path: "/guardrails/rule",
    required: () => ({ ...SCOPE, scan: ["results"], action: "flag", detectors: ["email"] }),
    optional: { except: ["role:admin"], patterns: { id: "EMP-[0-9]+" } },
  },
  "guardrail service": {
    view: ["/guardrails", "service"],
    path: "/guardrails/service",
    required: () => ({ ...SCOPE, scan: ["results"], action: "flag", url: LOOPBACK_URL }),
    optional: { timeoutSeconds: 5 },
  },
  toolset: {
    view: ["/toolsets", "rule"],
    path: "/toolsets/rule",
    required: () => ({ tools: ["*"] }),
    optional: { pinned: ["notes__read"], description: "For notes." },
  },
  "trusted issuer": {
    view: ["/trusted-issuers", "rule"],
    path: "/trusted-issuers/rule",
    required: () => ({
      issuer: LOOPBACK_URL,
      audience: "a",
      rules: [{ claims: { sub: "a" }, principal: "bot" }],
    }),
    optional: { jwks: { keys: [{ kty: "OKP", crv: "Ed25519", x: "A".repeat(43) }] } },
    keptNames: ["claims0", "principal0"],
  },
  person: {
    view: ["/people/bot", "Edit"],
    path: "/principals/bot",
    required: () => ({ role: "member", groups: [] }),
    optional: { groups: ["support"] },
  },
  server: {
    view: ["/servers/notes?tab=settings"],
    path: "/servers/notes",
    required: () => ({ url: serverUrl, owner: null, auth: { type: "user-oauth" } }),
    optional: {
      title: "Notes",
      description: "Shared notes.",
      category: "Writing",
      owner: "bot",
      timeoutSeconds: 5,
      asyncAfterSeconds: 2,
      maxResultBytes: 9000,
      auth: {
        type: "user-oauth",
        clientId: "id",
        clientSecret: "secret",
        authorizationUrl: LOOPBACK_URL,
        tokenUrl: LOOPBACK_URL,
        scopes: ["read"],
        resource: "notes",
        authorizationParams: { prompt: "consent" },
        tokenParams: { audience: "notes" },
        headers: { "X-Team": "a" },
      },
    },
  },
  "command server": {
    view: ["/servers/local?tab=settings"],
    path: "/servers/local",
    required: () => ({ command: "no-such-command" }),
    optional: {
      args: ["--verbose"],
      env: { LEVEL: "debug" },
      cwd: import.meta.dirname,
      auth: { type: "user-token", env: "TOKEN" },
    },
  },
  "OpenAPI server": {
    view: ["/servers/pets?tab=settings"],
    path: "/servers/pets",
    required: () => ({ openapi: { url: LOOPBACK_URL } }),
    optional: { openapi: { url: LOOPBACK_URL, baseUrl: `${LOOPBACK_URL}/v2` } },
    keptNames: ["url"],
  },
  tool: {
    view: ["/servers/notes", "notes__read"],
    editedName: "description",
    path: "/servers/notes",
    required: () => ({ url: serverUrl, tools: {} }),
    optional: {
      tools: {
        read: {
          description: "Reads.",
          keywords: ["open"],
          recordArguments: ["path"],
          category: "Writing",
          asyncAfterSeconds: 2,
          maxResultBytes: 9000,
        },
      },
    },
  },
  "audit sink": {
    view: ["/settings?tab=audit", "Edit siem"],
    path: "/audit-sinks/siem",
    required: () => ({ url: LOOPBACK_URL }),
    optional: { headers: { Authorization: "Bearer token" } },
  },
  "general settings": {
    view: ["/settings"],
    path: "/settings",
    required: () => ({ maxResultBytes: null, webhook: null, modes: [...TOOL_MODES] }),
    optional: { maxResultBytes: 9000, webhook: LOOPBACK_URL },
  },
  retention: {
    view: ["/settings?tab=audit"],
    path: "/settings",
    required: () => ({ retentionDays: null }),
    optional: { retentionDays: 30 },
  },
  SSO: {
    view: ["/settings?tab=sign-in"],
    path: "/sign-in",
    required: () => ({ issuer: LOOPBACK_URL, clientId: "id" }),
    optional: {
      clientSecret: "secret",
      join: ["domain:example.com"],
      groupsClaim: "teams",
      scopes: ["teams"],
      maxAgeHours: 5,
    },
  },
};

test.each(Object.entries(EDIT_FORMS))(
  "the %s form reports a concurrent change, and removes each value that is cleared",
  async (_, { view, path, required, optional, keptNames, editedName }) => {
    const getOptionalFields = async () => {
      const resource = await api.get(path);
      return Object.fromEntries(Object.keys(optional).map((name) => [name, resource[name]]));
    };
    await api.put(path, required());
    const clearedFields = await getOptionalFields();
    await openWorkspaceView(view);

    await api.put(path, { ...required(), ...optional });
    const filledFields = await getOptionalFields();
    if (editedName) await getLastForm().locator(`[name=${editedName}]`).fill("Edited.");
    await saveForm();
    await page.getByText(CONFLICT_MESSAGE).waitFor();
    expect(await getOptionalFields()).toEqual(filledFields);
    expect(filledFields).not.toEqual(clearedFields);

    await openWorkspaceView(view);
    await clearOptionalFields(keptNames);
    await saveForm();
    expect(await getOptionalFields()).toEqual(clearedFields);
  },
);

test("a workspace's quota and private hosts can be cleared", async () => {
  await api.patch("", { quota: { calls: 500, windowSeconds: 60 }, privateHosts: ["db.internal"] });
  await openView(page, `${testEnvironment.url}/studio`, ["", "Manage acme"]);
  await clearOptionalFields();
  await saveForm();

  const { quota, privateHosts } = await api.get("");
  expect([quota, privateHosts]).toEqual([undefined, []]);
});

test("a form saves repeatedly, but a refetch does not let it overwrite someone else's change", async () => {
  await api.put("/audit-sinks/siem", { url: LOOPBACK_URL });
  await openWorkspaceView(["/settings?tab=audit"]);
  for (const dayCount of [40, 50]) {
    await getField(page, "Delete records after this many days").fill(String(dayCount));
    await saveForm();
    await waitUntilLoaded(page);
    expect((await api.get("/settings")).retentionDays).toBe(dayCount);
  }

  await api.put("/settings", { retentionDays: 90 });
  await getButton(page, "Edit siem").click();
  await clickDialogButton(page, "Save");
  await saveForm();

  await page.getByText(CONFLICT_MESSAGE).waitFor();
  expect((await api.get("/settings")).retentionDays).toBe(90);
  expect(await page.locator(".toasts").innerText()).toBe("");
});
