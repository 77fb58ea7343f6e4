import type { VNode } from "preact";
import type { SessionDetailView } from "#admin/routes/sessions.ts";
import type { RecordView } from "#audit/records/views.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { DescriptionList } from "#studio/web/components/description-list.tsx";
import { Icon } from "#studio/web/components/icon.tsx";
import { Card, EmptyState, Page } from "#studio/web/components/page.tsx";
import { PaginatedList } from "#studio/web/components/paginated-list.tsx";
import { RowButton } from "#studio/web/components/table.tsx";
import { LOCAL_TIME_ZONE, Timestamp } from "#studio/web/components/time.tsx";
import { api } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { formatDuration } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { ExportButton } from "./export.tsx";
import {
  AlteredBadge,
  describeKind,
  getRecordTitle,
  OutcomeBadge,
  openRecordDialog,
  TONE_BY_OUTCOME,
} from "./record.tsx";
import { getObjectiveLabel } from "./sessions.tsx";

const PAGE_SIZE = 200;

type SessionTimeline = SessionDetailView & { items: RecordView[] };

export function SessionPage({ id }: { id: string }): VNode {
  async function fetchTimelinePage(cursor: string | undefined): Promise<SessionTimeline> {
    const session = await api.get<SessionDetailView>(encodePath`/sessions/${id}`, {
      cursor,
      limit: PAGE_SIZE,
    });
    return { ...session, items: session.records };
  }

  return (
    <Page
      title="Session"
      timeZone={LOCAL_TIME_ZONE}
      parent={["Sessions", createHref("/sessions")]}
      actions={<ExportButton filters={{ session: id }} />}
    >
      <Card>
        <PaginatedList<SessionTimeline>
          dependencies={[id]}
          fetchPage={fetchTimelinePage}
          renderHeader={renderSummary}
          renderEmpty={EmptyTimeline}
        >
          {(records) => (
            <ol class="timeline" aria-label="Timeline">
              {records.map((record) => (
                <TimelineItem key={record.id} record={record} />
              ))}
            </ol>
          )}
        </PaginatedList>
      </Card>
    </Page>
  );
}

function renderSummary(session: SessionDetailView): VNode {
  const { principal, createdAt, client, id } = session;
  return (
    <div class="card-header summary">
      <DescriptionList
        items={{
          Objective: <strong>{getObjectiveLabel(session)}</strong>,
          Who: <a href={createHref("/sessions", { principal })}>{principal}</a>,
          Started: <Timestamp at={createdAt} format="full" />,
          Client: client,
          Session: <code>{id}</code>,
        }}
      />
    </div>
  );
}

function TimelineItem({ record }: { record: RecordView }): VNode {
  const { kind, outcome, time, rationale, found, policy, approver, durationMs } = record;
  const [label, icon] = describeKind(kind);
  const notes = [
    label,
    durationMs !== undefined && formatDuration(durationMs),
    policy && `policy ${policy}`,
    approver && `approved by ${approver}`,
  ];

  return (
    <li>
      <span class={`tile ${outcome === "ok" ? "info" : TONE_BY_OUTCOME[outcome]}`}>
        <Icon name={icon} />
      </span>
      <div class="stack compact">
        <div class="row title">
          <RowButton onClick={() => openRecordDialog(record)}>{getRecordTitle(record)}</RowButton>
          <OutcomeBadge outcome={outcome} />
          <AlteredBadge record={record} />
        </div>
        {rationale && <p class="prose">{rationale}</p>}
        {found && <p class="note">Found {found.length === 0 ? "nothing" : <TagList names={found} />}</p>}
        <p class="note">
          <Timestamp at={time} format="dateTime" /> · {notes.filter(Boolean).join(" · ")}
        </p>
      </div>
    </li>
  );
}

function EmptyTimeline(): VNode {
  return (
    <EmptyState icon="clock" title="No activity in this session">
      No search or call has used this session since it was opened.
    </EmptyState>
  );
}
