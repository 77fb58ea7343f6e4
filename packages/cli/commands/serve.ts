import { type Command, InvalidArgumentError } from "commander";
import { type CliContext, formatExamples } from "#cli/context.ts";
import { limitHeapGrowth } from "#cli/heap-growth.ts";
import { saveAutomaticLogin } from "#cli/logins.ts";
import { parseWholeNumber } from "#cli/options.ts";
import { createClientSetup } from "#core/client-setup.ts";
import type { Gateway } from "#core/gateway.ts";

interface ServeFlags {
  data: string;
  port: number;
  host: string;
  publicUrl?: string;
  config?: string;
  dynamodb?: string;
  opensearch?: string;
  demo?: boolean;
}

export function addServeCommand(program: Command, cli: CliContext): void {
  program
    .command("serve")
    .description("run a gateway on this machine")
    .option("--data <directory>", "the directory for the store and the key file", ".toolgate")
    .option("--port <number>", "the port to listen on; 0 selects a free port", parsePort, 8080)
    .option("--host <host>", "the address to listen on", "127.0.0.1")
    .option("--public-url <url>", "the URL that clients use, behind a reverse proxy", parseOrigin)
    .option(
      "--config <file>",
      'apply a file from `toolgate export` to the workspace --workspace, or "default"',
    )
    .option("--dynamodb <url>", "store data in DynamoDB at this endpoint", parseHttpUrl)
    .option("--opensearch <url>", "rank tools with OpenSearch at this URL", parseHttpUrl)
    .option("--demo", "add a demo workspace with the MCP reference servers")
    .addHelpText(
      "after",
      formatExamples("serve --demo", "serve --data /var/lib/toolgate --public-url https://tools.example.com"),
    )
    .action((flags: ServeFlags) => runServe(cli, flags));
}

async function runServe(cli: CliContext, flags: ServeFlags): Promise<void> {
  limitHeapGrowth();
  const { startServer } = await import("#app/serve.ts");
  const { createJsonLinesTelemetry } = await import("#local/telemetry.ts");
  const { env, stdout, stderr } = cli.terminal;
  let startupLines: string[] = [];

  const runningServer = await startServer({
    ...flags,
    operatorKey: env.TOOLGATE_OPERATOR_KEY?.trim() || undefined,
    telemetry: createJsonLinesTelemetry((line) => stderr.write(line)),
    catalogWorker: new URL("./catalog-worker.js", import.meta.url),
    async beforeServe(gateway, operatorKey) {
      // Print it before anything can fail: it cannot be recovered later.
      if (operatorKey !== undefined) stdout.write(`Operator key, shown only this once: ${operatorKey}\n\n`);

      if (flags.demo) startupLines = await setUpDemo(cli, gateway, flags.data, operatorKey);
      else if (operatorKey !== undefined)
        await saveAutomaticLogin(env, { url: gateway.platform.publicUrl, operatorKey });

      if (flags.config !== undefined)
        await applyStartupConfiguration(cli, gateway, flags.config, {
          defaultWorkspace: flags.demo ? "demo" : "default",
          operatorKey,
        });
    },
  });

  // A second signal has no listener, so it terminates the process immediately.
  const shutdownSignal = Promise.withResolvers<void>();
  const handleSignal = (): void => {
    process.off("SIGINT", handleSignal).off("SIGTERM", handleSignal);
    shutdownSignal.resolve();
  };
  process.on("SIGINT", handleSignal).on("SIGTERM", handleSignal);
  stdout.write([`Toolgate is listening on ${runningServer.origin}`, ...startupLines, ""].join("\n"));

  await shutdownSignal.promise;
  await runningServer.close();
}

async function setUpDemo(
  cli: CliContext,
  gateway: Gateway,
  dataDirectory: string,
  operatorKey: string | undefined,
): Promise<string[]> {
  const { DEMO_WORKSPACE: workspace, openDemo } = await import("#app/demo.ts");
  const { createSignInLink } = await import("#auth/sign-in/links.ts");
  const { publicUrl } = gateway.platform;
  const { key, agentKey } = await openDemo(gateway, dataDirectory);
  const setup = createClientSetup("claude-code", { publicUrl, workspace, key: agentKey });
  await saveAutomaticLogin(cli.terminal.env, { url: publicUrl, key, workspace, operatorKey });

  return [
    "",
    `  MCP URL  ${setup.url}`,
    `  Key      ${key}`,
    `  Studio   ${await createSignInLink(gateway, workspace, "admin", { hasHostAccess: true })}`,
    "",
    "That is the admin's API key. The command below has an agent key, which can only use tools.",
    "Run it to connect Claude Code (`npx toolgate connect --help` has other clients):",
    "",
    `  ${setup.text}`,
    "",
  ];
}

/** Applies `file` to the workspace named by `--workspace`, and creates that workspace if it is missing. */
async function applyStartupConfiguration(
  cli: CliContext,
  gateway: Gateway,
  file: string,
  { defaultWorkspace, operatorKey }: { defaultWorkspace: string; operatorKey?: string },
): Promise<void> {
  const { applyConfigurationFile } = await import("#cli/configuration-file.ts");
  const { ensureWorkspace } = await import("#app/ensure-workspace.ts");
  const { env, stdout } = cli.terminal;
  const id = cli.getOptions().workspace ?? (env.TOOLGATE_WORKSPACE || defaultWorkspace);

  const { adminKey } = await ensureWorkspace(gateway, id);
  if (adminKey !== undefined) {
    stdout.write(`Admin key of the workspace ${id}, shown only this once: ${adminKey}\n\n`);
    await saveAutomaticLogin(env, {
      url: gateway.platform.publicUrl,
      key: adminKey,
      workspace: id,
      operatorKey,
    });
  }
  stdout.write(`${await applyConfigurationFile(gateway, id, file, env)}\n\n`);
}

function parsePort(text: string): number {
  if (parseWholeNumber(text) > 65_535) throw new InvalidArgumentError("Expected a port, 0 to 65535.");
  return Number(text);
}

function parseHttpUrl(text: string): string {
  if (!URL.canParse(text) || !/^https?:\/\//i.test(text))
    throw new InvalidArgumentError("Expected a URL that starts with http:// or https://.");
  return text;
}

function parseOrigin(text: string): string {
  const url = new URL(parseHttpUrl(text));
  if (url.pathname !== "/")
    throw new InvalidArgumentError("Expected a URL with no path: OAuth's /.well-known must be at its root.");
  return url.origin;
}
