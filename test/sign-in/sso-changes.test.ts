import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { createBrowserClient } from "#test/support/browser-client.ts";
import { createCliRunner } from "#test/support/cli.ts";
import { useGateway } from "#test/support/gateway.ts";
import { addSsoProvider, useOAuthServer } from "#test/support/oauth-server.ts";
import { getMcpStatus } from "./oauth-client.ts";

const testEnvironment = useGateway();
const oauth = useOAuthServer();

/** Ada, an admin in the group `staff`, and the contractor Bob have signed in through the provider. */
async function createSsoWorkspace(overrides = {}) {
  const workspace = await testEnvironment.createWorkspace();
  const settings = await addSsoProvider(oauth, testEnvironment.url, workspace, overrides);

  async function signIn(claims: object) {
    const login = randomUUID();
    oauth.accounts.set(login, claims);
    const browser = createBrowserClient();
    await browser.openAs(`${testEnvironment.url}/w/${workspace.id}/sign-in?next=/api/v1/me`, login);
    const { body } = await browser.api(
      "POST",
      `${testEnvironment.url}/api/v1/workspaces/${workspace.id}/keys`,
      {},
    );
    return { ...testEnvironment.createClients(workspace.id, body.key), key: body.key };
  }
  const ada = await signIn({ email: "ada@acme.test", groups: ["staff"] });
  const bob = await signIn({ email: "bob@other.test", groups: ["guests"] });
  await workspace.api.put("/principals/ada@acme.test", { role: "admin", groups: ["staff", "local"] });

  const getStatuses = () =>
    Promise.all(
      [ada, bob].map(({ key }) => getMcpStatus(`${testEnvironment.url}/w/${workspace.id}/mcp`, key)),
    );
  return { workspace, settings, ada, getStatuses };
}

test("a preview of narrower rules names who is excluded and who must sign in again, and changes nothing", async () => {
  const { settings, ada, getStatuses } = await createSsoWorkspace();
  const narrowerSettings = { ...settings, join: ["domain:ACME.test"] };

  expect(await ada.api.post("/sign-in/preview", narrowerSettings)).toMatchObject({
    excluded: { count: 1, names: ["bob@other.test"] },
    interrupted: { count: 1, names: ["ada@acme.test"] },
    affectsYou: true,
  });
  expect((await ada.api.post("/sign-in/preview", { ...settings, maxAgeHours: 8 })).consequences).toEqual([]);
  expect(await getStatuses()).toEqual([200, 200]);

  await ada.api.put("/sign-in", narrowerSettings);
  expect(await getStatuses()).toEqual([401, 401]);
});

test.each([
  [{ join: ["domain:amce.test"] }, /^join: .* such as email:ada@acme\.test\.$/],
  [{ join: [] }, /^join: /],
  // An admin assigned this group, and `join` reads only the provider's.
  [{ join: ["group:local"] }, /^join: /],
  [{ groupsClaim: "gruops" }, /^groupsClaim: /],
  [{ issuer: "http://127.0.0.1:1/other", clientSecret: undefined }, /^issuer: /],
])("the change %j is refused, because it would lock out its author", async (change, message) => {
  const { settings, ada, getStatuses } = await createSsoWorkspace({ join: ["group:staff", "group:guests"] });
  const { status, body } = await ada.api.send("PUT", "/sign-in", { ...settings, ...change });

  expect([status, body.detail]).toEqual([400, expect.stringMatching(message)]);
  expect(await getStatuses()).toEqual([200, 200]);
});

test("a configuration file cannot lock out its author, and its plan has the consequences", async () => {
  const { workspace, settings, ada } = await createSsoWorkspace();
  const { issuer, clientId } = settings;
  const text = JSON.stringify({ signIn: { issuer, clientId, join: ["group:guests"] } });

  const { status, body } = await ada.api.send("POST", "/configuration", { text });
  expect([status, body.detail]).toEqual([400, expect.stringContaining("you would be locked out")]);
  expect((await workspace.api.post("/configuration/plan", { text })).consequences).toEqual([
    expect.stringMatching(/cannot sign in .*: ada@acme\.test\.$/),
    expect.stringMatching(/until they sign in again .*: bob@other\.test\.$/),
  ]);
});

test("an SSO admin can turn SSO off only if an admin without SSO remains", async () => {
  const { workspace, ada } = await createSsoWorkspace();
  expect((await ada.api.post("/sign-in/preview-removal")).excluded.names).toEqual([
    "ada@acme.test",
    "bob@other.test",
  ]);

  await ada.api.put("/principals/admin", { disabled: true });
  expect((await ada.api.send("DELETE", "/sign-in")).status).toBe(409);

  await workspace.operator.put("/principals/admin", { disabled: false });
  await ada.api.delete("/sign-in");
  expect((await ada.api.send("GET", "")).body.detail).toMatch(/turned off single sign-on/);
});

test("principals remove says that it does not keep an SSO user out", async () => {
  const { workspace } = await createSsoWorkspace();
  const toolgate = createCliRunner(testEnvironment.url, workspace.key);

  expect((await toolgate("principals remove bob@other.test")).stderr).toContain(
    "does not keep an SSO user out",
  );
});

test("a suspended workspace admits its SSO auditor, and neither a member nor a new user", async () => {
  const workspace = await testEnvironment.createWorkspace();
  await addSsoProvider(oauth, testEnvironment.url, workspace);
  const signIn = async (login: string) =>
    (
      await createBrowserClient().openAs(
        `${testEnvironment.url}/w/${workspace.id}/sign-in?next=/api/v1/me`,
        login,
      )
    ).text;
  await signIn("auditor");
  await signIn("member");
  await workspace.api.put("/principals/auditor@acme.test", { role: "auditor" });
  await workspace.operator.patch("", { status: "suspended" });

  expect(await signIn("auditor")).toContain('"role":"auditor"');
  expect(await signIn("member")).toContain("This workspace is suspended");
  expect(await signIn("newcomer")).toContain("This workspace is suspended");
  expect((await workspace.api.get("/principals")).items).toHaveLength(3);
});
