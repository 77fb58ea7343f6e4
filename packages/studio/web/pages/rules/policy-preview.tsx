import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { PolicyPreview, PrincipalGroup } from "#core/model/policy-preview.ts";
import { TagList } from "#studio/web/components/badge.tsx";
import { type FormValues, readFormValues } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { FetchOnce, QueryView } from "#studio/web/components/query-view.tsx";
import { api } from "#studio/web/data/api.ts";
import { encodePath } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { getErrorMessage } from "#util/errors.ts";
import { stringifyJson } from "#util/json.ts";

const DEBOUNCE_MS = 300;

/** A name is not needed to preview a new policy. No stored policy is expected to have this one. */
const UNSAVED_POLICY_ID = "unsaved.policy.preview";

interface LivePolicyPreviewProps {
  /** `undefined` for a new policy. */
  id: string | undefined;
  createRequestBody(formValues: FormValues): object;
}

/** Shows what saving the enclosing form would change, and updates as its fields are edited. */
export function LivePolicyPreview({
  id = UNSAVED_POLICY_ID,
  createRequestBody,
}: LivePolicyPreviewProps): VNode {
  const sectionRef = useRef<HTMLElement>(null);
  const [formValues, setFormValues] = useState<FormValues | undefined>(undefined);

  useEffect(() => {
    const form = sectionRef.current?.closest("form");
    if (!form) return;

    // Removing an entry of a list field is a click, with no input event.
    const listeners = new AbortController();
    const scheduleRead = (): unknown => requestAnimationFrame(() => setFormValues(readFormValues(form)));
    for (const type of ["input", "change", "click"])
      form.addEventListener(type, scheduleRead, { signal: listeners.signal });
    scheduleRead();
    return () => listeners.abort();
  }, []);

  const draft = readDraft(formValues, createRequestBody);
  const preview = useQuery(
    async (signal): Promise<PolicyPreview | string> => {
      if (typeof draft === "string") return draft;
      await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
      signal.throwIfAborted();
      return api
        .query<PolicyPreview>(encodePath`/policies/${id}/preview`, draft)
        .catch((error: unknown) => `No preview. ${getErrorMessage(error)}`);
    },
    [stringifyJson(draft)],
    { once: true },
  );

  return (
    <section
      class="policy-preview stack compact top-divider"
      aria-label="What this changes"
      // biome-ignore lint/a11y/noNoninteractiveTabindex: a scrollable region must be reachable by keyboard.
      tabIndex={0}
      ref={sectionRef}
    >
      <h3>What this changes</h3>
      <QueryView query={preview}>
        {(value) =>
          typeof value === "string" ? <p class="muted">{value}</p> : <AccessChanges preview={value} />
        }
      </QueryView>
    </section>
  );
}

export function PolicyRemovalPreview({ id }: { id: string }): VNode {
  return (
    <FetchOnce fetchData={() => api.query<PolicyPreview>(encodePath`/policies/${id}/preview-removal`, {})}>
      {(preview) => <AccessChanges preview={preview} />}
    </FetchOnce>
  );
}

/** Returns the request body, or the reason why there is none yet. */
function readDraft(
  formValues: FormValues | undefined,
  createRequestBody: LivePolicyPreviewProps["createRequestBody"],
): object | string {
  if (!formValues?.getList("who") || !formValues.getList("tools"))
    return "Fill in Who and Tools to see whose access changes.";
  try {
    return createRequestBody(formValues);
  } catch (error) {
    return `No preview. ${getErrorMessage(error)}`;
  }
}

function AccessChanges({ preview }: { preview: PolicyPreview }): VNode {
  const { summary, affectedCount, isComplete, groups } = preview;
  return (
    <>
      <Notice tone={affectedCount > 0 && isComplete ? "info" : "warning"}>{summary}</Notice>
      {groups.map((group) => (
        <GroupChanges key={`${group.principals[0]} ${group.agentKeysOnly}`} group={group} />
      ))}
    </>
  );
}

function GroupChanges({ group }: { group: PrincipalGroup }): VNode {
  return (
    <div class="access-changes">
      <p>
        <TagList names={group.principals} totalCount={group.principalCount} />
        {group.agentKeysOnly && <span class="muted"> with an agent key</span>}
      </p>
      <ul>
        {group.changes.map(({ kind, description, names, toolCount, promptCount, resourceCount }) => (
          <li key={kind}>
            <strong>{description}</strong>
            <TagList names={names} totalCount={toolCount + promptCount + resourceCount} />
          </li>
        ))}
      </ul>
    </div>
  );
}
