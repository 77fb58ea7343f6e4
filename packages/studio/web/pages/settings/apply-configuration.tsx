import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { ApplyReport } from "#admin/configuration/apply.ts";
import type { ConfigurationVariable } from "#admin/configuration/file.ts";
import { CheckboxField, TextField } from "#studio/web/components/fields.tsx";
import { FileField } from "#studio/web/components/file-field.tsx";
import { Disclosure, Form, type FormValues } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { type ApiPage, api } from "#studio/web/data/api.ts";
import { ApiError } from "#studio/web/data/http.ts";
import { AppliedConfiguration, ConfigurationPlan } from "./configuration-report.tsx";

/** An export has a variable for each secret, and most of them can stay blank. */
const MAX_EXPANDED_VARIABLES = 5;

interface ApplyRequest {
  text: string;
  values: Record<string, string | undefined>;
  prune: boolean;
}

interface Plan {
  /** Applying sends this request again, whatever the form holds by then. */
  request: ApplyRequest;
  report: ApplyReport;
  /** Set if this plan replaces one that the workspace had outdated. */
  isRenewed?: boolean;
}

/** Plans a configuration file, and applies exactly the plan that is shown. */
export function ApplyConfiguration(): VNode {
  const [variables, setVariables] = useState<ConfigurationVariable[]>([]);
  const [needsValues, setNeedsValues] = useState(false);
  const [plan, setPlan] = useState<Plan | undefined>(undefined);
  const editCount = useRef(0);
  const reportRef = useRef<HTMLDivElement>(null);

  // The report is below the form, and Apply is replaced by it, so focus moves there.
  useEffect(() => reportRef.current?.focus(), [plan]);

  function discardPlan(): void {
    editCount.current += 1;
    setPlan(undefined);
  }

  async function planFile(formValues: FormValues): Promise<void> {
    discardPlan();
    setNeedsValues(false);
    const editCountAtStart = editCount.current;
    const text = formValues.getRaw("text");
    const { items } = await api.query<ApiPage<ConfigurationVariable>>("/configuration/variables", { text });
    setVariables(items);

    const values = Object.fromEntries(items.map(({ name }) => [name, formValues.getText(`value:${name}`)]));
    if (items.some(({ name, required }) => required && values[name] === undefined))
      return setNeedsValues(true);

    const newPlan = await createPlan({ text, values, prune: formValues.isChecked("prune") });
    if (editCount.current === editCountAtStart) setPlan(newPlan);
  }

  async function applyPlan({ request, report: { digest } }: Plan): Promise<void> {
    try {
      setPlan({ request, report: await api.post<ApplyReport>("/configuration", { ...request, digest }) });
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 409)) throw error;
      setPlan({ ...(await createPlan(request)), isRenewed: true });
    }
  }

  const missingSecrets = plan?.report.missingSecrets ?? [];
  const optionalVariables = variables.filter(({ required }) => !required);
  const renderField = ({ name, required }: ConfigurationVariable): VNode => (
    <TextField
      key={name}
      name={`value:${name}`}
      label={name}
      type="password"
      hint={
        required
          ? "The file needs this variable."
          : "If it is blank, the stored secret or the file's fallback is used."
      }
      onInput={discardPlan}
    />
  );

  return (
    <>
      <Card title="Apply a configuration file" description="Nothing changes until you apply the plan." padded>
        <Form submitLabel="Plan" onSubmit={planFile}>
          <FileField name="text" label="Configuration file, in YAML or JSON" onInput={discardPlan} required />
          <CheckboxField
            name="prune"
            label="Remove what is not in the file"
            hint="Servers, rules, audit sinks, the webhook and SSO. In the CLI: --prune."
            onChange={discardPlan}
          />
          {variables.filter(({ required }) => required).map(renderField)}
          {optionalVariables.length > 0 && (
            <Disclosure
              title="Secrets and optional variables"
              open={
                optionalVariables.length <= MAX_EXPANDED_VARIABLES || missingSecrets.length > 0 || undefined
              }
            >
              {optionalVariables.map(renderField)}
            </Disclosure>
          )}
          {needsValues && (
            <Notice tone="info">Fill in the variables that the file needs, then plan again.</Notice>
          )}
        </Form>
      </Card>
      {plan && (
        <div ref={reportRef} tabIndex={-1}>
          {plan.report.applied ? (
            <AppliedConfiguration report={plan.report} />
          ) : (
            <ConfigurationPlan
              report={plan.report}
              isRenewed={plan.isRenewed}
              onApply={() => applyPlan(plan)}
            />
          )}
        </div>
      )}
    </>
  );
}

async function createPlan(request: ApplyRequest): Promise<Plan> {
  return { request, report: await api.query<ApplyReport>("/configuration/plan", request) };
}
