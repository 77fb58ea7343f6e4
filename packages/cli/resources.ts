import type { Command } from "commander";
import type { JsonObject } from "#util/json.ts";
import { type ApiClient, encodePath, parseJsonResponse } from "./api-client.ts";
import type { CliContext } from "./context.ts";
import { CliError } from "./errors.ts";
import { requireConfirmation } from "./input.ts";
import { createYesOption } from "./options.ts";
import type { Columns } from "./table.ts";

const MAX_UPDATE_ATTEMPTS = 50;

/** One of the admin API's collections, such as `policies`. */
interface Collection<Item> {
  path: string;
  singularName: string;
  columns: Columns<Item>;
  emptyMessage: string;
}

export function addListCommand<Item>(group: Command, cli: CliContext, collection: Collection<Item>): void {
  group
    .command("list", { isDefault: true })
    .alias("ls")
    .description(`list the ${group.name()}`)
    .action(async () => {
      const items = await (await cli.getWorkspaceApi()).list<Item>(collection.path);
      cli.printTable(items, collection.columns, collection.emptyMessage);
    });
}

/** `describeRemoval` returns the consequences of removing `name`, which are printed before the prompt. */
export function addRemoveCommand<Item>(
  group: Command,
  cli: CliContext,
  collection: Collection<Item>,
  describeRemoval?: (api: ApiClient, name: string) => Promise<string[]>,
): Command {
  return group
    .command("remove")
    .alias("rm")
    .description(`remove a ${collection.singularName}`)
    .argument("<name>")
    .addOption(createYesOption())
    .action(async (name: string, { yes }: { yes?: boolean }) => {
      const api = await cli.getWorkspaceApi();
      for (const line of (await describeRemoval?.(api, name)) ?? []) cli.printNote(line);
      await requireConfirmation(
        cli.terminal,
        `Remove the ${collection.singularName} ${name} from ${api.workspace}?`,
        yes,
      );
      await api.send("DELETE", collection.path + encodePath`/${name}`);
      cli.print({ removed: name }, `Removed the ${collection.singularName} ${name}.`);
    });
}

/** Read-modify-write with `If-Match`. Retries on a conflict, so that no concurrent update is lost. */
export async function updateResource<Current, Result>(
  api: ApiClient,
  resourcePath: string,
  applyChange: (current: Current) => JsonObject,
): Promise<Result> {
  for (let attempt = 1; ; attempt++) {
    const response = await api.fetch("GET", resourcePath);
    const body = applyChange(await parseJsonResponse<Current>(response));
    const headers = { "if-match": response.headers.get("etag") ?? "*" };

    try {
      return await parseJsonResponse(await api.fetch("PUT", resourcePath, { body, headers }));
    } catch (error) {
      if (!(error instanceof CliError && error.kind === "conflict") || attempt === MAX_UPDATE_ATTEMPTS)
        throw error;
    }
  }
}
