import type { VNode } from "preact";
import { useContext, useEffect, useRef, useState } from "preact/hooks";
import type { GuardrailTestResult } from "#admin/routes/guardrails.ts";
import { formatFindings } from "#audit/records/findings.ts";
import type { Guardrail } from "#core/model/guardrail.ts";
import { DETECTOR_NAMES, type DetectorName, SCAN_TARGETS } from "#core/model/guardrail-options.ts";
import { Button } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { CheckboxField, FieldGroup, SelectField, TextField } from "#studio/web/components/fields.tsx";
import type { FormValues } from "#studio/web/components/form.tsx";
import { FormContext } from "#studio/web/components/form-context.ts";
import { Notice } from "#studio/web/components/notice.tsx";
import { api } from "#studio/web/data/api.ts";
import { formatKeyValueLines, readKeyValueLines } from "#studio/web/pages/servers/key-value-lines.ts";
import type { RuleKind } from "./rule-dialog.tsx";
import { readScope, ScopeFields } from "./scope-fields.tsx";

type SavedGuardrail = Guardrail & { id?: string };

const ACTION_OPTIONS = [
  ["redact", "Redact each match"],
  ["block", "Block the call or its result"],
  ["flag", "Only flag it in the audit log"],
] as const;

const SCAN_OPTIONS = [
  [SCAN_TARGETS.join(), "Arguments and results"],
  ["arguments", "Arguments"],
  ["results", "Results"],
] as const;

const SOURCE_OPTIONS = [
  ["detectors", "Detectors and patterns"],
  ["service", "Your own service"],
] as const;

const DETECTOR_LABELS: Record<DetectorName, string> = {
  secrets: "API keys, tokens and passwords",
  "credit-card": "Payment card numbers",
  iban: "IBANs",
  "us-ssn": "US social security numbers",
  email: "Email addresses",
  phone: "Phone numbers",
};

export const GUARDRAIL_KIND: RuleKind<Guardrail> = {
  displayName: "guardrail",
  collection: "guardrails",
  exampleId: "payment-data",
  renderFields: (guardrail) => <GuardrailFields guardrail={guardrail} />,
  createRequestBody: (formValues) => ({
    ...readDetection(formValues),
    ...readScope(formValues),
  }),
  getRemovalWarning: () => "The data that it matches passes unchecked immediately.",
};

function readDetection(formValues: FormValues): object {
  const detectors = DETECTOR_NAMES.filter((name) => formValues.isChecked(name));
  return {
    action: formValues.getText("action"),
    scan: formValues.getRaw("scan").split(","),
    detectors: detectors.length > 0 ? detectors : undefined,
    patterns: readKeyValueLines(formValues, "patterns", "="),
    url: formValues.getText("url"),
    timeoutSeconds: formValues.getNumber("timeoutSeconds"),
  };
}

function GuardrailFields({ guardrail }: { guardrail?: SavedGuardrail }): VNode {
  const [source, setSource] = useState(guardrail?.url ? "service" : "detectors");
  const scan = SCAN_TARGETS.filter((target) => guardrail?.scan.includes(target) ?? true).join();

  return (
    <>
      <SelectField name="action" label="Action" options={ACTION_OPTIONS} value={guardrail?.action} />
      <SelectField name="scan" label="Scan" options={SCAN_OPTIONS} value={scan} />
      <SelectField
        name="source"
        label="Check with"
        options={SOURCE_OPTIONS}
        value={source}
        onChange={setSource}
      />
      {source === "service" ? (
        <ServiceFields guardrail={guardrail} />
      ) : (
        <DetectorFields guardrail={guardrail} />
      )}
      <SampleTest id={guardrail?.id} />
      <ScopeFields scope={guardrail ?? { who: ["*"], tools: ["*"] }} />
    </>
  );
}

function DetectorFields({ guardrail }: { guardrail?: Guardrail }): VNode {
  return (
    <>
      <FieldGroup name="detectors" label="Detectors" invalidMessage="select at least one, or enter a pattern">
        {DETECTOR_NAMES.map((name) => (
          <CheckboxField
            key={name}
            name={name}
            label={DETECTOR_LABELS[name]}
            checked={guardrail?.detectors?.includes(name)}
          />
        ))}
      </FieldGroup>
      <TextField
        name="patterns"
        label="Patterns"
        placeholder="staff-id=EMP-[0-9]{6}"
        hint="One per line: a name, =, and a regular expression in RE2 syntax."
        value={formatKeyValueLines(guardrail?.patterns, "=")}
        rows={2}
        mono
      />
    </>
  );
}

function ServiceFields({ guardrail }: { guardrail?: Guardrail }): VNode {
  return (
    <>
      <TextField
        name="url"
        label="Service URL"
        hint="Receives the arguments or the result in a signed request. If it fails, the call is refused."
        value={guardrail?.url}
        mono
        required
      />
      <TextField
        name="timeoutSeconds"
        label="Timeout in seconds"
        placeholder="3"
        type="number"
        value={guardrail?.timeoutSeconds}
      />
    </>
  );
}

/** Tries the values that are in the form now, before they are saved. */
function SampleTest({ id }: { id?: string }): VNode {
  const form = useContext(FormContext);
  const [result, setResult] = useState<GuardrailTestResult>();
  const containerRef = useRef<HTMLDivElement>(null);

  // The result depends on the other fields of the form as well.
  useEffect(() => {
    const formElement = containerRef.current?.closest("form");
    const clearResult = (): void => setResult(undefined);
    formElement?.addEventListener("input", clearResult);
    return () => formElement?.removeEventListener("input", clearResult);
  }, []);

  async function testSample(formValues: FormValues): Promise<void> {
    setResult(undefined);
    setResult(
      await api.post("/guardrails/test", {
        ...readDetection(formValues),
        id,
        text: formValues.getRaw("sample"),
      }),
    );
  }

  return (
    <div class="form" ref={containerRef}>
      <TextField name="sample" paths={["text"]} label="Sample text" hint="It is not stored." rows={2} mono />
      <div>
        <Button icon="play" small onClick={() => form?.runAction?.(testSample)}>
          Try it
        </Button>
      </div>
      {result && (
        <Notice tone={result.outcome === "passed" ? "info" : "warning"}>
          {result.reason ??
            (result.outcome === "passed"
              ? "Nothing was found."
              : `Found ${formatFindings(result.findings)}: ${result.outcome}.`)}
        </Notice>
      )}
      {result?.outcome === "redacted" && <CodeBlock text={result.text ?? ""} label="Redacted text" />}
    </div>
  );
}
