import type { ComponentChildren, VNode } from "preact";
import { formatNumber } from "#studio/web/format.ts";

export type Tone = "success" | "error" | "warning" | "info" | "neutral";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ComponentChildren }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

const MAX_VISIBLE_TAGS = 6;

interface TagListProps {
  names: readonly string[];
  /** The length of the whole list, if `names` is only its start. */
  totalCount?: number;
  showAll?: boolean;
}

/** Renders `names` as tags. Shows only the first `MAX_VISIBLE_TAGS` unless `showAll` is set. */
export function TagList({ names, totalCount = names.length, showAll }: TagListProps): VNode {
  const visibleNames = showAll ? names : names.slice(0, MAX_VISIBLE_TAGS);
  return (
    <span class="tags">
      {visibleNames.map((name) => (
        <code key={name}>{name}</code>
      ))}
      {totalCount > visibleNames.length && (
        <span class="muted">and {formatNumber(totalCount - visibleNames.length)} more</span>
      )}
    </span>
  );
}
