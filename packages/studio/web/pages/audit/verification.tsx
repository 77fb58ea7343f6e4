import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { verifyAllPages } from "#admin/verify-all-pages.ts";
import type { IntegrityProblem } from "#audit/integrity/proofs.ts";
import type { VerificationResult } from "#audit/integrity/verification.ts";
import type { RecordView } from "#audit/records/views.ts";
import { Button, LinkButton } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { StatGrid } from "#studio/web/components/description-list.tsx";
import { ErrorNotice, Notice } from "#studio/web/components/notice.tsx";
import { Card, Page } from "#studio/web/components/page.tsx";
import { FetchOnce } from "#studio/web/components/query-view.tsx";
import { Table } from "#studio/web/components/table.tsx";
import { LOCAL_TIME_ZONE, Timestamp } from "#studio/web/components/time.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { formatNumber } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { formatCount } from "#util/plural.ts";
import { openRecordDialog } from "./record.tsx";

export function VerificationPage(): VNode {
  const [refreshCount, setRefreshCount] = useState(0);
  const [progress, setProgress] = useState<VerificationResult | undefined>(undefined);
  const {
    value: result,
    error,
    retry,
  } = useQuery((signal) => verifyAuditLog(signal, setProgress), [refreshCount], { once: true });
  const counts = result ?? progress;

  function restartVerification(): void {
    setProgress(undefined);
    setRefreshCount(refreshCount + 1);
  }

  async function sealRecords(): Promise<void> {
    const { complete } = await api.post<{ complete: boolean }>("/maintenance");
    showToast(complete ? "Sealed all eligible records" : "Sealed some records. Seal again for the rest");
    restartVerification();
  }

  const actions = (
    <>
      {canEdit && <Button onClick={sealRecords}>Seal now</Button>}
      <Button icon="refresh" onClick={restartVerification}>
        Verify again
      </Button>
    </>
  );

  return (
    <Page
      title="Verification"
      description="The audit log is tamper-evident: seals, signed checkpoints in a hash chain, reveal changed or deleted records."
      timeZone={LOCAL_TIME_ZONE}
      actions={actions}
    >
      <ErrorNotice error={error} retry={retry} />
      {error === undefined && <VerificationStatus result={result} />}
      <StatGrid
        stats={[
          { label: "Records verified", value: counts && formatNumber(counts.records) },
          { label: "Seals", value: counts && formatNumber(counts.seals) },
          { label: "Sealed up to", value: counts?.sealedThrough && <Timestamp at={counts.sealedThrough} /> },
          {
            label: "Late records",
            value: counts && formatNumber(counts.lateRecords),
            note: "covered by a later seal",
          },
        ]}
      />
      {result && result.problems.length > 0 && <ProblemTable problems={result.problems} />}
      <Card
        title="Public key"
        description="Keep a copy elsewhere. With it, toolgate audit verify verifies an export offline."
        padded
      >
        <FetchOnce fetchData={() => api.get<{ publicKey: string }>("/audit/public-key")}>
          {({ publicKey }) => <CodeBlock label="Public key" text={publicKey.trim()} />}
        </FetchOnce>
      </Card>
    </Page>
  );
}

function verifyAuditLog(
  signal: AbortSignal,
  onProgress: (partialResult: VerificationResult) => void,
): Promise<VerificationResult> {
  return verifyAllPages(
    (cursor) => api.get<VerificationResult>("/audit/verify", { cursor }, signal),
    onProgress,
  );
}

function VerificationStatus({ result }: { result?: VerificationResult }): VNode {
  if (result === undefined)
    return <Notice tone="info">Verifying every sealed record. A large audit log takes longer.</Notice>;

  if (!result.ok) {
    return (
      <Notice tone="error">
        <strong>The audit log does not match its seals.</strong> Verification found{" "}
        {formatCount(result.problems.length, "problem")}. Notify the gateway's operator.
      </Notice>
    );
  }
  if (result.sealedThrough === null) {
    return (
      <Notice tone="info">
        Nothing is sealed yet. The gateway seals new records automatically, on a schedule.
      </Notice>
    );
  }
  return (
    <Notice tone="success">
      <strong>The audit log is intact</strong> up to <Timestamp at={result.sealedThrough} format="full" />.
      Later records are not sealed yet.
    </Notice>
  );
}

/** Omits the period at the start of the API's `message`, which is in UTC and has its own columns. */
function formatProblem({ message }: IntegrityProblem): string {
  return message.replace(/^From .*?: (.)/, (_, letter: string) => letter.toUpperCase());
}

async function openReportedRecord(id: string): Promise<void> {
  openRecordDialog(await api.get<RecordView>(encodePath`/audit/${id}`));
}

function ProblemTable({ problems }: Pick<VerificationResult, "problems">): VNode {
  const renderTime = (time?: string): VNode | undefined =>
    time ? <Timestamp at={time} format="dateTime" /> : undefined;
  // A problem's `to` is inclusive, but the `to` filter is exclusive, so add 1 ms.
  const toExclusiveEnd = (time?: string): string | undefined =>
    time && new Date(Date.parse(time) + 1).toISOString();

  return (
    <Card title="Problems">
      <Table
        rows={problems}
        getKey={(problem) => JSON.stringify(problem)}
        columns={[
          { title: "Problem", kind: "main", cell: formatProblem },
          { title: "From", kind: "nowrap", cell: ({ from }) => renderTime(from) },
          { title: "To", kind: "nowrap", cell: ({ to }) => renderTime(to) },
          {
            title: "Actions",
            kind: "actions",
            cell: ({ from, to, record }) => (
              <div class="row">
                {record && (
                  <Button small onClick={() => openReportedRecord(record)}>
                    Open record
                  </Button>
                )}
                <LinkButton small href={createHref("/audit", { from, to: toExclusiveEnd(to) })}>
                  Records
                </LinkButton>
              </div>
            ),
          },
        ]}
      />
    </Card>
  );
}
