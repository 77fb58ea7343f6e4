import { getNextSortKey, type ItemKind } from "./items.ts";
import type { KeyRange, Partition, Table } from "./table.ts";

/**
 * Returns every item in `partition` before its `to`, if any, but stops after the page that exceeds `maxCount`. Only
 * for small partitions, and never on the tool call hot path.
 */
export async function listAllItems<Value>(
  table: Table,
  kind: ItemKind<Value>,
  partition: Partition & Pick<KeyRange, "to">,
  maxCount = Number.POSITIVE_INFINITY,
): Promise<Value[]> {
  const values: Value[] = [];
  let cursor: string | undefined;
  do {
    const page = await kind.list(table, { ...partition, from: getNextSortKey(cursor), limit: 1000 });
    values.push(...page.items);
    cursor = page.nextCursor;
  } while (cursor !== undefined && values.length <= maxCount);
  return values;
}
