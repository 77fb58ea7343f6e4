import type { ComponentChildren, VNode } from "preact";
import type { RuleView } from "#admin/routes/rules.ts";
import type { RuleSection } from "#admin/rule-collections.ts";
import { Button } from "#studio/web/components/button.tsx";
import { OneTimeSecret } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { TextField } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { FetchOnce } from "#studio/web/components/query-view.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api, type Versioned } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { MASK } from "#util/masking.ts";
import { formatCount } from "#util/plural.ts";

export const SUBJECT_HINT = "group:NAME, principal:NAME, role:NAME, or * for everyone.";
export const TOOLS_HINT = "Full names, with * as a wildcard: github__delete_*";

/** The parts of the rule dialog that differ between kinds of rules. */
export interface RuleKind<Rule> {
  displayName: string;
  /** Its path segment in the admin API. */
  collection: Exclude<RuleSection, "trustedIssuers"> | "trusted-issuers";
  exampleId: string;
  renderFields(rule: Rule | undefined): ComponentChildren;
  createRequestBody(formValues: FormValues): object;
  /** Returns the confirmation dialog's description of the effect of removing `rule`. */
  getRemovalWarning(rule: Rule): string;
  /** Renders what removing the rule `id` would change. */
  renderRemovalPreview?(id: string): ComponentChildren;
}

/** Opens the editor for the rule `id`, or for a new rule if `id` is omitted. */
export function openRuleDialog<Rule>(kind: RuleKind<Rule>, id?: string): void {
  const getRulePath = (name: string): string => encodePath`/${kind.collection}/${name}`;

  function renderForm(close: () => void, storedRule?: Versioned<Rule>): VNode {
    async function saveRule(formValues: FormValues): Promise<void> {
      const name = id ?? formValues.getPathSegment("id");
      const savedRule = await api.save<RuleView<Rule> & { secret?: string }>(
        getRulePath(name),
        kind.createRequestBody(formValues),
        storedRule?.version,
      );
      close();
      const { secret = MASK } = savedRule;
      if (secret !== MASK)
        openDialog("Signing secret", () => <OneTimeSecret secret={secret} label="Secret" />);
      const matchSummary =
        kind.collection === "trusted-issuers"
          ? ""
          : `, which matches ${formatCount(savedRule.matches, "tool")}`;
      const unknownSubjectWarnings = savedRule.unknownSubjects
        .map((subject) => `. Nobody matches ${subject} yet`)
        .join("");
      showToast(`Saved ${name}${matchSummary}${unknownSubjectWarnings}`);
    }

    const removeButton = storedRule && id && (
      <Button
        kind="danger"
        onClick={() =>
          openConfirmDialog({
            title: `Remove ${id}?`,
            consequence: kind.getRemovalWarning(storedRule.value),
            details: kind.renderRemovalPreview?.(id),
            submitLabel: "Remove",
            onConfirm: () => api.delete(getRulePath(id)).then(close),
            successMessage: `Removed ${id}`,
          })
        }
      >
        Remove
      </Button>
    );

    return (
      <Form
        submitLabel={`Save ${kind.displayName}`}
        readOnly={!canEdit}
        onSubmit={saveRule}
        onCancel={close}
        footerExtra={removeButton}
      >
        {id === undefined && (
          <TextField
            name="id"
            label="Name"
            placeholder={kind.exampleId}
            hint="Letters, digits, hyphens, underscores and dots."
            required
          />
        )}
        {kind.renderFields(storedRule?.value)}
      </Form>
    );
  }

  openDialog(
    id ?? `New ${kind.displayName}`,
    (close) =>
      id === undefined ? (
        renderForm(close)
      ) : (
        <FetchOnce fetchData={() => api.getVersioned<Rule>(getRulePath(id))}>
          {(storedRule) => renderForm(close, storedRule)}
        </FetchOnce>
      ),
    "drawer",
  );
}
