import type { VNode } from "preact";
import type { WorkspaceView } from "#admin/routes/workspaces.ts";
import type { RateLimit } from "#core/model/schemas.ts";
import { ListField } from "#studio/web/components/list-field.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { api } from "#studio/web/data/api.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { useSubjectSuggestions, useToolPatternSuggestions } from "#studio/web/data/suggestions.ts";
import { formatRate } from "#studio/web/format.ts";
import { RateFields, readRate } from "./rate-fields.tsx";
import { type RuleKind, SUBJECT_HINT, TOOLS_HINT } from "./rule-dialog.tsx";
import { MatchCount, PatternList, RuleListPage } from "./rule-list.tsx";

const RATE_LIMIT_KIND: RuleKind<RateLimit> = {
  displayName: "rate limit",
  collection: "limits",
  exampleId: "refunds-per-hour",
  renderFields: (limit) => <RateLimitFields limit={limit} />,
  createRequestBody: (formValues) => ({
    ...readRate(formValues),
    who: formValues.getList("who"),
    tools: formValues.getList("tools"),
  }),
  getRemovalWarning: () => "Requests are no longer throttled by this rate limit.",
};

const SCOPE_LABELS = { principal: "for each person or agent", workspace: "for everyone together" };

export function RateLimitsPage(): VNode {
  const quota = useQuery(() => api.get<WorkspaceView>("")).value?.quota;

  const quotaNotice = quota && (
    <Notice tone="info">
      The operator has also set a quota: {formatRate(quota)}, {SCOPE_LABELS[quota.per ?? "workspace"]}.
    </Notice>
  );

  return (
    <RuleListPage
      kind={RATE_LIMIT_KIND}
      title="Rate limits"
      description="A request must be within every rate limit that applies to it. Searches count too."
      notice={quotaNotice}
      emptyState={{
        icon: "gauge",
        title: "No rate limits",
        text: "Start with one for each agent, so that an agent stuck in a loop cannot overload your servers.",
      }}
      getNote={(limit) => `${formatRate(limit)}, ${SCOPE_LABELS[limit.per]}`}
      columns={[
        { title: "Who", cell: ({ who }) => <PatternList names={who ?? ["*"]} wildcardLabel="Everyone" /> },
        {
          title: "Counts",
          cell: ({ tools }) =>
            tools ? <PatternList names={tools} wildcardLabel="Every call" /> : "Every request",
        },
        { title: "Matches", kind: "number", cell: (rule) => rule.tools && <MatchCount rule={rule} /> },
      ]}
    />
  );
}

function RateLimitFields({ limit }: { limit?: RateLimit }): VNode {
  return (
    <>
      <RateFields rate={limit ?? {}} required />
      <ListField
        name="who"
        label="Who"
        placeholder="Everyone"
        hint={SUBJECT_HINT}
        values={limit?.who}
        suggestions={useSubjectSuggestions().subjects}
      />
      <ListField
        name="tools"
        label="Only calls to"
        placeholder="Every request"
        hint={TOOLS_HINT}
        values={limit?.tools}
        suggestions={useToolPatternSuggestions()}
      />
    </>
  );
}
