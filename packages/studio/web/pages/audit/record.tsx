import type { ComponentChildren, VNode } from "preact";
import { useContext } from "preact/hooks";
import type { RecordKind } from "#audit/records/audit-record.ts";
import { formatFindings } from "#audit/records/findings.ts";
import type { RecordView } from "#audit/records/views.ts";
import { Badge, TagList, type Tone } from "#studio/web/components/badge.tsx";
import { Button, LinkButton } from "#studio/web/components/button.tsx";
import { DescriptionList } from "#studio/web/components/description-list.tsx";
import { openDialog } from "#studio/web/components/dialog.tsx";
import { FieldDiff } from "#studio/web/components/diff.tsx";
import type { IconName } from "#studio/web/components/icon.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { ItemTitle, RowButton, Table } from "#studio/web/components/table.tsx";
import { LOCAL_TIME_ZONE, Timestamp, TimeZoneContext } from "#studio/web/components/time.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatDuration, humanizeCode } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { openRedactionDialog } from "./redaction.tsx";

export const RECORD_KINDS: Record<RecordKind, [label: string, icon: IconName]> = {
  call: ["Call", "play"],
  search: ["Search", "search"],
  describe: ["Describe", "info"],
  prompt: ["Prompt", "file"],
  resource: ["Resource", "file"],
  code: ["Script", "code"],
  admin: ["Admin", "settings"],
};

/** An altered record can have any `kind`. */
export function describeKind(kind: string): [label: string, icon: IconName] {
  return Object.entries(RECORD_KINDS).find(([name]) => name === kind)?.[1] ?? ["Unknown", "alert"];
}

/** Failures are red, and requests that the gateway rejected are amber. */
export const TONE_BY_OUTCOME: Record<RecordView["outcome"], Tone> = {
  ok: "success",
  tool_error: "error",
  denied: "warning",
  approval_required: "warning",
  connect_required: "warning",
  rate_limited: "warning",
  unknown_tool: "warning",
  invalid_arguments: "warning",
  objective_required: "warning",
  session_required: "warning",
  session_unknown: "warning",
  result_unknown: "warning",
  result_truncated: "success",
  still_running: "info",
  upstream_unavailable: "error",
  upstream_timeout: "error",
  result_blocked: "warning",
  result_too_large: "error",
  code_failed: "error",
  unavailable: "error",
  cancelled: "neutral",
  running: "info",
  unknown: "error",
};

export function formatOutcome(outcome: string): string {
  return outcome === "ok" ? "OK" : humanizeCode(outcome);
}

export function OutcomeBadge({ outcome }: Pick<RecordView, "outcome">): VNode {
  return <Badge tone={TONE_BY_OUTCOME[outcome]}>{formatOutcome(outcome)}</Badge>;
}

export function AlteredBadge({ record }: { record: RecordView }): VNode | null {
  return record.altered ? <Badge tone="error">Altered</Badge> : null;
}

/** Returns a record's display title: its admin action, search query, tool name or kind. */
export function getRecordTitle({ kind, tool, query, action, target }: RecordView): string {
  if (action !== undefined) return [action, target].join(" ").trim();
  return (query === undefined ? tool : `“${query}”`) || describeKind(kind)[0];
}

export function RecordTable({
  records,
  relativeTimes,
}: {
  records: RecordView[];
  relativeTimes?: boolean;
}): VNode {
  return (
    <div class="clickable-rows">
      <Table
        showAll
        rows={records}
        getKey={({ id }) => id}
        columns={[
          {
            title: "Time",
            hideLabel: true,
            kind: "nowrap",
            cell: ({ time }) => <Timestamp at={time} format={relativeTimes ? undefined : "dateTime"} />,
          },
          { title: "Who", hideLabel: true, cell: ({ principal }) => principal },
          { title: "Kind", hideLabel: true, kind: "nowrap", cell: ({ kind }) => describeKind(kind)[0] },
          {
            title: "Request",
            kind: "main",
            cell: (record) => (
              <ItemTitle note={record.rationale ?? record.objective}>
                <RecordButton record={record}>{getRecordTitle(record).slice(0, 200)}</RecordButton>
                <AlteredBadge record={record} />
              </ItemTitle>
            ),
          },
          { title: "Outcome", kind: "nowrap", cell: ({ outcome }) => <OutcomeBadge outcome={outcome} /> },
        ]}
      />
    </div>
  );
}

/** Opens `record` in the page's time zone. A dialog has its own root, so it inherits no context. */
export function RecordButton({
  record,
  children,
}: {
  record: RecordView;
  children: ComponentChildren;
}): VNode {
  const timeZone = useContext(TimeZoneContext);
  return <RowButton onClick={() => openRecordDialog(record, timeZone)}>{children}</RowButton>;
}

/** Lists do not check records against their seals, so this reads the record again. */
function AlteredNotice({ record }: { record: RecordView }): VNode | null {
  const { value = record, error } = useQuery(() => api.get<RecordView>(encodePath`/audit/${record.id}`));
  if (value.altered) {
    return (
      <Notice tone="error">
        <strong>This record was altered.</strong> {value.altered} Do not rely on its contents.
      </Notice>
    );
  }
  return error === undefined ? null : (
    <Notice tone="warning">This record could not be checked against its seal.</Notice>
  );
}

export function openRecordDialog(record: RecordView, timeZone = LOCAL_TIME_ZONE): void {
  const { sessionId, found, durationMs, keyId } = record;
  const renderFilterLink = (name: "principal" | "server" | "tool"): VNode | undefined =>
    record[name] === undefined ? undefined : (
      <a href={createHref("/audit", { [name]: record[name] })}>{record[name]}</a>
    );

  openDialog(
    `${describeKind(record.kind)[0]} record`,
    () => (
      <TimeZoneContext value={timeZone}>
        <AlteredNotice record={record} />
        <DescriptionList
          items={{
            Outcome: <OutcomeBadge outcome={record.outcome} />,
            Time: <Timestamp at={record.time} format="full" />,
            Who: renderFilterLink("principal"),
            Tool: renderFilterLink("tool"),
            Server: renderFilterLink("server"),
            Action: record.action,
            Target: record.target,
            Reason: record.reason,
            "Redacted by": record.redacted && <code>{record.redacted}</code>,
            Objective: record.objective,
            Rationale: record.rationale,
            Arguments: record.arguments && <code>{JSON.stringify(record.arguments)}</code>,
            Query: record.query,
            Results: found && (found.length === 0 ? "None" : <TagList names={found} showAll />),
            Policy: record.policy,
            Approver: record.approver,
            "Guardrail findings": formatFindings(record.findings),
            Duration: durationMs !== undefined && formatDuration(durationMs),
            Client: record.client,
            Workload: record.subject && <code>{record.subject}</code>,
            "API key": keyId && <code>{keyId}</code>,
            Record: <code>{record.id}</code>,
          }}
        />
        {record.changes && (
          <section aria-label="Changes">
            <FieldDiff changes={record.changes} />
          </section>
        )}
        <div class="row">
          {sessionId && (
            <LinkButton icon="clock" href={createHref(encodePath`/sessions/${sessionId}`)}>
              View session
            </LinkButton>
          )}
          {canEdit && record.kind !== "admin" && (
            <Button kind="danger" onClick={() => openRedactionDialog(record)}>
              Redact
            </Button>
          )}
        </div>
      </TimeZoneContext>
    ),
    "drawer",
  );
}
