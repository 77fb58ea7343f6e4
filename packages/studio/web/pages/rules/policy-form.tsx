import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Policy } from "#core/model/schemas.ts";
import { joinToolFilter, splitToolFilter } from "#core/model/tool-filter.ts";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";
import { readJsonField } from "#studio/web/components/json-field.ts";
import { ListField } from "#studio/web/components/list-field.tsx";
import { canEdit } from "#studio/web/data/current-user.ts";
import { useSubjectSuggestions } from "#studio/web/data/suggestions.ts";
import { stringifyJson } from "#util/json.ts";
import { LivePolicyPreview, PolicyRemovalPreview } from "./policy-preview.tsx";
import type { RuleKind } from "./rule-dialog.tsx";
import { readScope, ScopeFields } from "./scope-fields.tsx";

type StoredPolicy = Policy & { id: string };

const EFFECT_OPTIONS = [
  ["allow", "Allow"],
  ["deny", "Deny"],
  ["approve", "Require approval for an allowed call"],
  ["set", "Fix arguments"],
] as const;

const TOOL_FILTER_OPTIONS = [
  ["", "All of these tools"],
  ["read", "Only the read-only tools"],
  ["write", "Only the tools that can write"],
] as const;

const REMOVAL_WARNINGS = {
  allow: "Anyone who has access to tools only through this policy loses it immediately.",
  deny: "The calls that it denies are allowed immediately, wherever another policy allows them.",
  approve: "The calls that it matches no longer require approval.",
  set: "Callers can choose these arguments again.",
};

export const POLICY_KIND: RuleKind<StoredPolicy> = {
  displayName: "policy",
  collection: "policies",
  exampleId: "contractors-no-billing",
  renderFields: (policy) => <PolicyFields policy={policy} />,
  createRequestBody: (formValues) => ({
    effect: formValues.getText("effect"),
    ...readScope(formValues),
    when: joinToolFilter(
      TOOL_FILTER_OPTIONS.find(([filter]) => filter === formValues.getRaw("toolFilter"))?.[0] || undefined,
      formValues.getText("when"),
    ),
    approvers: formValues.getList("approvers"),
    arguments: readJsonField(formValues, "arguments"),
    message: formValues.getText("message"),
  }),
  getRemovalWarning: ({ effect }) => REMOVAL_WARNINGS[effect],
  renderRemovalPreview: (id) => <PolicyRemovalPreview id={id} />,
};

function PolicyFields({ policy }: { policy?: StoredPolicy }): VNode {
  const [effect, setEffect] = useState(policy?.effect);
  const { subjects } = useSubjectSuggestions();
  const { filter, condition } = splitToolFilter(policy?.when);

  return (
    <>
      <SelectField
        name="effect"
        label="Effect"
        options={EFFECT_OPTIONS}
        value={policy?.effect}
        onChange={setEffect}
      />
      <ScopeFields scope={policy} />
      <SelectField
        name="toolFilter"
        label="Applies to"
        hint="A tool is read-only if its server or its settings mark it so."
        options={TOOL_FILTER_OPTIONS}
        value={filter}
      />
      <TextField
        name="when"
        label="Condition"
        hint="A CEL condition over args, tool and principal, such as args.amount > 500. Optional."
        value={condition}
        rows={2}
        mono
      />
      {effect === "approve" && (
        <ListField
          name="approvers"
          label="Approvers"
          hint="Defaults to the admins. self lets callers approve their own calls, in the browser."
          values={policy?.approvers}
          suggestions={["self", ...subjects]}
        />
      )}
      {effect === "set" && (
        <TextField
          name="arguments"
          label="Arguments"
          placeholder='{"project": "SUP"}'
          hint="A JSON object. Callers can neither see nor change these arguments."
          value={policy?.arguments && stringifyJson(policy.arguments, 2)}
          rows={3}
          mono
          required
        />
      )}
      <TextField
        name="message"
        label="Message"
        hint="Tells an agent whose call is refused what to do instead. A hidden tool shows no message."
        value={policy?.message}
      />
      {canEdit && <LivePolicyPreview id={policy?.id} createRequestBody={POLICY_KIND.createRequestBody} />}
    </>
  );
}
