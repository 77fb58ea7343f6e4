import type { VNode } from "preact";
import { Button } from "#studio/web/components/button.tsx";
import { CodeBlock } from "#studio/web/components/code-block.tsx";
import { Card } from "#studio/web/components/page.tsx";
import { QueryView } from "#studio/web/components/query-view.tsx";
import { WORKSPACE_PATH } from "#studio/web/data/api.ts";
import { canEdit, workspace } from "#studio/web/data/current-user.ts";
import { sendHttpRequest } from "#studio/web/data/http.ts";
import { useQuery } from "#studio/web/data/queries.ts";
import { downloadFile } from "#studio/web/download.ts";
import { ApplyConfiguration } from "./apply-configuration.tsx";

export function ConfigurationTab(): VNode {
  const fileQuery = useQuery(async () =>
    (await sendHttpRequest("GET", `${WORKSPACE_PATH}/configuration`)).text(),
  );
  const { value } = fileQuery;

  const downloadButton = value !== undefined && (
    <Button small icon="download" onClick={() => downloadFile(`${workspace}.yaml`, [new Blob([value])])}>
      Download
    </Button>
  );

  return (
    <>
      {canEdit && <ApplyConfiguration />}
      <Card
        title="Configuration as code"
        description="Settings, servers, policies and rate limits, without secrets. Keep it in version control, and apply it here or with toolgate apply."
        actions={downloadButton}
        padded
      >
        <QueryView query={fileQuery}>{(text) => <CodeBlock label="Configuration" text={text} />}</QueryView>
      </Card>
    </>
  );
}
