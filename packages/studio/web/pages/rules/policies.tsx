import type { VNode } from "preact";
import { Badge } from "#studio/web/components/badge.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { useSubjectSuggestions } from "#studio/web/data/suggestions.ts";
import { getQueryParams, setQueryParams } from "#studio/web/navigation.ts";
import { EffectivePermissions } from "./effective-permissions.tsx";
import { POLICY_KIND } from "./policy-form.tsx";
import { RuleListPage, SCOPE_COLUMNS } from "./rule-list.tsx";

const EFFECTS = {
  allow: ["success", "Allow"],
  deny: ["error", "Deny"],
  approve: ["warning", "Require approval"],
  set: ["info", "Fix arguments"],
} as const;

export function PoliciesPage(): VNode {
  return (
    <RuleListPage
      kind={POLICY_KIND}
      title="Policies"
      description="Role-based access control (RBAC). A call needs a policy that allows it, and none that denies it. Order does not matter."
      emptyState={{
        icon: "shield",
        title: "No policies: every call is denied",
        text: "Start with a policy that allows a group the tools that it needs.",
      }}
      leadingColumn={{
        title: "Effect",
        kind: "nowrap",
        cell: ({ effect }) => <Badge tone={EFFECTS[effect][0]}>{EFFECTS[effect][1]}</Badge>,
      }}
      getNote={({ when }) =>
        when && (
          <>
            when <code>{when}</code>
          </>
        )
      }
      columns={SCOPE_COLUMNS}
    >
      <EffectivePermissionsCard />
    </RuleListPage>
  );
}

function EffectivePermissionsCard(): VNode {
  const { people } = useSubjectSuggestions();
  const { person } = getQueryParams();

  const principalSelect = (
    <select
      aria-label="Person or agent"
      onChange={(event) => setQueryParams({ person: event.currentTarget.value }, { replace: true })}
    >
      <option value="">Choose someone</option>
      {people.map((name) => (
        <option key={name} value={name} selected={name === person}>
          {name}
        </option>
      ))}
    </select>
  );

  return (
    <Card title="Effective permissions" actions={principalSelect}>
      {person === undefined ? (
        <EmptyState icon="people" title="No person or agent selected">
          Choose a person or an agent to see the tools that they can access.
        </EmptyState>
      ) : (
        <EffectivePermissions principal={person} />
      )}
    </Card>
  );
}
