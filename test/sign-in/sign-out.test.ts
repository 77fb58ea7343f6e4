import { expect, test } from "vitest";
import { createBrowserClient } from "#test/support/browser-client.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

test("signing out while disabled ends the session, so that enabling the principal does not restore it", async () => {
  const workspace = await testEnvironment.createWorkspace();
  const { key } = await workspace.addPrincipal("ada");
  const browser = createBrowserClient();
  await browser.openWithKey(`${testEnvironment.url}/sign-in?next=/api/v1/me`, key);
  const cookie = [...browser.cookies].map(([name, value]) => `${name}=${value}`).join("; ");
  const sendWithCookie = async (method: string, path: string, origin = testEnvironment.url) =>
    (await fetch(`${testEnvironment.url}/api/v1${path}`, { method, headers: { cookie, origin } })).status;

  expect(await sendWithCookie("DELETE", "/me/session", "https://other.test")).toBe(403);
  expect(await sendWithCookie("GET", "/me")).toBe(200);

  await workspace.api.put("/principals/ada", { disabled: true });
  expect(await sendWithCookie("DELETE", "/me/session")).toBe(204);
  await workspace.api.put("/principals/ada", { disabled: false });
  expect(await sendWithCookie("GET", "/me")).toBe(401);
});
