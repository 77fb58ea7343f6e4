import type { VNode } from "preact";
import type { Quota } from "#core/model/schemas.ts";
import { SelectField, TextField } from "#studio/web/components/fields.tsx";
import type { FormValues } from "#studio/web/components/form.tsx";
import { SECONDS_PER_UNIT, toLargestUnit } from "#studio/web/format.ts";

const UNIT_OPTIONS = Object.entries(SECONDS_PER_UNIT).map(
  ([unit, seconds]) => [String(seconds), `${unit}s`] as const,
);

const SCOPE_OPTIONS = [
  ["principal", "Each person or agent"],
  ["workspace", "Everyone together"],
] as const;

/** The fields shared by a rate limit and a workspace quota. */
export function RateFields({ rate, required }: { rate: Partial<Quota>; required?: boolean }): VNode {
  const [amount, unit] = toLargestUnit(rate.windowSeconds ?? SECONDS_PER_UNIT.minute);
  return (
    <>
      <div class="fields">
        <TextField name="calls" label="Requests" type="number" value={rate.calls} required={required} />
        <TextField
          name="amount"
          paths={["windowSeconds"]}
          invalidMessage="must be between 1 second and 366 days"
          label="Time window"
          type="number"
          value={amount}
          required
        />
        <SelectField
          name="unit"
          label="Unit"
          options={UNIT_OPTIONS}
          value={UNIT_OPTIONS.find(([, name]) => name === `${unit}s`)?.[0]}
        />
      </div>
      <SelectField name="per" label="Scope" options={SCOPE_OPTIONS} value={rate.per} />
    </>
  );
}

export function readRate(formValues: FormValues): object {
  const windowSeconds = Math.round(
    (formValues.getNumber("amount") ?? 0) * (formValues.getNumber("unit") ?? 0),
  );
  return { calls: formValues.getNumber("calls"), windowSeconds, per: formValues.getText("per") };
}
