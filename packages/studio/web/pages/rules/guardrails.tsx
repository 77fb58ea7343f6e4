import type { VNode } from "preact";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { GUARDRAIL_KIND } from "./guardrail-form.tsx";
import { RuleListPage, SCOPE_COLUMNS } from "./rule-list.tsx";

const ACTIONS = {
  redact: ["warning", "Redact"],
  block: ["error", "Block"],
  flag: ["info", "Flag"],
} as const;

export function GuardrailsPage(): VNode {
  return (
    <RuleListPage
      kind={GUARDRAIL_KIND}
      title="Guardrails"
      description="Redact, block or flag secrets and personal data in arguments and results."
      emptyState={{
        icon: "alert",
        title: "No guardrails",
        text: "Start with one that only flags, and see in the audit log what it would catch.",
      }}
      leadingColumn={{
        title: "Action",
        kind: "nowrap",
        cell: ({ action }) => <Badge tone={ACTIONS[action][0]}>{ACTIONS[action][1]}</Badge>,
      }}
      getNote={({ scan }) => `in ${scan.join(" and ")}`}
      columns={[
        {
          title: "Detects",
          cell: ({ url, detectors = [], patterns = {} }) => (
            <TagList names={url ? [url] : [...detectors, ...Object.keys(patterns)]} />
          ),
        },
        ...SCOPE_COLUMNS,
      ]}
    />
  );
}
