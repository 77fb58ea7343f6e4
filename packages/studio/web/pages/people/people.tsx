import type { VNode } from "preact";
import type { PrincipalView } from "#admin/routes/principals.ts";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { Card, EmptyState, NoResults, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { SearchBox } from "#studio/web/components/search-box.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Tabs } from "#studio/web/components/tabs.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatNumber, humanizeCode, matchesFilter } from "#studio/web/format.ts";
import { createHref, getQueryParams } from "#studio/web/navigation.ts";
import { openAddPersonDialog } from "./person-form.tsx";

const VIEWS = [
  ["", "People and agents"],
  ["groups", "Groups"],
] as const;

export function PeoplePage(): VNode {
  const people = useQuery(() => api.listAll<PrincipalView>("/principals"));
  const { view = "", q = "" } = getQueryParams();

  const addButton = canEdit && (
    <Button kind="primary" icon="plus" onClick={openAddPersonDialog}>
      Add a person or agent
    </Button>
  );

  return (
    <Page
      title="People"
      description="The people and agents in this workspace. Roles and groups drive RBAC, in policies and rate limits."
      actions={addButton}
    >
      <Card>
        <div class="toolbar">
          <SearchBox label="Filter by name, role or group" />
          <Tabs
            variant="segments"
            label="View"
            current={view}
            tabs={VIEWS}
            getHref={(id) => createHref("/people", { view: id })}
          />
        </div>
        <QueryView query={people}>
          {(principals) =>
            view === "groups" ? (
              <GroupTable people={principals} filter={q} />
            ) : (
              <PeopleTable people={principals} filter={q} />
            )
          }
        </QueryView>
      </Card>
    </Page>
  );
}

function PeopleTable({ people, filter }: { people: PrincipalView[]; filter: string }): VNode {
  const rows = people.filter(({ name, role, groups }) => matchesFilter(filter, name, role, ...groups));
  if (rows.length === 0) return <NoResults />;

  return (
    <div class="clickable-rows">
      <Table
        rows={rows}
        getKey={({ name }) => name}
        columns={[
          {
            title: "Name",
            kind: "main",
            cell: ({ name, disabled }) => (
              <ItemTitle>
                <a href={createHref(encodePath`/people/${name}`)}>{name}</a>
                {disabled && <Badge tone="warning">Disabled</Badge>}
              </ItemTitle>
            ),
          },
          { title: "Groups", cell: ({ groups }) => groups.length > 0 && <TagList names={groups} /> },
          {
            title: "Role",
            kind: "nowrap",
            cell: ({ role }) => (
              <Badge tone={role === "member" ? "neutral" : "info"}>{humanizeCode(role)}</Badge>
            ),
          },
          {
            title: "Signs in with",
            kind: "nowrap",
            cell: ({ provider }) => (provider ? "SSO" : "API key"),
          },
          { title: "Added", kind: "nowrap", cell: ({ createdAt }) => <Timestamp at={createdAt} /> },
        ]}
      />
    </div>
  );
}

function GroupTable({ people, filter }: { people: PrincipalView[]; filter: string }): VNode {
  const membersByGroup = new Map<string, string[]>();
  for (const { name, groups } of people) {
    for (const group of groups) if (!membersByGroup.get(group)?.push(name)) membersByGroup.set(group, [name]);
  }
  const rows = [...membersByGroup]
    .filter(([group]) => matchesFilter(filter, group))
    .sort(([left], [right]) => left.localeCompare(right));

  if (membersByGroup.size === 0) {
    return (
      <EmptyState icon="people" title="No groups yet">
        An admin adds a person to a group by editing them. SSO users also get groups from the identity
        provider.
      </EmptyState>
    );
  }
  if (rows.length === 0) return <NoResults />;

  return (
    <div class="clickable-rows">
      <Table
        rows={rows}
        getKey={([group]) => group}
        columns={[
          {
            title: "Group",
            kind: "main",
            cell: ([group]) => (
              <ItemTitle>
                <a href={createHref("/people", { q: group })}>{group}</a>
              </ItemTitle>
            ),
          },
          { title: "Members", cell: ([, names]) => <TagList names={names} /> },
          { title: "Size", kind: "number", cell: ([, names]) => formatNumber(names.length) },
        ]}
      />
    </div>
  );
}
