import type { VNode } from "preact";
import type { ServerView } from "#admin/server-view.ts";
import { FieldError } from "#studio/web/components/field-errors.ts";
import { TextField } from "#studio/web/components/fields.tsx";
import { FileField } from "#studio/web/components/file-field.tsx";
import { Disclosure, type FormValues } from "#studio/web/components/form.tsx";
import { EphemeralField, useMaySetCommands } from "./command-options.tsx";
import { formatKeyValueLines, readKeyValueLines } from "./key-value-lines.ts";

export type ServerKind = "url" | "openapi" | "command";

export function TransportFields({ kind, server }: { kind: ServerKind; server?: ServerView }): VNode {
  if (kind === "command") return <CommandFields server={server} />;

  if (kind === "url") {
    return (
      <TextField
        name="url"
        label="URL"
        placeholder="https://mcp.example.com/mcp"
        value={server?.url}
        mono
        required
      />
    );
  }

  const { url, baseUrl, document } = server?.openapi ?? {};
  const hint =
    document === undefined
      ? "OpenAPI 3 or Swagger 2.0. Each operation becomes a tool."
      : "A pasted document is stored. Leave this empty to keep it.";
  return (
    <>
      <TextField
        name="url"
        label="OpenAPI document URL"
        placeholder="https://api.example.com/openapi.json"
        hint={hint}
        value={url}
        mono
      />
      <Disclosure title="Or paste the OpenAPI document">
        <FileField name="document" label="OpenAPI document, in JSON or YAML" />
      </Disclosure>
      <TextField
        name="baseUrl"
        label="Base URL"
        hint="Overrides the server URL in the OpenAPI document."
        value={baseUrl}
        mono
      />
    </>
  );
}

function CommandFields({ server }: { server?: ServerView }): VNode {
  if (!useMaySetCommands())
    return <p class="muted">This server is a command, which only the operator may change.</p>;

  return (
    <>
      <TextField
        name="command"
        label="Command"
        placeholder="npx"
        hint="On AWS it runs in an isolated function, and otherwise on the gateway's host."
        value={server?.command}
        mono
        required
      />
      <TextField
        name="args"
        label="Arguments"
        hint="One per line."
        value={server?.args?.join("\n")}
        rows={3}
        mono
      />
      <TextField
        name="env"
        label="Environment"
        hint="One NAME=value per line."
        value={formatKeyValueLines(server?.env, "=")}
        rows={3}
        mono
      />
      <TextField name="cwd" label="Working directory" placeholder="The gateway's" value={server?.cwd} mono />
      <TextField
        name="tokenVariable"
        paths={["auth.env"]}
        label="Variable for each person's token"
        placeholder="GITHUB_TOKEN"
        hint="If set, each person connects with their own token."
        value={server?.auth.type === "user-token" ? server.auth.env : undefined}
        mono
      />
      <EphemeralField checked={server?.ephemeral} />
    </>
  );
}

export function readTransport(formValues: FormValues, kind: ServerKind, server?: ServerView): object {
  const url = formValues.getText("url");
  if (kind === "url") return { url };

  if (kind === "openapi") {
    const storedDocument = url === undefined ? server?.openapi?.document : undefined;
    const document =
      formValues.getText("document") === undefined ? storedDocument : formValues.getRaw("document");
    if ((url === undefined) === (document === undefined))
      throw new FieldError("url", "enter a URL or paste the document, but not both");
    return { openapi: { url, document, baseUrl: formValues.getText("baseUrl") } };
  }

  const { command, args, env, cwd, auth, ephemeral } = server ?? {};
  // The form has no command fields for a user who may not change them.
  if (formValues.getText("command") === undefined) return { command, args, env, cwd, auth, ephemeral };

  const tokenVariable = formValues.getText("tokenVariable");

  // The text area cannot represent an empty or multi-line argument, so keep the stored `args` if unedited.
  const areArgsUnchanged = formValues.getRaw("args") === args?.join("\n");
  return {
    command: formValues.getText("command"),
    args: areArgsUnchanged ? args : formValues.getText("args")?.split(/\s*\n\s*/),
    env: readKeyValueLines(formValues, "env", "="),
    cwd: formValues.getText("cwd"),
    auth: tokenVariable && { type: "user-token", env: tokenVariable },
    ephemeral: formValues.isChecked("ephemeral") || undefined,
  };
}
