import type { VNode } from "preact";
import { getQueryParams, setQueryParams } from "#studio/web/navigation.ts";
import { Icon } from "./icon.tsx";

export interface SortableColumn<Row> {
  title: string;
  /** Makes the column sortable. */
  getSortValue?(row: Row): number | string;
}

export interface TableSort<Row> {
  column: SortableColumn<Row>;
  direction: "ascending" | "descending";
}

const collator = new Intl.Collator("en-US", { numeric: true });

/** The URL's `sort` parameter is a column's lower-case title, after a `-` for descending order. */
export function getTableSort<Row>(
  columns: readonly SortableColumn<Row>[],
  defaultSort: string | undefined,
): TableSort<Row> | undefined {
  for (const sort of [getQueryParams().sort, defaultSort]) {
    const column = columns.find(
      ({ title, getSortValue }) => getSortValue && title.toLowerCase() === sort?.replace(/^-/, ""),
    );
    if (column !== undefined)
      return { column, direction: sort?.startsWith("-") ? "descending" : "ascending" };
  }
  return undefined;
}

export function sortRows<Row>(rows: readonly Row[], sort: TableSort<Row> | undefined): readonly Row[] {
  const getSortValue = sort?.column.getSortValue;
  if (getSortValue === undefined) return rows;

  const sign = sort?.direction === "descending" ? -1 : 1;
  return rows.toSorted((leftRow, rightRow) => {
    const [left, right] = [getSortValue(leftRow), getSortValue(rightRow)];
    return (
      sign *
      (typeof left === "number" && typeof right === "number"
        ? left - right
        : collator.compare(`${left}`, `${right}`))
    );
  });
}

interface SortButtonProps {
  title: string;
  /** Set if the table is sorted by this column. */
  direction?: TableSort<unknown>["direction"];
  /** Numbers are first sorted in descending order, and text in ascending order. */
  isNumeric: boolean;
}

export function SortButton({ title, direction, isNumeric }: SortButtonProps): VNode {
  const isNextDescending = direction === undefined ? isNumeric : direction === "ascending";
  const sort = `${isNextDescending ? "-" : ""}${title.toLowerCase()}`;
  return (
    <button type="button" class="sort" onClick={() => setQueryParams({ sort }, { replace: true })}>
      {title}
      {direction && <Icon name="next" />}
    </button>
  );
}
