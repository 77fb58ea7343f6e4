import type { StoredGuardrail } from "#core/model/guardrail.ts";
import { type RuleContext, validateToolPatterns } from "#core/policy/pattern-validation.ts";
import { findMissingSecrets } from "#core/servers/placeholders.ts";
import { prepareWebhook } from "#core/workspaces/webhook.ts";
import { RequestError } from "#util/errors.ts";
import { MASK } from "#util/masking.ts";
import { maskUrl } from "#util/url-masking.ts";
import { compileGuardrail } from "./guardrails.ts";
import { SERVICE_PURPOSE } from "./service.ts";

export async function validateGuardrail(context: RuleContext, guardrail: StoredGuardrail): Promise<void> {
  const { detectors } = await compileGuardrail(guardrail);

  if (guardrail.url === undefined) {
    if (detectors.length === 0)
      throw new RequestError("invalid", "detectors: a guardrail needs detectors, patterns or a url.");
    const serviceField = (["secret", "timeoutSeconds"] as const).find(
      (field) => guardrail[field] !== undefined,
    );
    if (serviceField !== undefined)
      throw new RequestError("invalid", `${serviceField}: only a guardrail with a url has this field.`);
  } else {
    if (detectors.length > 0)
      throw new RequestError("invalid", "url: a guardrail has either a url, or detectors and patterns.");
    const missingVariables = findMissingSecrets([guardrail.url]);
    if (missingVariables.length > 0)
      throw new RequestError("invalid", `url: set ${missingVariables.join(", ")}.`);
  }
  await validateToolPatterns(context, guardrail.tools);
}

/** Moves the service's URL and secret into the encrypted `service`, and leaves their masks. */
export async function encryptGuardrail(
  context: RuleContext & { hasHostAccess: boolean },
  guardrail: StoredGuardrail,
): Promise<{ rule: StoredGuardrail; newSecret?: string }> {
  const { id, url } = guardrail;
  if (url === undefined) return { rule: guardrail };

  // An unset variable in a configuration file counts as an omitted secret.
  const secret = findMissingSecrets([guardrail.secret]).length > 0 ? undefined : guardrail.secret;
  const stored = context.workspace.rules.guardrails?.find((other) => other.id === id);
  const { encrypted, newSecret } = await prepareWebhook(
    context,
    { url, secret },
    { purpose: SERVICE_PURPOSE, urlField: "url", stored: stored?.service },
  );
  return {
    rule: { ...guardrail, url: url === stored?.url ? url : maskUrl(url), secret: MASK, service: encrypted },
    newSecret,
  };
}
