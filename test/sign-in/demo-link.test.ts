import { expect, onTestFinished, test } from "vitest";
import { createSignInLink } from "#auth/sign-in/links.ts";
import { startGateway, useGateway } from "#test/support/gateway.ts";

const demo = useGateway({ demo: true });

async function openLink(workspace: string, options?: { hasHostAccess: boolean }): Promise<string> {
  const response = await fetch(await createSignInLink(demo.gateway, workspace, "admin", options), {
    redirect: "manual",
  });
  return response.headers.getSetCookie()[0].split(";")[0];
}

/** Returns the outcomes of a command and of a loopback URL. */
async function previewImport(gatewayUrl: string, workspace: string, credential: Record<string, string>) {
  const mcpServers = { local: { command: "node" }, loopback: { url: `${demo.fixture.origin}/mcp` } };
  const response = await fetch(`${gatewayUrl}/api/v1/workspaces/${workspace}/import`, {
    method: "POST",
    headers: { ...credential, "Sec-Fetch-Site": "same-origin" },
    body: JSON.stringify({ text: JSON.stringify({ mcpServers }), dryRun: true }),
  });
  return response.ok
    ? JSON.parse(await response.text()).items.map(({ outcome }) => outcome)
    : response.status;
}

test("only the session of the demo's link may import a command or a loopback URL, and only in its workspace", async () => {
  const { id, key } = await demo.createWorkspace({ privateHosts: [] });
  const otherWorkspace = await demo.createWorkspace({ privateHosts: [] });
  const cookie = await openLink(id, { hasHostAccess: true });
  const keyResponse = await fetch(`${demo.url}/api/v1/workspaces/${id}/keys`, {
    method: "POST",
    headers: { cookie, "Sec-Fetch-Site": "same-origin" },
  });
  const issuedKey = JSON.parse(await keyResponse.text()).key;

  expect(await previewImport(demo.url, id, { cookie })).toEqual(["added", "added"]);
  expect(await previewImport(demo.url, otherWorkspace.id, { cookie })).toBe(404);
  for (const credential of [
    { cookie: await openLink(id) },
    { authorization: `Bearer ${key}` },
    { authorization: `Bearer ${issuedKey}` },
  ])
    expect(await previewImport(demo.url, id, credential)).toEqual(["refused", "refused"]);
});

test("the session loses that right on a gateway that is not started as the demo", async () => {
  const { id } = await demo.createWorkspace({ privateHosts: [] });
  const cookie = await openLink(id, { hasHostAccess: true });
  const gateway = await startGateway({ ...demo.shared, publicUrl: demo.url });
  onTestFinished(() => gateway.close());

  expect(await previewImport(gateway.url, id, { cookie })).toEqual(["refused", "refused"]);
});
