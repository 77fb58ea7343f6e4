import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ServerAuth } from "#core/model/schemas.ts";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, type FormValues } from "#studio/web/components/form.tsx";
import { formatKeyValueLines, readKeyValueLines } from "./key-value-lines.ts";

const AUTH_TYPE_OPTIONS = [
  ["none", "None"],
  ["headers", "Shared: headers"],
  ["oauth-client", "Shared: OAuth client credentials"],
  ["user-oauth", "Per user: OAuth"],
  ["user-token", "Per user: personal token"],
] as const;

type AuthByType<Type> = Extract<ServerAuth, { type: Type }>;

export function CredentialFields({ auth, redirectUri }: { auth?: ServerAuth; redirectUri?: string }): VNode {
  const [type, setType] = useState(auth?.type ?? "none");

  return (
    <>
      <SelectField
        name="type"
        label="Authentication"
        options={AUTH_TYPE_OPTIONS}
        value={auth?.type}
        onChange={setType}
      />
      {type === "user-token" && (
        <TextField
          name="header"
          label="Header"
          hint="If empty, the token is sent as a bearer token."
          value={auth?.type === type ? auth.header : undefined}
          mono
        />
      )}
      {(type === "oauth-client" || type === "user-oauth") && (
        <OAuthFields
          key={type}
          auth={auth?.type === type ? auth : undefined}
          isPerUser={type === "user-oauth"}
        />
      )}
      {(type !== "none" || (auth?.type === type && auth.headers)) && (
        <TextField
          name="headers"
          label={type === "headers" ? "Headers" : "Fixed headers"}
          placeholder={type === "headers" ? "Authorization: Bearer …" : "X-Toolsets: issues"}
          hint="One per line. Values are stored encrypted, and a masked value is left unchanged."
          value={formatKeyValueLines(auth?.type === type ? auth.headers : undefined, ": ")}
          key={`${type}-headers`}
          rows={3}
          mono
          required={type === "headers"}
        />
      )}
      {type === "user-oauth" && redirectUri && (
        <div class="stack compact">
          <h3>Redirect URI to register</h3>
          <CodeBlock label="Redirect URI" text={redirectUri} />
        </div>
      )}
    </>
  );
}

function OAuthFields({
  auth,
  isPerUser,
}: {
  auth?: AuthByType<"oauth-client" | "user-oauth">;
  isPerUser: boolean;
}): VNode {
  const userAuth = auth?.type === "user-oauth" ? auth : undefined;
  const discoveryPlaceholder = "Auto-discovered";

  return (
    <>
      <div class="fields">
        <TextField
          name="clientId"
          label="Client ID"
          placeholder={isPerUser ? "Registered dynamically" : undefined}
          value={auth?.clientId}
          required={!isPerUser}
        />
        <TextField
          name="clientSecret"
          label="Client secret"
          type="password"
          value={auth?.clientSecret}
          required={!isPerUser}
        />
      </div>
      <div class="fields">
        {isPerUser && (
          <TextField
            name="authorizationUrl"
            label="Authorization URL"
            placeholder={discoveryPlaceholder}
            value={userAuth?.authorizationUrl}
          />
        )}
        <TextField
          name="tokenUrl"
          label="Token URL"
          placeholder={discoveryPlaceholder}
          value={auth?.tokenUrl}
        />
      </div>
      <TextField name="scopes" label="Scopes" hint="Space-separated." value={auth?.scopes?.join(" ")} />
      <Disclosure title="Provider-specific parameters">
        <TextField
          name="resource"
          label="Resource"
          placeholder={discoveryPlaceholder}
          hint="Replaces the OAuth resource parameter. Enter false to omit it."
          value={auth?.resource?.toString()}
          mono
        />
        {isPerUser && (
          <TextField
            name="authorizationParams"
            label="Authorization parameters"
            hint="One NAME=value per line."
            value={formatKeyValueLines(userAuth?.authorizationParams, "=")}
            rows={2}
            mono
          />
        )}
        <TextField
          name="tokenParams"
          label="Token parameters"
          placeholder="audience=https://api.example.com"
          hint="One NAME=value per line."
          value={formatKeyValueLines(auth?.tokenParams, "=")}
          rows={2}
          mono
        />
      </Disclosure>
    </>
  );
}

/** The form contains only the selected auth type's fields, so the others are `undefined` and omitted. */
export function readServerAuth(formValues: FormValues): object {
  const textFieldNames = ["type", "header", "clientId", "clientSecret", "authorizationUrl", "tokenUrl"];
  const resource = formValues.getText("resource");

  return {
    ...Object.fromEntries(textFieldNames.map((name) => [name, formValues.getText(name)])),
    headers: readKeyValueLines(formValues, "headers", ": "),
    resource: resource === "false" ? false : resource,
    authorizationParams: readKeyValueLines(formValues, "authorizationParams", "="),
    tokenParams: readKeyValueLines(formValues, "tokenParams", "="),
    scopes: formValues.getText("scopes")?.split(/\s+/),
  };
}
