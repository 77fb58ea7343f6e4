import type { ComponentChildren, VNode } from "preact";
import { formatNumber } from "#studio/web/format.ts";
import { useHistoryState } from "#studio/web/history-state.ts";
import { Button } from "./button.tsx";
import { getTableSort, type SortableColumn, SortButton, sortRows } from "./table-sort.tsx";

const INITIAL_ROW_LIMIT = 50;

export interface Column<Row> extends SortableColumn<Row> {
  /** `main` fills the width and is the row's heading on narrow screens. `actions` has no visible title. */
  kind?: "main" | "number" | "nowrap" | "actions";
  /** Omits the column's label on narrow screens, for self-explanatory cells. */
  hideLabel?: boolean;
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  /** A `false` entry is skipped, for a column that the current user may not see. */
  columns: readonly (Column<Row> | false)[];
  rows: readonly Row[];
  getKey(row: Row): string;
  /** Set if `rows` is already paginated. Otherwise the table starts with `INITIAL_ROW_LIMIT` rows. */
  showAll?: boolean;
  /** The order if the URL has none, such as `-calls`. */
  defaultSort?: string;
}

/** On narrow screens each row becomes a block, with the column titles as labels. */
export function Table<Row>({ columns, rows, getKey, showAll, defaultSort }: TableProps<Row>): VNode {
  const visibleColumns = columns.filter((column) => column !== false);
  const tableName = visibleColumns.map(({ title }) => title).join();
  const [rowLimit = INITIAL_ROW_LIMIT, setRowLimit] = useHistoryState<number>(tableName);
  const sort = getTableSort(visibleColumns, defaultSort);
  const visibleRows = sortRows(rows, sort).slice(0, showAll ? undefined : rowLimit);

  return (
    <>
      <table>
        <thead>
          <tr>
            {visibleColumns.map(({ title, kind, getSortValue }) => {
              const direction = sort?.column.title === title ? sort.direction : undefined;
              return (
                <th key={title} scope="col" class={kind} aria-sort={direction}>
                  {getSortValue ? (
                    <SortButton title={title} direction={direction} isNumeric={kind === "number"} />
                  ) : (
                    <span class={kind === "actions" ? "visually-hidden" : undefined}>{title}</span>
                  )}
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>
          {visibleRows.map((row) => (
            <tr key={getKey(row)}>
              {visibleColumns.map(({ title, kind, hideLabel, cell }) => (
                <td key={title} class={kind} data-title={hideLabel ? undefined : title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {visibleRows.length < rows.length && (
        <div class="card-footer">
          <span class="muted">
            {formatNumber(visibleRows.length)} of {formatNumber(rows.length)}
          </span>
          <Button small onClick={() => setRowLimit(rowLimit * 2)}>
            Show more
          </Button>
        </div>
      )}
    </>
  );
}

/** A title with an optional muted `note` below it. */
export function ItemTitle({
  note,
  children,
}: {
  note?: ComponentChildren;
  children: ComponentChildren;
}): VNode {
  return (
    <>
      <div class="row title">{children}</div>
      {note && <div class="note">{note}</div>}
    </>
  );
}

/** A link-styled button that opens a row's details. */
export function RowButton({ onClick, children }: { onClick(): void; children: ComponentChildren }): VNode {
  return (
    <button type="button" class="link" onClick={onClick}>
      {children}
    </button>
  );
}
