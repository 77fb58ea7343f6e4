import * as z from "zod";
import { SERVER_STATUSES, type Server } from "#core/model/server.ts";

export const importedServerSchema = z.object({
  label: z.string().describe("The server's name in the file."),
  name: z.string(),
  url: z.string().optional().describe("The entry's URL, with secrets masked."),
  command: z.string().optional(),
  args: z.array(z.string()).optional().describe("The command's arguments, with secrets masked."),
  outcome: z.enum(["added", "replaced", "unchanged", "skipped", "refused", "postponed"]),
  credential: z
    .enum(["none", "account", "private", "shared"])
    .optional()
    .describe(
      "account: stored as the importer's own account; other users connect theirs. private: the importer is the server's owner, and no one else can use it.",
    ),
  status: z.enum(SERVER_STATUSES).optional(),
  toolCount: z.int().optional(),
  reason: z.string().optional(),
  remedy: z.string().optional(),
  changes: z
    .array(z.string())
    .optional()
    .describe(
      "The fields in which the entry differs from the stored server. token is the importer's own token.",
    ),
  ignored: z.array(z.string()).optional().describe("The entry's settings that the gateway does not apply."),
  missing: z.array(z.string()).optional().describe("The variables that need a value."),
});
export type ImportedServer = z.infer<typeof importedServerSchema>;

export type ImportResult = Omit<ImportedServer, "label" | "name">;

/** Returns a saved server's status, with a remedy if it is not ready. */
export function describeServerStatus(server: Server, connectUrl: string): Omit<ImportResult, "outcome"> {
  const { name, kind, status, problems, tools } = server;
  const connectivityHint =
    kind === "command"
      ? "Check that its command runs on the gateway's machine"
      : "Check its URL, and that it is running";
  const remedy = {
    ready: undefined,
    installing: `Its package is still being installed. Check its page, or run: toolgate servers show ${name}`,
    unreachable: `${connectivityHint}. Then sync it on its page, or run: toolgate servers sync ${name}`,
    unauthorized: "Put a working credential in the file, and import it again with --replace.",
    awaiting_connection: `Sign in at ${connectUrl}`,
  }[status];

  return { status, toolCount: tools.length, reason: problems.join(" ") || undefined, remedy };
}
