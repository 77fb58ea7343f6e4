import { Fragment, type VNode } from "preact";
import type { ApplyReport } from "#admin/configuration/apply.ts";
import type { ConfigurationDifference } from "#admin/configuration/differences.ts";
import { Badge, TagList, type Tone } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { OneTimeSecret } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { FieldDiff } from "#studio/web/components/diff.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { encodePath } from "#studio/web/data/http.ts";
import { createHref } from "#studio/web/navigation.ts";
import { ServerStatusBadge } from "#studio/web/pages/servers/status.tsx";
import { formatCount } from "#util/plural.ts";

const ACTIONS: Record<ConfigurationDifference["action"], [tone: Tone, label: string]> = {
  add: ["success", "Will be added"],
  change: ["warning", "Will be changed"],
  remove: ["error", "Will be removed"],
};

interface ConfigurationPlanProps {
  report: ApplyReport;
  isRenewed?: boolean;
  onApply(): Promise<void>;
}

export function ConfigurationPlan({ report, isRenewed, onApply }: ConfigurationPlanProps): VNode {
  const { differences, rules, consequences = [] } = report;
  const removedPaths = differences.filter(({ action }) => action === "remove").map(formatEntryPath);
  const summary = `${formatCount(differences.length, "change")} to apply, with ${formatCount(removedPaths.length, "removal")}.`;

  function confirmRemovals(): void {
    openConfirmDialog({
      title: `Remove ${formatCount(removedPaths.length, "item")}?`,
      consequence: `This plan removes ${removedPaths.join(", ")}. Their stored secrets are deleted.`,
      submitLabel: "Apply",
      onConfirm: onApply,
    });
  }

  return (
    <Card title="Plan" padded>
      {isRenewed && (
        <Notice tone="error">
          The workspace changed after the plan was made, so nothing was applied. This is the new plan.
        </Notice>
      )}
      <Notice tone="info">{differences.length === 0 ? "Nothing to change." : summary}</Notice>
      {differences.map((difference) => {
        const [tone, label] = ACTIONS[difference.action];
        const ruleMatches = rules.find((rule) => formatEntryPath(rule) === formatEntryPath(difference));
        return (
          <Fragment key={formatEntryPath(difference)}>
            <h3 class="row">
              <code>{formatEntryPath(difference)}</code>
              <Badge tone={tone}>{label}</Badge>
              {ruleMatches && (
                <span class="note">matches {formatCount(ruleMatches.matches, "existing tool")}</span>
              )}
            </h3>
            <FieldDiff changes={difference.fields} />
          </Fragment>
        );
      })}
      {consequences.length > 0 && <Notice tone="warning">{consequences.join("\n")}</Notice>}
      <ReportWarnings report={report} />
      {differences.length > 0 && (
        <div class="row">
          <Button
            kind={removedPaths.length > 0 ? "danger" : "primary"}
            onClick={removedPaths.length > 0 ? confirmRemovals : onApply}
          >
            Apply
          </Button>
        </div>
      )}
    </Card>
  );
}

export function AppliedConfiguration({ report }: { report: ApplyReport }): VNode {
  const { differences, servers, webhookSecret, ruleSecrets } = report;
  const secrets = Object.entries({
    ...ruleSecrets,
    ...(webhookSecret && { "settings.webhook": webhookSecret }),
  });

  return (
    <Card title="Result" padded>
      <Notice tone="success">Applied {formatCount(differences.length, "change")}.</Notice>
      {servers.map(({ name, status, toolCount, problems }) => (
        <div key={name}>
          <div class="row title">
            <a href={createHref(encodePath`/servers/${name}`)}>{name}</a>
            <ServerStatusBadge status={status} />
            <span class="note">{formatCount(toolCount, "tool")}</span>
          </div>
          {problems.length > 0 && <p class="hint">{problems.join(" ")}</p>}
        </div>
      ))}
      {secrets.map(([path, secret]) => (
        <Fragment key={path}>
          <h3>The signing secret of {path}</h3>
          <OneTimeSecret secret={secret} label={`The signing secret of ${path}`} />
        </Fragment>
      ))}
      <ReportWarnings report={report} />
    </Card>
  );
}

function ReportWarnings({
  report: { missingSecrets, unknownSubjects, kept },
}: {
  report: ApplyReport;
}): VNode {
  return (
    <>
      {missingSecrets.length > 0 && (
        <Notice tone="warning">
          These secrets are missing. Fill them in above and plan again, or whatever uses them will fail:{" "}
          <TagList names={missingSecrets} showAll />
        </Notice>
      )}
      {unknownSubjects.length > 0 && (
        <Notice tone="warning">
          The file's rules name people or groups that do not exist:{" "}
          <TagList names={unknownSubjects} showAll />
        </Notice>
      )}
      {kept.length > 0 && (
        <p class="muted">
          Not in the file, and kept: <TagList names={kept} />
        </p>
      )}
    </>
  );
}

/** Returns the entry's path in the file, such as `servers.crm`. */
function formatEntryPath({ section, name }: { section: string; name?: string }): string {
  return name === undefined ? section : `${section}.${name}`;
}
