import type { ComponentChildren, VNode } from "preact";
import type { RuleView } from "#admin/routes/rules.ts";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import type { IconName } from "#studio/web/components/icon.tsx";
import { Card, EmptyState, Page } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { type Column, ItemTitle, RowButton, Table } from "#studio/web/components/table.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { humanizeCode } from "#studio/web/format.ts";
import { formatCount } from "#util/plural.ts";
import { openRuleDialog, type RuleKind } from "./rule-dialog.tsx";

interface RuleListPageProps<Rule> {
  kind: RuleKind<Rule>;
  title: string;
  description: string;
  emptyState: { icon: IconName; title: string; text: string };
  /** A column before the rule's name. */
  leadingColumn?: Column<RuleView<NoInfer<Rule>>>;
  /** Returns the text below the rule's name. */
  getNote(rule: NoInfer<Rule>): ComponentChildren;
  columns: readonly Column<RuleView<NoInfer<Rule>>>[];
  /** Rendered above the list. `children` is rendered below it. */
  notice?: ComponentChildren;
  children?: ComponentChildren;
}

/** The page that lists the rules of one kind. Each row opens its rule's editor. */
export function RuleListPage<Rule>(props: RuleListPageProps<Rule>): VNode {
  const { kind, title, description, emptyState, leadingColumn, getNote, columns, notice, children } = props;
  const rules = useQuery(() => api.listAll<RuleView<Rule>>(`/${kind.collection}`));

  const addButton = canEdit && (
    <Button kind="primary" icon="plus" onClick={() => openRuleDialog(kind)}>
      New {kind.displayName}
    </Button>
  );
  const nameColumn: Column<RuleView<Rule>> = {
    title: humanizeCode(kind.displayName),
    kind: "main",
    cell: (rule) => (
      <ItemTitle note={getNote(rule)}>
        <RowButton onClick={() => openRuleDialog(kind, rule.id)}>{rule.id}</RowButton>
      </ItemTitle>
    ),
  };

  return (
    <Page title={title} description={description} actions={addButton}>
      {notice}
      <Card>
        <QueryView query={rules}>
          {(rows) =>
            rows.length === 0 ? (
              <EmptyState icon={emptyState.icon} title={emptyState.title}>
                {canEdit ? emptyState.text : "An admin can add one."}
              </EmptyState>
            ) : (
              <div class="clickable-rows">
                <Table
                  rows={rows}
                  getKey={({ id }) => id}
                  columns={[leadingColumn ?? false, nameColumn, ...columns]}
                />
              </div>
            )
          }
        </QueryView>
      </Card>
      {children}
    </Page>
  );
}

/** The subjects and tools of a policy or a guardrail. */
export const SCOPE_COLUMNS: Column<RuleView<{ who: string[]; except?: string[]; tools: string[] }>>[] = [
  { title: "Who", cell: (rule) => <SubjectList {...rule} /> },
  { title: "Tools", cell: ({ tools }) => <PatternList names={tools} wildcardLabel="All tools" /> },
  { title: "Matches", kind: "number", cell: (rule) => <MatchCount rule={rule} /> },
];

/** Renders subjects or tool patterns, or `wildcardLabel` if `names` includes `*`. */
export function PatternList({ names, wildcardLabel }: { names: string[]; wildcardLabel: string }): VNode {
  return names.includes("*") ? <span>{wildcardLabel}</span> : <TagList names={names} />;
}

function SubjectList({ who, except = [] }: { who: string[]; except?: string[] }): VNode {
  return (
    <>
      <PatternList names={who} wildcardLabel="Everyone" />
      {except.length > 0 && (
        <>
          <span class="muted"> except </span>
          <TagList names={except} />
        </>
      )}
    </>
  );
}

export function matchesNothing({ matches, matchesPrompts, matchesResources }: RuleView<object>): boolean {
  return matches + matchesPrompts + matchesResources === 0;
}

/** Shows how many tools `rule` currently matches, which exposes a typo in a pattern. */
export function MatchCount({ rule }: { rule: RuleView<object> }): VNode {
  return matchesNothing(rule) ? (
    <Badge tone="warning">No tools</Badge>
  ) : (
    <span>{formatCount(rule.matches, "tool")}</span>
  );
}
