import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { ApprovalView } from "#admin/routes/approvals.ts";
import { Badge, TagList } from "#studio/web/components/badge.tsx";
import { Button, LinkButton } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { DescriptionList } from "#studio/web/components/description-list.tsx";
import { escapeInvisibleCharacters } from "#studio/web/components/diff.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { Card, EmptyState, Page } from "#studio/web/components/page.tsx";
import { FetchOnce, QueryView } from "#studio/web/components/query-view.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { Timestamp } from "#studio/web/components/time.tsx";
import { showToast } from "#studio/web/components/toast.ts";
import { api } from "#studio/web/data/api.ts";
import { canAudit, currentUser } from "#studio/web/data/current-user.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { humanizeCode } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { stringifyJson } from "#util/json.ts";
import { formatCount } from "#util/plural.ts";

const PAGE_SIZE = 25;
const TONE_BY_STATUS = {
  pending: "warning",
  approved: "success",
  used: "neutral",
  rejected: "error",
} as const;

export function ApprovalsPage(): VNode {
  const approvals = useQuery(() => api.listAll<ApprovalView>("/approvals", { status: "all" }));
  const [visibleCount, setVisibleCount] = useState(PAGE_SIZE);

  function renderApprovals(allApprovals: ApprovalView[]): VNode {
    // The calls that this user can decide come first. The sort is stable, so each part stays oldest first.
    const pendingApprovals = allApprovals
      .filter(({ status }) => status === "pending")
      .sort((left, right) => Number(right.mayReject) - Number(left.mayReject));
    const decidedApprovals = allApprovals.filter(({ status }) => status !== "pending").reverse();
    return (
      <>
        {pendingApprovals.length === 0 && (
          <Card>
            <EmptyState
              icon="inbox"
              title={canAudit ? "No pending approvals" : "No pending approvals for you"}
            >
              {canAudit
                ? "A call appears here when a policy requires approval for it."
                : "This page lists only your own calls, and those that you can approve."}
            </EmptyState>
          </Card>
        )}
        {pendingApprovals.slice(0, visibleCount).map((approval) => (
          <PendingApprovalCard key={approval.id} approval={approval} />
        ))}
        {pendingApprovals.length > visibleCount && (
          <div class="row">
            <span class="muted">
              {formatCount(pendingApprovals.length - visibleCount, "call")} not shown.
            </span>
            <Button small onClick={() => setVisibleCount(visibleCount + PAGE_SIZE)}>
              Show more
            </Button>
          </div>
        )}
        {decidedApprovals.length > 0 && <RecentDecisions rows={decidedApprovals} />}
      </>
    );
  }

  const refreshButton = (
    <Button icon="refresh" onClick={approvals.retry}>
      Refresh
    </Button>
  );
  return (
    <Page
      title="Approvals"
      description="Human-in-the-loop approvals. Each covers one call, with exactly these arguments."
      actions={refreshButton}
    >
      <QueryView query={approvals}>{renderApprovals}</QueryView>
    </Page>
  );
}

function PendingApprovalCard({ approval }: { approval: ApprovalView }): VNode {
  const { id, tool, principal, objective, rationale, policies, approver, previousRuns } = approval;
  const approvalPath = encodePath`/approvals/${id}`;

  async function approveCall(): Promise<void> {
    const { status } = await api.post<ApprovalView>(approvalPath, { decision: "approve" });
    showToast(
      status === "pending"
        ? "Approved. It needs another approver too"
        : `Approved. ${principal} can retry the call`,
    );
  }

  const confirmRejection = (): void =>
    openConfirmDialog({
      title: "Reject this call?",
      consequence: `The call to ${tool} by ${principal} is denied. This cannot be undone.`,
      submitLabel: "Reject",
      onConfirm: () => api.post(approvalPath, { decision: "reject" }),
      successMessage: "Rejected the call",
    });

  const renderArguments = (call: ApprovalView): VNode =>
    call.arguments === undefined ? (
      <p class="muted">Only the requester, admins and approvers can see the arguments.</p>
    ) : (
      <CodeBlock label="Arguments" text={escapeInvisibleCharacters(stringifyJson(call.arguments, 2))} />
    );

  return (
    <Card title={tool} description={`Requested by ${principal}`} padded>
      {previousRuns.length > 0 && <PreviousRuns approval={approval} />}
      <DescriptionList
        items={{
          Objective: objective,
          Rationale: rationale,
          "Required by": <TagList names={policies} />,
          "Approved by": approver,
          "Who must decide": <PendingApprovers approval={approval} />,
          Requested: <Timestamp at={approval.createdAt} />,
          Expires: <Timestamp at={approval.expiresAt} />,
        }}
      />
      {approval.argumentsOmitted ? (
        <FetchOnce fetchData={() => api.get<ApprovalView>(approvalPath)}>{renderArguments}</FetchOnce>
      ) : (
        renderArguments(approval)
      )}
      {approval.cannotDecideReason && <Notice tone="neutral">{approval.cannotDecideReason}</Notice>}
      {approval.mayReject && (
        <div class="row">
          {approval.mayDecide && (
            <Button kind="primary" icon="check" onClick={approveCall}>
              Approve
            </Button>
          )}
          <Button kind="danger" onClick={confirmRejection}>
            Reject
          </Button>
        </div>
      )}
    </Card>
  );
}

function PreviousRuns({ approval: { previousRuns, principal, tool } }: { approval: ApprovalView }): VNode {
  const auditLogLink = (canAudit || principal === currentUser.principal) && (
    <LinkButton small href={createHref("/audit", { principal, tool })}>
      See the outcome
    </LinkButton>
  );
  return (
    <Notice tone="warning" action={auditLogLink}>
      <strong>An identical call already ran.</strong> Approving this one runs it again.
      {previousRuns.map(({ id, ranAt, approver }) => (
        <div key={id}>
          Ran <Timestamp at={ranAt} />, approved by {approver}
        </div>
      ))}
    </Notice>
  );
}

function PendingApprovers({ approval: { pendingApprovers, principal } }: { approval: ApprovalView }): VNode {
  function describeSubject(subject: string): string {
    if (subject === "self") return principal;
    if (subject === "*") return "anyone";
    return subject
      .replace(/^role:/, "any ")
      .replace(/^group:/, "anyone in the group ")
      .replace(/^principal:/, "");
  }

  return (
    <>
      {pendingApprovers.map(({ policy, approvers }) => (
        <div key={policy}>
          {approvers.map(describeSubject).join(", or ")}
          {!approvers.includes("self") && <span class="muted">, other than the requester</span>}
          {pendingApprovers.length > 1 && <span class="muted"> for {policy}</span>}
        </div>
      ))}
    </>
  );
}

function RecentDecisions({ rows }: { rows: ApprovalView[] }): VNode {
  return (
    <Card title="Recent decisions">
      <Table
        rows={rows}
        getKey={({ id }) => id}
        columns={[
          {
            title: "Call",
            kind: "main",
            cell: ({ tool, rationale }) => <ItemTitle note={rationale}>{tool}</ItemTitle>,
          },
          { title: "Requested by", cell: ({ principal }) => principal },
          { title: "Decided by", cell: ({ approver }) => approver },
          { title: "Requested", kind: "nowrap", cell: ({ createdAt }) => <Timestamp at={createdAt} /> },
          {
            title: "Status",
            kind: "nowrap",
            cell: ({ status }) => <Badge tone={TONE_BY_STATUS[status]}>{humanizeCode(status)}</Badge>,
          },
        ]}
      />
    </Card>
  );
}
