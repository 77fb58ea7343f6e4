import type { VNode } from "preact";
import type { LearningView } from "#admin/routes/learning.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { Button } from "#studio/web/components/button.tsx";
import { openConfirmDialog } from "#studio/web/components/confirm-dialog.tsx";
import { Card, EmptyState } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { ItemTitle, Table } from "#studio/web/components/table.tsx";
import { api } from "#studio/web/data/api.ts";
import { canEdit } from "#studio/web/data/current-user.ts";
import { useQuery } from "#studio/web/data/queries.ts";

export function LearnedTermsTab(): VNode {
  const learnedTerms = useQuery(() => api.listAll<LearningView["items"][number]>("/learning"));

  const deleteAllButton = canEdit && Boolean(learnedTerms.value?.length) && (
    <Button small kind="danger" onClick={() => confirmDeleteTerms()}>
      Delete all
    </Button>
  );

  return (
    <Card
      title="Learned search terms"
      description="Search terms that led to a tool call. They now help to find that tool."
      actions={deleteAllButton}
    >
      <QueryView query={learnedTerms}>
        {(rows) =>
          rows.length === 0 ? (
            <EmptyState icon="search" title="Nothing learned yet">
              Terms are learned as agents search. An admin can also set keywords for a tool on its server's
              page.
            </EmptyState>
          ) : (
            <Table
              rows={rows}
              getKey={({ tool }) => tool}
              columns={[
                { title: "Tool", kind: "main", cell: ({ tool }) => <ItemTitle>{tool}</ItemTitle> },
                {
                  title: "Terms",
                  cell: ({ words }) => <TagList names={words.map(({ word }) => word)} showAll />,
                },
                canEdit && {
                  title: "Actions",
                  kind: "actions",
                  cell: ({ tool }) => (
                    <Button
                      small
                      label={`Delete the learned terms of ${tool}`}
                      onClick={() => confirmDeleteTerms(tool)}
                    >
                      Delete
                    </Button>
                  ),
                },
              ]}
            />
          )
        }
      </QueryView>
    </Card>
  );
}

function confirmDeleteTerms(tool?: string): void {
  openConfirmDialog({
    title: `Delete the learned terms of ${tool ?? "all tools"}?`,
    consequence: "They cannot be restored, though search may learn them again.",
    submitLabel: "Delete",
    onConfirm: () => api.delete("/learning", { tool }),
    successMessage: "Deleted the learned terms",
  });
}
