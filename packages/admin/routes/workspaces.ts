import * as z from "zod";
import { createPageSchema, pageQuerySchema, readStoredPage } from "#admin/pagination.ts";
import { defineDeploymentRoute, defineWorkspaceRoute } from "#admin/route.ts";
import { createWorkspace } from "#auth/create-workspace.ts";
import { runMaintenance } from "#core/jobs/maintenance.ts";
import { quotaSchema, workspaceIdSchema } from "#core/model/schemas.ts";
import type { WorkspaceManifest } from "#core/model/workspace.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import { startErasure, workspaceRegistry } from "#core/workspaces/lifecycle.ts";
import { getManifestKey, workspaceManifests } from "#core/workspaces/workspace.ts";
import { DEPLOYMENT_SCOPE } from "#storage/items.ts";
import { RequestError } from "#util/errors.ts";

const HOST_PATTERN = /^(?:(?:\*\.)?[\w.-]{1,253}|\[[\da-f:.]+\])(?::\d+)?$/;

const statusSchema = z.enum(["active", "suspended"]);
const privateHostSchema = z
  .string()
  .trim()
  .toLowerCase()
  .refine(
    (entry) =>
      z.cidrv4().or(z.cidrv6()).or(z.ipv6()).safeParse(entry).success ||
      (HOST_PATTERN.test(entry) && URL.canParse(`http://${entry}`)),
    "Expected a host, host:port, *.suffix or a CIDR range",
  );

const workspaceViewSchema = z.object({
  id: z.string(),
  createdAt: z.string(),
  status: statusSchema,
  quota: quotaSchema.optional(),
  privateHosts: z.array(z.string()),
  allowCommands: z.boolean(),
  serverCount: z.int(),
  toolCount: z.int(),
});
export type WorkspaceView = z.infer<typeof workspaceViewSchema>;

export const workspaceRoutes = [
  defineDeploymentRoute({
    method: "post",
    path: "/workspaces",
    summary: "Create a workspace, with an API key for its first admin",
    access: "operator",
    status: 201,
    body: z.strictObject({ id: workspaceIdSchema }),
    response: z.object({ id: z.string(), adminKey: z.string() }),
    async handle({ gateway, body: { id } }) {
      return { id, adminKey: await createWorkspace(gateway, id) };
    },
  }),

  defineDeploymentRoute({
    method: "get",
    path: "/workspaces",
    summary: "List the workspaces",
    access: "operator",
    query: pageQuerySchema,
    response: createPageSchema(workspaceViewSchema),
    async handle({ gateway: { table }, query }) {
      const page = await readStoredPage(
        table,
        workspaceRegistry,
        workspaceRegistry.getPartition(DEPLOYMENT_SCOPE),
        query,
      );
      const items = await table.get(page.items.map(({ id }) => getManifestKey(id)));
      return {
        ...page,
        items: items.flatMap((item) => workspaceManifests.parse(item) ?? []).map(toWorkspaceView),
      };
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "",
    summary: "Read a workspace",
    access: "auditor",
    response: workspaceViewSchema,
    handle: async ({ workspace }) => toWorkspaceView(workspace),
  }),

  defineWorkspaceRoute({
    method: "patch",
    path: "",
    summary: "Suspend or resume a workspace, or set its quota or private hosts",
    access: "operator",
    action: "workspace.update",
    body: z.strictObject({
      status: statusSchema.optional(),
      quota: quotaSchema.nullish().describe("A rate limit that admins cannot change. null removes it."),
      privateHosts: z
        .array(privateHostSchema)
        .max(100)
        .optional()
        .describe("The allowlist of non-public hosts that admins may use."),
      allowCommands: z
        .boolean()
        .optional()
        .describe("Lets admins add and upgrade hosted commands. AWS only."),
    }),
    response: workspaceViewSchema,
    async handle({ gateway, workspace, body: { quota, ...fields }, audit }) {
      if (fields.allowCommands && gateway.commandHost === undefined) {
        throw new RequestError(
          "invalid",
          "allowCommands: this gateway cannot isolate commands. The setting needs an AWS deployment with the runner.",
        );
      }
      const manifestUpdate = { ...fields, ...(quota !== undefined && { quota: quota ?? undefined }) };
      audit.target = fields.status ?? Object.keys(manifestUpdate).join(", ");
      return toWorkspaceView(
        await changeWorkspace(gateway.table, workspace.id, () => ({ manifest: manifestUpdate })),
      );
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "",
    summary: "Permanently erase a suspended workspace",
    access: "operator",
    status: 202,
    query: z.strictObject({ confirm: z.string().optional().describe("Must equal the workspace's id.") }),
    async handle({ gateway, workspace, query }) {
      if (query.confirm !== workspace.id) {
        throw new RequestError(
          "invalid",
          `Erasing cannot be undone. To proceed, add ?confirm=${workspace.id}.`,
        );
      }
      await startErasure(gateway, workspace);
      gateway.telemetry.log("info", "A workspace is being erased.", { workspace: workspace.id });
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/maintenance",
    summary:
      "Run the workspace's scheduled maintenance now: seals, redactions, delivery, retention and search learning",
    access: "admin",
    response: z.object({
      complete: z
        .boolean()
        .describe(
          "False if the deadline passed before all records were sealed, redacted, delivered or expired: repeat the request.",
        ),
    }),
    async handle({ gateway, workspace, deadline }) {
      const { complete } = await runMaintenance(gateway, workspace, deadline);
      return { complete };
    },
  }),
];

function toWorkspaceView({
  id,
  createdAt,
  status,
  quota,
  privateHosts,
  allowCommands = false,
  serverCount,
  toolCount,
}: WorkspaceManifest): WorkspaceView {
  return { id, createdAt, status, quota, privateHosts, allowCommands, serverCount, toolCount };
}
