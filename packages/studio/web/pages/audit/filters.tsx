import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { LinkButton } from "#studio/web/components/button.tsx";
import { FieldError } from "#studio/web/components/field-errors.ts";
import { type FieldProps, SelectField, TextField } from "#studio/web/components/fields.tsx";
import { FormContext, useFormState } from "#studio/web/components/form-context.ts";
import { readFormValues } from "#studio/web/components/form-values.ts";
import { Notice } from "#studio/web/components/notice.tsx";
import { canAudit } from "#studio/web/data/current-user.ts";
import { resolveLocalTime } from "#studio/web/local-time.ts";
import { getQueryParams, setQueryParams } from "#studio/web/navigation.ts";
import { getErrorMessage } from "#util/errors.ts";
import { isNameFilter, type NameFilter, useNameSuggestions } from "./name-suggestions.tsx";
import { formatOutcome, RECORD_KINDS, TONE_BY_OUTCOME } from "./record.tsx";

/** Keyed by the admin API's query parameter names, which a Studio URL's query string also uses. */
const FILTERS = {
  q: { label: "Text", placeholder: "In objective or rationale" },
  principal: { label: "Who", placeholder: "Anyone" },
  tool: { label: "Tool", placeholder: "server__tool or server__*" },
  server: { label: "Server", placeholder: "Any" },
  session: { label: "Session", placeholder: "mcp_session_…" },
  kind: {
    label: "Kind",
    options: Object.entries(RECORD_KINDS).map(([kind, [label]]) => [kind, label] as const),
  },
  outcome: {
    label: "Outcome",
    options: Object.keys(TONE_BY_OUTCOME).map((outcome) => [outcome, formatOutcome(outcome)] as const),
  },
  from: { label: "From", placeholder: "yesterday, 7d or a date" },
  to: { label: "Before", placeholder: "Now" },
};

type FilterName = keyof typeof FILTERS;

export type Filters = Record<string, string | undefined>;

export function getActiveFilters(names: readonly FilterName[]): Filters {
  const query = getQueryParams();
  return Object.fromEntries(names.flatMap((name) => (query[name] ? [[name, query[name]]] : [])));
}

/** Returns the API's query for `filters`, whose dates and times are in the browser's time zone. */
export function toApiFilters(filters: Filters): Filters {
  function resolveTime(name: "from" | "to"): string | undefined {
    try {
      return filters[name] && resolveLocalTime(filters[name]);
    } catch (error) {
      throw new FieldError(name, getErrorMessage(error));
    }
  }
  return { ...filters, from: resolveTime("from"), to: resolveTime("to") };
}

/** A filter form whose state is stored in the URL. It starts collapsed on narrow screens. */
export function FilterForm({ names, error }: { names: readonly FilterName[]; error: unknown }): VNode {
  const [isExpanded, setIsExpanded] = useState(false);
  const activeFilters = getActiveFilters(names);
  const hasActiveFilters = Object.keys(activeFilters).length > 0;

  // Sync the uncontrolled fields when the back button, Clear or a link changes the URL.
  const formRef = useRef<HTMLFormElement>(null);
  useEffect(() => {
    for (const control of formRef.current?.querySelectorAll<HTMLInputElement>("input, select") ?? []) {
      control.value = activeFilters[control.name] ?? "";
    }
  }, [location.search]);
  const formState = useFormState(formRef, error);

  // Unless set, hide `session` (set by links) and, for members, `principal` (always themselves).
  const visibleNames = names.filter(
    (name) => activeFilters[name] || (name !== "session" && (canAudit || name !== "principal")),
  );

  function renderField(name: FilterName): VNode {
    const filter = FILTERS[name];
    const commonProps = { name, label: filter.label, value: activeFilters[name] };
    if ("options" in filter)
      return <SelectField key={name} {...commonProps} options={[["", "Any"], ...filter.options]} />;
    return isNameFilter(name) ? (
      <NameField key={name} {...commonProps} name={name} placeholder={filter.placeholder} />
    ) : (
      <TextField key={name} {...commonProps} placeholder={filter.placeholder} />
    );
  }

  return (
    <form
      class={`filters ${isExpanded || hasActiveFilters ? "expanded" : ""}`}
      ref={formRef}
      aria-label="Filters"
      onSubmit={(event) => {
        event.preventDefault();
        const formValues = readFormValues(event.currentTarget);
        setQueryParams(Object.fromEntries(names.map((name) => [name, formValues.getText(name)])));
      }}
    >
      <button type="button" class="button expand-filters" onClick={() => setIsExpanded(true)}>
        Show filters
      </button>
      <FormContext value={formState}>{visibleNames.map(renderField)}</FormContext>
      <div class="row">
        <button type="submit" class="button primary">
          Filter
        </button>
        {hasActiveFilters && (
          <LinkButton kind="ghost" href={location.pathname}>
            Clear
          </LinkButton>
        )}
      </div>
      {formState.messages.unassigned.length > 0 && (
        <Notice tone="error">{formState.messages.unassigned.join("\n")}</Notice>
      )}
    </form>
  );
}

/** Fetches its suggestions when it first gets the focus. */
function NameField(props: FieldProps & { name: NameFilter; value?: string }): VNode {
  const [wasFocused, setWasFocused] = useState(false);
  const { value: suggestions = [] } = useNameSuggestions(props.name, wasFocused);
  return (
    <div onFocusIn={() => setWasFocused(true)}>
      <TextField {...props} suggestions={suggestions} />
    </div>
  );
}
