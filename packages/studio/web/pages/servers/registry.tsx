import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { RegistryListing } from "#admin/routes/registry.ts";
import type { ServerView } from "#admin/server-view.ts";
import { Badge } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { CheckboxField, SelectField, TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card, NoResults } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { ItemTitle } from "#studio/web/components/table.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { toStringOrEmpty } from "#studio/web/format.ts";
import { createHref, navigateTo } from "#studio/web/navigation.ts";
import { EphemeralField, useMaySetCommands } from "./command-options.tsx";
import { NAME_HINT } from "./server-form.tsx";
import { describePendingChanges } from "./status.tsx";

/** Sends no request to a registry until the user submits a search. */
export function RegistrySearch(): VNode {
  const [searchRequest, setSearchRequest] = useState<object | undefined>(undefined);
  const submitSearch = (formValues: FormValues): void =>
    setSearchRequest({
      search: formValues.getText("search"),
      registry: formValues.getText("registry"),
      token: formValues.getText("token"),
    });

  return (
    <>
      <Card padded>
        <Form submitLabel="Search" onSubmit={submitSearch}>
          <TextField
            name="search"
            label="Server name"
            placeholder="github"
            hint="The gateway searches the official MCP Registry, unless you specify another."
          />
          <Disclosure title="Another registry">
            <div class="fields">
              <TextField name="registry" label="Registry URL" placeholder="https://registry.example.com" />
              <TextField name="token" label="Token" type="password" />
            </div>
          </Disclosure>
        </Form>
      </Card>
      {searchRequest && (
        <Card>
          <PaginatedList
            dependencies={[searchRequest]}
            fetchPage={(cursor) =>
              api.query<ApiPage<RegistryListing>>("/registry/search", { ...searchRequest, cursor })
            }
            renderEmpty={NoResults}
          >
            {(listings) => (
              <ul class="items">
                {listings.map((listing) => (
                  <RegistryListItem
                    key={`${listing.server.name} ${listing.server.version}`}
                    listing={listing}
                  />
                ))}
              </ul>
            )}
          </PaginatedList>
        </Card>
      )}
    </>
  );
}

function RegistryListItem({ listing }: { listing: RegistryListing }): VNode {
  const { server, deprecated, ways } = listing;
  const name = toStringOrEmpty(server.name);

  return (
    <li>
      <div>
        <ItemTitle note={toStringOrEmpty(server.description)}>
          <span>{name}</span>
          <span class="note">{toStringOrEmpty(server.version)}</span>
          {[...new Set(ways.map(({ kind }) => kind))].map((kind) => (
            <Badge key={kind}>{kind}</Badge>
          ))}
          {deprecated && <Badge tone="warning">Deprecated</Badge>}
        </ItemTitle>
      </div>
      <Button
        small
        label={`Add ${name}`}
        onClick={() =>
          openDialog(`Add ${name}`, (close) => <AddFromRegistryForm listing={listing} close={close} />)
        }
      >
        Add
      </Button>
    </li>
  );
}

function AddFromRegistryForm({ listing, close }: { listing: RegistryListing; close(): void }): VNode {
  const maySetCommands = useMaySetCommands();
  // In the API, `ways` are the install options, and `questions` are the inputs of each.
  const usableOptions = listing.ways.filter(
    ({ kind, unsupported }) => !unsupported && (maySetCommands || kind === "remote"),
  );
  const [label = usableOptions[0]?.label, setLabel] = useState<string | undefined>(undefined);
  const [personal, setPersonal] = useState(false);

  const installOption = usableOptions.find((candidate) => candidate.label === label);
  if (installOption === undefined) {
    const reasons = listing.ways.map(
      ({ label, unsupported }) => `${label}: ${unsupported ?? "only the operator may run a package."}`,
    );
    return <Notice tone="warning">{["It cannot be added here.", ...reasons].join("\n")}</Notice>;
  }
  const inputs = installOption.questions.filter(({ secret }) => !(personal && secret));

  async function addServer(formValues: FormValues): Promise<void> {
    const name = formValues.getText("name") ?? "";
    const values = Object.fromEntries(
      inputs.map((input) => [input.name, formValues.getText(`value:${input.name}`)]),
    );
    const ephemeral = formValues.isChecked("ephemeral");
    const server = await api.post<ServerView>("/registry/add", {
      server: listing.server,
      name,
      way: label,
      values,
      personal,
      ephemeral,
      replace: formValues.isChecked("replace"),
    });
    showToast(`Added ${name}${describePendingChanges(server)}`);
    navigateTo(createHref(encodePath`/servers/${name}`));
  }

  return (
    <Form submitLabel="Add server" onSubmit={addServer} onCancel={close}>
      <TextField name="name" label="Name" value={listing.suggestedName} hint={NAME_HINT} required />
      <CheckboxField name="replace" label="Replace a server that already exists" />
      <SelectField
        name="way"
        label="Install option"
        options={usableOptions.map(({ label }) => [label, label])}
        onChange={setLabel}
      />
      {(personal ||
        (installOption.kind === "remote" && installOption.questions.some(({ secret }) => secret))) && (
        <CheckboxField name="personal" label="Each person provides their own token" onChange={setPersonal} />
      )}
      {installOption.kind !== "remote" && <EphemeralField />}
      {inputs.map(({ name, description, required, secret, choices, default: value }) => {
        const fieldProps = {
          name: `value:${name}`,
          paths: [`values.${name}`],
          label: name,
          hint: description,
          required,
          value,
        };
        return choices ? (
          <SelectField
            key={name}
            {...fieldProps}
            options={["", ...choices].map((choice) => [choice, choice])}
          />
        ) : (
          <TextField key={name} {...fieldProps} type={secret ? "password" : undefined} />
        );
      })}
    </Form>
  );
}
