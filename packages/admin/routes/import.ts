import pLimit from "p-limit";
import * as z from "zod";
import { createCatalogLoader } from "#admin/configuration/catalog-loader.ts";
import { parseClientFile } from "#admin/import/client-file.ts";
import { getMaskedSource } from "#admin/import/entry-source.ts";
import { importServer } from "#admin/import/import-server.ts";
import { importInputSchema, listImportInputs } from "#admin/import/inputs.ts";
import { type ImportedServer, importedServerSchema } from "#admin/import/report.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { principalNameSchema } from "#core/model/schemas.ts";
import { mayAccessHost } from "#core/policy/caller.ts";
import { RequestError } from "#util/errors.ts";
import { SECOND, SIZE_LIMITS } from "#util/size-limits.ts";

const IMPORT_CONCURRENCY = 16;

/** An entry is postponed to the next request if less time than this remains. */
const MIN_REMAINING_MS = 12 * SECOND;

export const importRoutes = [
  defineWorkspaceRoute({
    method: "post",
    path: "/import",
    loadsCatalogs: true,
    summary:
      "Import the servers of an MCP client's configuration file. Repeat the request while any is postponed",
    access: "admin",
    action: "server.import",
    body: z.strictObject({
      text: z
        .string()
        .describe("The configuration file of Claude Code, Claude Desktop, Cursor, VS Code or Codex."),
      values: z
        .record(z.string(), z.string())
        .default({})
        .describe("The values of the file's variables, by NAME or input:ID."),
      only: z
        .array(z.string())
        .max(SIZE_LIMITS.servers)
        .optional()
        .describe("Import only the servers with these names."),
      shared: z
        .boolean()
        .default(false)
        .describe("Share the file's credentials and commands with all principals."),
      replace: z.boolean().default(false).describe("Replace a different server of the same name."),
      ephemeral: z.boolean().default(false).describe("Sets ephemeral on commands, which AWS requires."),
      dryRun: z.boolean().default(false),
      for: principalNameSchema
        .optional()
        .describe("Operator only: the principal who owns the file. Defaults to admin."),
    }),
    response: z.object({
      items: z.array(importedServerSchema),
      inputs: z.array(importInputSchema).describe("The variables that the servers need a value for."),
    }),
    async handle({ gateway, workspace, actor, body, deadline, audit }) {
      const owner = actor === "operator" ? (body.for ?? "admin") : actor.principal.name;
      if (body.for !== undefined && body.for !== owner) {
        throw new RequestError("forbidden", "for: only the operator may import a file for someone else.");
      }

      const file = parseClientFile(body.text);
      const entries = file.servers.filter(({ name }) => body.only?.includes(name) ?? true);
      const inputs = listImportInputs({ ...file, servers: entries });
      const defaults = inputs.flatMap((input) =>
        input.default === undefined ? [] : [[input.name, input.default]],
      );
      const values = { ...Object.fromEntries(defaults), ...body.values };

      const loadCatalog = createCatalogLoader(gateway, workspace, deadline);
      const importContext = {
        ...body,
        values,
        gateway,
        workspace,
        hasHostAccess: mayAccessHost(actor),
        owner,
        deadline,
        loadCatalog,
      };

      const items = await pLimit(IMPORT_CONCURRENCY).map(
        entries,
        async (entry, index): Promise<ImportedServer> => {
          const { label, name } = entry;
          if (index >= IMPORT_CONCURRENCY && deadline - Date.now() < MIN_REMAINING_MS)
            return { label, name, outcome: "postponed" };
          return {
            label,
            name,
            ...getMaskedSource(entry.fields, values, inputs),
            ...(await importServer(importContext, entry)),
          };
        },
      );

      const changedServers = items.filter(
        ({ outcome }) => !body.dryRun && (outcome === "added" || outcome === "replaced"),
      );
      audit.target = changedServers.map(({ name }) => name).join(" ");
      return { items, inputs };
    },
  }),
];
