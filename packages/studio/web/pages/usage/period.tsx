import type { VNode } from "preact";
import { FieldError } from "#studio/web/components/field-errors.ts";
import { Field } from "#studio/web/components/fields.tsx";
import { Form, type FormValues } from "#studio/web/components/form.tsx";
import { Tabs } from "#studio/web/components/tabs.tsx";
import { appendQuery } from "#studio/web/data/http.ts";
import { invalidateQueries } from "#studio/web/data/queries.ts";
import { getQueryParams, setQueryParams } from "#studio/web/navigation.ts";
import { DAY } from "#util/size-limits.ts";

const PRESET_LENGTHS_DAYS = [7, 30, 90];
const DEFAULT_LENGTH_DAYS = 30;
const DATE_FORMAT = new Intl.DateTimeFormat("en-US", { dateStyle: "medium", timeZone: "UTC" });

/** A range of full UTC days, by which usage is aggregated. As in the API, the ISO date `to` is exclusive. */
export type UsagePeriod = { from: string; to: string };

export function addDays(date: string, dayCount: number): string {
  return new Date(Date.parse(date) + dayCount * DAY).toISOString().slice(0, 10);
}

/** Returns the last `dayCount` days, including today. */
export function createPeriod(dayCount: number): UsagePeriod {
  const to = addDays(new Date().toISOString(), 1);
  return { from: addDays(to, -dayCount), to };
}

/** Reads `from` and `to` from the URL, or else `days`. */
export function getSelectedPeriod(): UsagePeriod {
  const { days, from, to = createPeriod(1).to } = getQueryParams();
  if (isIsoDate(from) && isIsoDate(to) && from < to) return { from, to };
  return createPeriod(/^[1-9]\d{0,3}$/.test(days ?? "") ? Number(days) : DEFAULT_LENGTH_DAYS);
}

export function formatPeriod({ from, to }: UsagePeriod): string {
  return DATE_FORMAT.formatRange(new Date(from), new Date(addDays(to, -1)));
}

export function PeriodSelector(): VNode {
  const { from, to } = getSelectedPeriod();
  const currentPreset = PRESET_LENGTHS_DAYS.find(
    (dayCount) => to === createPeriod(dayCount).to && from === createPeriod(dayCount).from,
  );

  return (
    <div class="period">
      <Tabs
        variant="segments"
        label="Period"
        current={String(currentPreset)}
        tabs={PRESET_LENGTHS_DAYS.map((dayCount) => [String(dayCount), `${dayCount} days`])}
        getHref={(days) =>
          appendQuery(location.pathname, { ...getQueryParams(), days, from: undefined, to: undefined })
        }
      />
      <Form submitLabel="Show" onSubmit={selectPeriod}>
        <DateField key={`from ${from}`} name="from" label="From" value={from} />
        <DateField key={`to ${to}`} name="lastDay" label="To" value={addDays(to, -1)} />
      </Form>
    </div>
  );
}

function DateField({ name, label, value }: { name: string; label: string; value: string }): VNode {
  return (
    <Field name={name} label={label}>
      {(control) => (
        <input {...control} type="date" min="1970-01-01" max="9998-12-31" defaultValue={value} required />
      )}
    </Field>
  );
}

function selectPeriod(formValues: FormValues): void {
  const [from, lastDay] = [formValues.getRaw("from"), formValues.getRaw("lastDay")];
  if (lastDay < from) throw new FieldError("lastDay", "must not be earlier than From");
  setQueryParams({ days: undefined, from, to: addDays(lastDay, 1) });
  invalidateQueries();
}

/** `Date.parse` alone would accept other formats, and 30 February. */
function isIsoDate(text: string | undefined): text is string {
  return text !== undefined && !Number.isNaN(Date.parse(text)) && addDays(text, 0) === text;
}
