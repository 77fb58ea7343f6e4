import { getNextSortKey } from "#storage/items.ts";
import type { Table } from "#storage/table.ts";
import { type Approval, approvals, getApprovalExpiry } from "./store.ts";

const PAGE_SIZE = 200;

/** Removes each rationale and objective that is in `texts` from the approvals of `principal`. */
export async function redactApprovals(
  table: Table,
  workspace: string,
  principal: string,
  texts: ReadonlySet<string | undefined>,
): Promise<void> {
  function redactApproval(approval: Approval | undefined): Approval | undefined {
    if (approval?.principal !== principal) return approval;
    const [rationale, objective] = [approval.rationale, approval.objective].map((text) =>
      texts.has(text) ? undefined : text,
    );
    return rationale === approval.rationale && objective === approval.objective
      ? approval
      : { ...approval, rationale, objective };
  }

  for (let from: string | undefined; ;) {
    const items = await table.query({ ...approvals.getPartition(workspace), from, limit: PAGE_SIZE });
    for (const item of items) {
      const approval = approvals.parse(item);
      // A store may retain an expired item for days.
      if (approval === undefined) await table.delete(item, item);
      else if (redactApproval(approval) !== approval)
        await approvals.update(table, item, redactApproval, getApprovalExpiry);
    }
    if (items.length < PAGE_SIZE) return;
    from = getNextSortKey(items.at(-1)?.sort);
  }
}
