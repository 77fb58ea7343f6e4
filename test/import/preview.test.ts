// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the strings are variable references in a client file.
import { expect, test } from "vitest";
import { createCliRunner } from "#test/support/cli.ts";
import { useGateway } from "#test/support/gateway.ts";

const testEnvironment = useGateway();

const VS_CODE_FILE = JSON.stringify({
  inputs: [
    {
      id: "region",
      type: "pickString",
      description: "The region",
      options: ["eu", { label: "America", value: "us" }],
      default: "eu",
    },
    { id: "phrase", type: "promptString", description: "The passphrase", password: true },
    { id: "unused", type: "promptString" },
  ],
  servers: {
    crm: { url: "http://127.0.0.1:1/${input:region}/mcp?key=in-the-file" },
    vault: {
      command: "vault",
      args: ["open", "${input:phrase}", "--token", "in-the-file", "${workspaceFolder}"],
    },
  },
});

test("a preview describes the inputs that the servers use, and applies their defaults", async () => {
  const { operator } = await testEnvironment.createWorkspace();
  const { items, inputs } = await operator.post("/import", { text: VS_CODE_FILE, dryRun: true });

  expect(inputs).toEqual([
    {
      name: "input:region",
      secret: false,
      description: "The region",
      options: [
        { label: "eu", value: "eu" },
        { label: "America", value: "us" },
      ],
      default: "eu",
    },
    { name: "input:phrase", secret: true, description: "The passphrase" },
    { name: "workspaceFolder", secret: false },
  ]);
  expect(items).toMatchObject([
    { outcome: "added", url: "http://127.0.0.1:1/eu/mcp?key=********" },
    {
      outcome: "refused",
      command: "vault",
      args: ["open", "${input:phrase}", "--token", "********", "${workspaceFolder}"],
    },
  ]);
});

test("a preview masks a secret variable's value wherever it stands", async () => {
  const { operator } = await testEnvironment.createWorkspace();
  const values = { "input:region": "us", "input:phrase": "sesame", workspaceFolder: "/srv" };

  expect((await operator.post("/import", { text: VS_CODE_FILE, values, dryRun: true })).items).toMatchObject([
    { url: "http://127.0.0.1:1/us/mcp?key=********" },
    { outcome: "added", args: ["open", "********", "--token", "********", "/srv"] },
  ]);
});

test("import --dry-run prints each URL", async () => {
  const toolgate = createCliRunner(testEnvironment.url, (await testEnvironment.createWorkspace()).key);
  const stdin = JSON.stringify({ mcpServers: { crm: { url: "http://127.0.0.1:1/mcp?key=in-the-file" } } });

  expect((await toolgate("import - --dry-run", { stdin })).stdout).toContain(
    "\ncrm: http://127.0.0.1:1/mcp?key=********\n",
  );
});
