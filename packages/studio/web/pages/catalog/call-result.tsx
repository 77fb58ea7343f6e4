import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { CallView } from "#admin/routes/calls.ts";
import { CodeBlock, JsonBlock } from "#studio/web/components/code-block.tsx";
import { Disclosure } from "#studio/web/components/form.tsx";
import { Notice } from "#studio/web/components/notice.tsx";
import { ApiError, encodePath } from "#studio/web/data/http.ts";
import { humanizeCode, toStringOrEmpty } from "#studio/web/format.ts";
import { createHref } from "#studio/web/navigation.ts";
import { isObject } from "#util/json.ts";

/** User-facing replacements for the gateway's messages, which are written for models, and labels for their `url`. */
const REMEDY_BY_ERROR_CODE: Record<string, [message: string, linkLabel: string]> = {
  approval_required: [
    "Someone must approve this call under Approvals. Then run it again with the same arguments.",
    "View the request",
  ],
  connect_required: ["Connect your account for this server, then run the call again.", "Connect"],
};

export function CallResult({ outcome }: { outcome: CallView | ApiError }): VNode {
  const containerRef = useRef<HTMLDivElement>(null);
  useEffect(() => containerRef.current?.scrollIntoView({ block: "nearest" }), [outcome]);

  return (
    <div class="stack compact" ref={containerRef}>
      {outcome instanceof ApiError ? <CallErrorNotice error={outcome} /> : <CallResponse call={outcome} />}
    </div>
  );
}

function CallErrorNotice({ error }: { error: ApiError }): VNode {
  const code = toStringOrEmpty(error.problem.code);
  const url = toStringOrEmpty(error.problem.url);
  const [message = error.message, linkLabel] = REMEDY_BY_ERROR_CODE[code] ?? [];

  // A new tab keeps the arguments in this one, for the next run.
  const link = linkLabel && url && (
    <a href={url} target="_blank" rel="noopener">
      {linkLabel}
    </a>
  );
  return (
    <Notice tone={linkLabel ? "warning" : "error"} action={link}>
      <strong>{humanizeCode(code)}.</strong> {message}
    </Notice>
  );
}

function CallResponse({ call: { sessionId, result, error } }: { call: CallView }): VNode {
  const hasFailed = error !== undefined || result?.isError === true;
  const blocks: unknown[] = Array.isArray(result?.content) ? result.content : [];

  return (
    <>
      <Notice
        tone={hasFailed ? "error" : "success"}
        action={<a href={createHref(encodePath`/sessions/${sessionId}`)}>View audit record</a>}
      >
        {hasFailed ? "The server returned an error." : "The call succeeded."}
      </Notice>
      {blocks.map((block, index) => (
        <ContentBlock key={index} block={block} />
      ))}
      <Disclosure title="Raw response" open={blocks.length === 0}>
        <JsonBlock label="Raw response" value={error ?? result} />
      </Disclosure>
    </>
  );
}

function ContentBlock({ block }: { block: unknown }): VNode {
  if (isObject(block) && block.type === "text")
    return <CodeBlock label="Result" text={toStringOrEmpty(block.text)} />;

  if (
    isObject(block) &&
    block.type === "image" &&
    /^image\/(png|jpeg|gif|webp)$/.test(toStringOrEmpty(block.mimeType))
  ) {
    return (
      <p>
        <img
          alt="What the tool returned"
          src={`data:${block.mimeType};base64,${toStringOrEmpty(block.data)}`}
        />
      </p>
    );
  }
  return <JsonBlock label="Result" value={block} />;
}
