import type { ApprovalView } from "#admin/routes/approvals.ts";
import type { AuditSinkListView } from "#admin/routes/audit-sinks.ts";
import type { ConnectionView } from "#admin/routes/connections.ts";
import type { HealthView } from "#admin/routes/health.ts";
import type { RuleView } from "#admin/routes/rules.ts";
import type { WorkspaceView } from "#admin/routes/workspaces.ts";
import type { ServerView } from "#admin/server-view.ts";
import type { Policy } from "#core/model/schemas.ts";
import type { Tone } from "#studio/web/components/badge.tsx";
import { replaceFieldNames } from "#studio/web/components/field-errors.ts";
import type { IconName } from "#studio/web/components/icon.tsx";
import { api } from "#studio/web/data/api.ts";
import { canAudit, canCallTools, currentUser, isOperator } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { formatNumber, formatPercent } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { matchesNothing } from "#studio/web/pages/rules/rule-list.tsx";
import { countPendingChanges } from "#studio/web/pages/servers/status.tsx";
import { formatCount } from "#util/plural.ts";

export interface Alert {
  tone: Tone;
  icon: IconName;
  title: string;
  note: string;
  href?: string;
}

/** A server is reported as failing once both its failure rate and its error count reach these thresholds. */
const FAILURE_THRESHOLDS = { failureRate: 0.2, errorCount: 5 };

const SEVERITY_ORDER: Tone[] = ["error", "warning", "info"];

const MESSAGE_BY_STATUS = {
  unreachable: "is unreachable",
  unauthorized: "rejects its credential",
  awaiting_connection: "needs someone to connect an account",
};

/** Returns the alerts that the current user can act on, most severe first. */
export async function fetchAlerts(): Promise<Alert[]> {
  // The sort is stable, so pending approvals precede other warnings: each one blocks an agent.
  const sources = [
    fetchSuspensionAlerts,
    fetchApprovalAlerts,
    ...(canAudit ? [fetchServerAlerts, fetchFailureRateAlerts, fetchSinkAlerts, fetchPolicyAlerts] : []),
    ...(canCallTools ? [fetchAccountAlerts] : []),
  ];
  const alerts = (await Promise.all(sources.map((fetchFromSource) => fetchFromSource()))).flat();
  return alerts.sort((left, right) => SEVERITY_ORDER.indexOf(left.tone) - SEVERITY_ORDER.indexOf(right.tone));
}

async function fetchSuspensionAlerts(): Promise<Alert[]> {
  const status = isOperator ? (await api.get<WorkspaceView>("")).status : currentUser.workspaceStatus;
  if (status !== "suspended") return [];

  const note =
    "Calls and syncs are stopped until the operator resumes it. Admins and auditors can still sign in and export records.";
  return [{ tone: "error", icon: "alert", title: "This workspace is suspended", note }];
}

async function fetchApprovalAlerts(): Promise<Alert[]> {
  const pendingApprovals = await api.listAll<ApprovalView>("/approvals");

  function createAlerts(tone: Tone, approvals: ApprovalView[], predicate: string): Alert[] {
    if (approvals.length === 0) return [];

    const title = `${formatCount(approvals.length, "call needs", "calls need")} ${predicate}`;
    const note = [...new Set(approvals.map(({ tool, principal }) => `${tool} by ${principal}`))].join(", ");
    return [{ tone, icon: "inbox", title, note, href: createHref("/approvals") }];
  }

  return [
    ...createAlerts(
      "warning",
      pendingApprovals.filter(({ mayDecide }) => mayDecide),
      "your approval",
    ),
    ...createAlerts(
      "info",
      pendingApprovals.filter(({ mayReject }) => !mayReject),
      "someone else's approval",
    ),
  ];
}

async function fetchServerAlerts(): Promise<Alert[]> {
  return (await api.listAll<ServerView>("/servers")).flatMap((server): Alert[] => {
    const { name, status, problems, pendingChanges } = server;
    const serverHref = createHref(encodePath`/servers/${name}`);

    if (status !== "ready" && status !== "installing") {
      const tone = status === "awaiting_connection" ? "warning" : "error";
      const note = replaceFieldNames(problems[0] ?? "Its tools cannot be listed until this is resolved.");
      return [
        { tone, icon: "server", title: `${name} ${MESSAGE_BY_STATUS[status]}`, note, href: serverHref },
      ];
    }
    if (pendingChanges === undefined) return [];

    const title = `${name} has ${formatCount(countPendingChanges(server), "change")} to review`;
    const note = [...pendingChanges.changed, ...pendingChanges.added].join(", ");
    return [{ tone: "info", icon: "code", title, note, href: serverHref }];
  });
}

async function fetchFailureRateAlerts(): Promise<Alert[]> {
  return (await api.listAll<HealthView>("/health"))
    .filter(
      ({ status, errors, failureRate }) =>
        status === "ready" &&
        errors >= FAILURE_THRESHOLDS.errorCount &&
        failureRate >= FAILURE_THRESHOLDS.failureRate,
    )
    .map(({ name, calls, errors }) => ({
      tone: "error",
      icon: "alert",
      title: `${formatPercent(errors, calls)} of the calls to ${name} fail`,
      note: `${formatNumber(errors)} of ${formatNumber(calls)} in the last 24 hours.`,
      href: createHref("/audit", { server: name, from: "24h" }),
    }));
}

async function fetchSinkAlerts(): Promise<Alert[]> {
  const { items, archive } = await api.get<AuditSinkListView>("/audit-sinks");
  return [...items, ...(archive ? [archive] : [])].flatMap(({ id, lastError }): Alert[] => {
    if (lastError === undefined) return [];

    const href = createHref("/settings", { tab: "audit" });
    return [{ tone: "error", icon: "list", title: `The audit sink ${id} is failing`, note: lastError, href }];
  });
}

async function fetchPolicyAlerts(): Promise<Alert[]> {
  return (await api.listAll<RuleView<Policy>>("/policies"))
    .filter((policy) => matchesNothing(policy) && !policy.tools.includes("*"))
    .map(({ id, tools, when }) => ({
      tone: "warning",
      icon: "shield",
      title: `The policy ${id} matches no tool`,
      note: `Check the spelling of ${tools.join(", ")}${when === undefined ? "" : ", and the condition"}.`,
      href: createHref("/policies"),
    }));
}

/** Only members are prompted about unconnected servers. Admins get those from `fetchServerAlerts`. */
async function fetchAccountAlerts(): Promise<Alert[]> {
  const connections = await api.listAll<ConnectionView>("/connections", {
    include: canAudit ? undefined : "unconnected",
  });
  const getServersWithStatus = (requestedStatus: string): string[] =>
    connections.filter(({ status }) => status === requestedStatus).map(({ server }) => server);
  const [expiredServers, unconnectedServers] = [
    getServersWithStatus("lapsed"),
    getServersWithStatus("not_connected"),
  ];

  const alerts: Alert[] = expiredServers.map((server) => ({
    tone: "warning",
    icon: "plug",
    title: `Your ${server} connection has expired`,
    note: "Reconnect to restore access to its tools.",
    href: createHref("/connect"),
  }));
  if (unconnectedServers.length === 0) return alerts;

  const title = `${formatCount(unconnectedServers.length, "account")} to connect`;
  const note = `Connect to give your agents the tools of ${unconnectedServers.join(", ")}.`;
  return [...alerts, { tone: "info", icon: "plug", title, note, href: createHref("/connect") }];
}
