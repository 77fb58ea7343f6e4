import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { TrustedIssuer } from "#core/model/trusted-issuer.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { TextField } from "#studio/web/components/fields.tsx";
import type { FormValues } from "#studio/web/components/form.tsx";
import { readJsonField } from "#studio/web/components/json-field.ts";
import { formatKeyValueLines, readKeyValueLines } from "#studio/web/pages/servers/key-value-lines.ts";
import type { RuleKind } from "./rule-dialog.tsx";
import { RuleListPage } from "./rule-list.tsx";

const TRUSTED_ISSUER_KIND: RuleKind<TrustedIssuer> = {
  displayName: "trusted issuer",
  collection: "trusted-issuers",
  exampleId: "github-actions",
  renderFields: (trustedIssuer) => <TrustedIssuerFields trustedIssuer={trustedIssuer} />,
  createRequestBody: readTrustedIssuer,
  getRemovalWarning: () => "Its workloads lose their access tokens immediately, and cannot get new ones.",
};

export function TrustedIssuersPage(): VNode {
  return (
    <RuleListPage
      kind={TRUSTED_ISSUER_KIND}
      title="Workload identity"
      description="A workload exchanges a JWT from a trusted issuer for an access token that lasts an hour."
      emptyState={{
        icon: "key",
        title: "No trusted issuers",
        text: "Add GitHub Actions or a Kubernetes cluster, so that its jobs need no stored API key.",
      }}
      getNote={({ issuer }) => issuer}
      columns={[
        { title: "Audience", cell: ({ audience }) => audience },
        {
          title: "Acts as",
          cell: ({ rules }) => <TagList names={[...new Set(rules.map(({ principal }) => principal))]} />,
        },
      ]}
    />
  );
}

function TrustedIssuerFields({ trustedIssuer }: { trustedIssuer?: TrustedIssuer }): VNode {
  const { issuer, audience, rules = [], jwks } = trustedIssuer ?? {};
  const [ruleCount, setRuleCount] = useState(Math.max(1, rules.length));

  return (
    <>
      <TextField
        name="issuer"
        label="Issuer"
        placeholder="https://token.actions.githubusercontent.com"
        value={issuer}
        required
      />
      <TextField
        name="audience"
        label="Audience"
        hint="The aud claim that workloads must request."
        value={audience}
        required
      />
      <input type="hidden" name="ruleCount" value={ruleCount} />
      {Array.from({ length: ruleCount }, (_, index) => (
        <div class="fields" key={index}>
          <TextField
            name={`claims${index}`}
            paths={(formValues) => [
              `${getRulePath(formValues, index)}.claims`,
              ...(index === 0 ? ["rules"] : []),
            ]}
            label={`Rule ${index + 1}: claims`}
            placeholder="repository=acme/shop"
            hint="One NAME=value per line. * is a wildcard."
            value={formatKeyValueLines(rules[index]?.claims, "=")}
            rows={2}
            mono
          />
          <TextField
            name={`principal${index}`}
            paths={(formValues) => [`${getRulePath(formValues, index)}.principal`]}
            label={`Rule ${index + 1}: acts as`}
            hint="A principal. Clear both fields to remove the rule."
            value={rules[index]?.principal}
          />
        </div>
      ))}
      <div class="row">
        <Button small icon="plus" onClick={() => setRuleCount(ruleCount + 1)}>
          Add a rule
        </Button>
      </div>
      <TextField
        name="jwks"
        label="Public keys (JWKS)"
        hint="Only for an issuer that the gateway cannot reach."
        value={jwks && JSON.stringify(jwks)}
        rows={2}
        mono
      />
    </>
  );
}

/** Returns the form's indexes of the rules that are sent, which excludes the blank ones. */
function listRuleIndexes(formValues: FormValues): number[] {
  return [...Array(formValues.getNumber("ruleCount")).keys()].filter(
    (index) => formValues.getText(`claims${index}`) ?? formValues.getText(`principal${index}`),
  );
}

function getRulePath(formValues: FormValues, index: number): string {
  return `rules.${listRuleIndexes(formValues).indexOf(index)}`;
}

function readTrustedIssuer(formValues: FormValues): object {
  return {
    issuer: formValues.getText("issuer"),
    audience: formValues.getText("audience"),
    rules: listRuleIndexes(formValues).map((index) => ({
      claims: readKeyValueLines(formValues, `claims${index}`, "=") ?? {},
      principal: formValues.getText(`principal${index}`) ?? "",
    })),
    jwks: readJsonField(formValues, "jwks"),
  };
}
