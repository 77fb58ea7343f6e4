import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { DecisionView, EffectiveAccessView, PrincipalView } from "#admin/routes/principals.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { TextField } from "#studio/web/components/fields.tsx";
import { Disclosure, Form } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { EmptyState } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { ItemTitle, RowButton, Table } from "#studio/web/components/table.tsx";
import { api } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatNumber } from "#studio/web/format.ts";
import { readJsonArguments } from "#studio/web/pages/catalog/arguments.tsx";
import { formatCount } from "#util/plural.ts";

const DECISIONS = {
  allow: ["success", "Allowed"],
  approve: ["warning", "Needs approval"],
  deny: ["error", "Denied"],
} as const;

type ServerAccess = EffectiveAccessView["servers"][number];

/** Shows what the policies allow `principal` to access, with a form that evaluates a single call. */
export function EffectivePermissions({ principal }: { principal: string }): VNode {
  const permissionsQuery = useQuery(
    () => api.get<EffectiveAccessView>(encodePath`/principals/${principal}/reach`),
    [principal],
  );

  return (
    <QueryView query={permissionsQuery}>
      {({ servers, unconnected }) => (
        <>
          <div class="card-body stack">
            <p>
              <strong>{principal}</strong> can access{" "}
              {formatCount(
                servers.reduce((sum, { tools }) => sum + tools.length, 0),
                "tool",
              )}{" "}
              on {formatCount(servers.length, "server")}.
              {unconnected.length > 0 && (
                <>
                  {" "}
                  More once they connect an account on <TagList names={unconnected} />
                </>
              )}
            </p>
            <Disclosure title="Check one call">
              <PolicyCheckForm key={principal} principal={principal} />
            </Disclosure>
          </div>
          {servers.length === 0 ? (
            <NoAccess principal={principal} />
          ) : (
            <ServerAccessTable servers={servers} />
          )}
        </>
      )}
    </QueryView>
  );
}

function NoAccess({ principal }: { principal: string }): VNode {
  const personQuery = useQuery(
    () => api.get<PrincipalView>(encodePath`/principals/${principal}`),
    [principal],
  );
  return (
    <QueryView query={personQuery}>
      {({ disabled }) => (
        <EmptyState icon="shield" title="No tools">
          {disabled
            ? "They are disabled, so no policy gives them access until an admin enables them again."
            : "A tool needs a policy that allows it, and none that denies it."}
        </EmptyState>
      )}
    </QueryView>
  );
}

function ServerAccessTable({ servers }: { servers: ServerAccess[] }): VNode {
  const getAccessibleNames = ({ name, tools, prompts, resources }: ServerAccess): string[] => [
    ...[...tools, ...prompts].map((qualifiedName) => qualifiedName.slice(`${name}__`.length)),
    ...(resources ? ["resources"] : []),
  ];
  const openAccessDialog = (server: ServerAccess): void =>
    openDialog(`Effective permissions on ${server.name}`, () => (
      <TagList names={getAccessibleNames(server)} showAll />
    ));

  return (
    <div class="clickable-rows">
      <Table
        rows={servers}
        getKey={({ name }) => name}
        columns={[
          {
            title: "Server",
            kind: "main",
            cell: (server) => (
              <ItemTitle>
                <RowButton onClick={() => openAccessDialog(server)}>{server.name}</RowButton>
              </ItemTitle>
            ),
          },
          {
            title: "Access",
            hideLabel: true,
            cell: (server) => <TagList names={getAccessibleNames(server)} />,
          },
          { title: "Tools", kind: "number", cell: ({ tools }) => formatNumber(tools.length) },
        ]}
      />
    </div>
  );
}

function PolicyCheckForm({ principal }: { principal: string }): VNode {
  const [result, setResult] = useState<DecisionView | undefined>(undefined);

  return (
    <div class="stack narrow">
      <Form
        submitLabel="Check"
        result={
          result && (
            <Notice tone={DECISIONS[result.decision][0]}>
              <strong>{DECISIONS[result.decision][1]}.</strong> {result.reason}
            </Notice>
          )
        }
        onSubmit={async (formValues) => {
          setResult(undefined);
          const call = {
            tool: formValues.getText("tool"),
            arguments: readJsonArguments(formValues, "arguments"),
          };
          setResult(await api.query<DecisionView>(encodePath`/principals/${principal}/check`, call));
        }}
      >
        <div class="fields" onInput={() => setResult(undefined)}>
          <TextField name="tool" label="Tool" placeholder="server__tool" mono required />
          <TextField
            name="arguments"
            label="Arguments"
            placeholder="{}"
            hint="As JSON. The tool is not called."
            mono
          />
        </div>
      </Form>
    </div>
  );
}
