import { runWithChangeTracking } from "#admin/change-tracking.ts";
import { type ApplyReport, applyConfiguration } from "#admin/configuration/apply.ts";
import { parseConfigurationFile } from "#admin/configuration/file.ts";
import { type Gateway, getRequestDeadline } from "#core/gateway.ts";
import { recordAdminAction } from "#core/pipeline/admin-actions.ts";
import { loadWorkspace } from "#core/workspaces/workspace.ts";
import { formatCount } from "#util/plural.ts";
import { DIFF_MARKERS, formatChanges } from "./diff.ts";
import { runWithFileNameInErrors } from "./errors.ts";
import { readText } from "./input.ts";
import { formatServerStatus } from "./server-status.ts";
import { formatSubjectWarnings } from "./subjects.ts";
import { type Environment, escapeUnprintable, type Terminal } from "./terminal.ts";

/** Validates `file`. Returns its text and only the environment variables that it references. */
export async function loadConfiguration(
  terminal: Pick<Terminal, "env" | "stdin">,
  file: string,
): Promise<{ text: string; values: Record<string, string> }> {
  const text = await readText(terminal, file);
  return runWithFileNameInErrors(file, async () => ({
    text,
    values: parseConfigurationFile(text, terminal.env).usedVariables,
  }));
}

/** Applies `file` as the operator, inside the gateway process. Returns the formatted report. */
export async function applyConfigurationFile(
  gateway: Gateway,
  workspaceId: string,
  file: string,
  env: Environment,
): Promise<string> {
  const request = { ...(await loadConfiguration({ env, stdin: process.stdin }, file)), prune: false };
  const workspace = await loadWorkspace(gateway.table, workspaceId);
  const action = { action: "configuration.apply" };
  const applyFile = (trackedGateway: Gateway): Promise<ApplyReport> =>
    applyConfiguration(
      {
        gateway: trackedGateway,
        workspace,
        hasHostAccess: true,
        deadline: getRequestDeadline(gateway, undefined),
      },
      request,
    );

  const report = await runWithFileNameInErrors(file, () =>
    recordAdminAction(gateway, workspace, "operator", action, () =>
      runWithChangeTracking(gateway, action, applyFile),
    ),
  );
  return escapeUnprintable([formatApplyOutcome(report), ...getApplyWarnings(report)].join("\n"));
}

export function formatDifferences({ differences, rules, consequences = [] }: ApplyReport): string {
  const addsServers = differences.some(({ section, action }) => section === "servers" && action === "add");
  const matchLines = rules.map(
    ({ section, name, matches }) => `  ${section}.${name} matches ${formatCount(matches, "tool")}`,
  );

  return differences
    .flatMap(({ section, name, action, fields }) => [
      `${DIFF_MARKERS[action]} ${name === undefined ? section : `${section}.${name}`}`,
      ...formatChanges(fields),
    ])
    .concat(
      rules.length > 0 ? ["", addsServers ? "Rules, without the new servers' tools:" : "Rules:"] : [],
      matchLines,
      consequences.length > 0 ? ["", "Consequences:", ...consequences.map((line) => `  ${line}`)] : [],
    )
    .join("\n");
}

export function formatApplyOutcome({
  applied,
  differences,
  servers,
  webhookSecret,
  ruleSecrets = {},
}: ApplyReport): string {
  if (differences.length === 0) return "Nothing to change.";
  if (!applied) return `${formatCount(differences.length, "change")} to apply. Nothing was changed.`;

  return [
    `Applied ${formatCount(differences.length, "change")}.`,
    ...servers.map(formatServerStatus),
    ...(webhookSecret ? [`The webhook's secret, shown only now: ${webhookSecret}`] : []),
    ...Object.entries(ruleSecrets).map(
      ([path, secret]) => `The secret of ${path}, shown only now: ${secret}`,
    ),
  ].join("\n");
}

export function getApplyWarnings({
  kept: unprunedItems,
  missingSecrets,
  unknownSubjects,
}: ApplyReport): string[] {
  return [
    ...formatSubjectWarnings(unknownSubjects),
    ...(unprunedItems.length > 0
      ? [`Not in the file, and kept (\`apply --prune\` removes them): ${unprunedItems.join(", ")}`]
      : []),
    ...(missingSecrets.length > 0
      ? [
          `These secrets are missing. Set them and apply again, or whatever uses them will fail: ${missingSecrets.join(", ")}`,
        ]
      : []),
  ];
}
