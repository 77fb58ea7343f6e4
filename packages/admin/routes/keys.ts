import * as z from "zod";
import { getBrowserSessionKeyIds } from "#admin/authentication.ts";
import { createPageSchema, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { defineWorkspaceRoute } from "#admin/route.ts";
import { disconnectAllAccounts } from "#auth/accounts.ts";
import {
  apiKeys,
  getIssuerChain,
  issueApiKey,
  listPrincipalKeys,
  type StoredApiKey,
} from "#auth/api-keys.ts";
import { revokeApiKey } from "#auth/key-revocation.ts";
import { keyUses } from "#auth/key-usage.ts";
import { createInvalidCredentialError } from "#auth/verify-credential.ts";
import type { Gateway } from "#core/gateway.ts";
import {
  groupNameSchema,
  principalNameSchema,
  type Role,
  roleSchema,
  ruleIdSchema,
} from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { Actor, Caller } from "#core/policy/caller.ts";
import {
  createPrincipal,
  type Principal,
  principalIndex,
  validatePrincipalName,
} from "#core/policy/principals.ts";
import { findToolset } from "#core/policy/scope.ts";
import { listAllItems } from "#storage/list-all.ts";
import type { Table } from "#storage/table.ts";
import { RequestError } from "#util/errors.ts";

const keyRequestSchema = z.strictObject({
  principal: principalNameSchema
    .optional()
    .describe("Defaults to the caller. An admin may name another principal, or a new one."),
  role: roleSchema.optional().describe("For a new principal. Defaults to member."),
  groups: z.array(groupNameSchema).max(500).optional().describe("For a new principal."),
  expiresAt: z.iso
    .datetime({ offset: true })
    .refine((time) => Date.parse(time) > Date.now(), "Expected a time in the future")
    .optional(),
  label: z.string().trim().max(100).optional().describe("What the key is for."),
  agent: z
    .boolean()
    .optional()
    .describe("An agent key works only at the MCP endpoint, and has the member role even for an admin."),
  toolset: ruleIdSchema.optional().describe("Restricts the key to this toolset on every URL. Implies agent."),
  access: z
    .literal("read")
    .optional()
    .describe("Restricts the key to read-only tools on every URL. Implies agent."),
});
type KeyRequest = z.infer<typeof keyRequestSchema>;

const keyViewSchema = z.object({
  id: z.string(),
  principal: z.string(),
  label: z.string().optional(),
  agent: z.boolean().optional(),
  toolset: z.string().optional(),
  access: z.literal("read").optional(),
  lastUsedAt: z.string().optional().describe("When the key was last used, to within 15 minutes."),
  createdAt: z.string(),
  createdBy: z.string().optional().describe("The id of the key with which this key was issued."),
  expiresAt: z.string().optional(),
});
export type KeyView = z.infer<typeof keyViewSchema>;

const issuedKeySchema = z.object({ id: z.string(), key: z.string() });
type IssuedKey = z.infer<typeof issuedKeySchema>;

export const keyRoutes = [
  defineWorkspaceRoute({
    method: "get",
    path: "/keys",
    summary: "List API keys, without their secrets. Members get only their own",
    access: "member",
    query: pageQuerySchema.extend({ principal: principalNameSchema.optional() }),
    response: createPageSchema(keyViewSchema),
    async handle({ gateway: { table }, actor, workspace, query }) {
      const visibleKeys = await listVisibleKeys(table, workspace.id, actor, query.principal);
      const page = paginate(visibleKeys, ({ createdAt, id }) => createdAt + id, query);
      const useItems = await table.get(page.items.map(({ id }) => keyUses.getKey(workspace.id, id)));
      return {
        ...page,
        items: page.items.map((key, index) => toKeyView(key, keyUses.parse(useItems[index]))),
      };
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/keys",
    summary:
      "Issue an API key, which is returned once. Issuing one for another principal disconnects their accounts",
    access: "member",
    action: "key.create",
    status: 201,
    body: keyRequestSchema,
    response: issuedKeySchema,
    async handle({ gateway, actor, workspace, body, audit, request }) {
      const name = body.principal ?? (actor === "operator" ? undefined : actor.principal.name);
      if (name === undefined) throw new RequestError("invalid", "principal: required (string).");
      audit.target = name;

      if (!isOwnerOrHasRole(["admin"], actor, name)) {
        throw new RequestError("forbidden", "Only an admin may issue a key for someone else.");
      }
      validateKeyScope(workspace, body);

      const parentKey = await loadRequestKey(gateway, actor, request);
      return actor !== "operator" && actor.principal.name === name
        ? issueOwnKey(gateway, actor, body, parentKey)
        : issueKeyForPrincipal(gateway, workspace.id, name, body, parentKey);
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/keys/{id}",
    summary:
      "Revoke an API key, its browser sessions and OAuth clients and, unless the request uses one of them, the keys issued with it",
    access: "member",
    action: "key.revoke",
    params: z.object({ id: z.string().max(64) }),
    async handle({ gateway: { table }, actor, workspace, params }) {
      const key = await apiKeys.get(table, apiKeys.getKey(workspace.id, params.id));
      if (key === undefined) throw new RequestError("not_found", `API key "${params.id}" does not exist.`);
      if (!isOwnerOrHasRole(["admin"], actor, key.principal)) {
        throw new RequestError("forbidden", "Only an admin may revoke someone else's key.");
      }
      await revokeApiKey(table, workspace.id, key.id, actor === "operator" ? undefined : actor.keyId);
    },
  }),
];

async function listVisibleKeys(
  table: Table,
  workspaceId: string,
  actor: Actor,
  requestedOwner: string | undefined,
): Promise<StoredApiKey[]> {
  const isMember = actor !== "operator" && actor.principal.role === "member";
  const owner = requestedOwner ?? (isMember ? actor.principal.name : undefined);
  if (owner === undefined) return listAllItems(table, apiKeys, apiKeys.getPartition(workspaceId));

  return isOwnerOrHasRole(["admin", "auditor"], actor, owner)
    ? listPrincipalKeys(table, workspaceId, owner)
    : [];
}

function validateKeyScope(workspace: Workspace, { agent, toolset, access }: KeyRequest): void {
  if (agent === false && (toolset ?? access) !== undefined) {
    throw new RequestError("invalid", "agent: a key with toolset or access is always an agent key.");
  }
  if (toolset !== undefined && findToolset(workspace, toolset) === undefined) {
    throw new RequestError("invalid", `toolset: there is no toolset "${toolset}".`);
  }
}

/** Returns the API key that authenticated `request`. The operator and a keyless browser session have none. */
async function loadRequestKey(
  gateway: Gateway,
  actor: Actor,
  request: Request,
): Promise<StoredApiKey | undefined> {
  if (actor === "operator") return undefined;

  const key = await apiKeys.get(gateway.table, apiKeys.getKey(actor.workspace.id, actor.keyId));
  if (key !== undefined || (await getBrowserSessionKeyIds(gateway, request))?.length === 0) return key;
  throw createInvalidCredentialError();
}

async function issueOwnKey(
  { table }: Gateway,
  { workspace, principal }: Caller,
  request: KeyRequest,
  parentKey: StoredApiKey | undefined,
): Promise<IssuedKey> {
  if (principal.role !== "admin" && changesRoleOrGroups(principal, request)) {
    throw new RequestError("forbidden", "Only an admin may set a role or groups.");
  }
  assertSameRoleAndGroups(principal, request);

  const { expiresAt = parentKey?.expiresAt } = request;
  if (parentKey?.expiresAt !== undefined && Date.parse(expiresAt ?? "") > Date.parse(parentKey.expiresAt)) {
    throw new RequestError(
      "forbidden",
      `expiresAt: a key cannot outlive the key that issues it, which expires at ${parentKey.expiresAt}.`,
    );
  }
  return issueApiKey(table, workspace.id, principal, { ...request, expiresAt, parent: parentKey });
}

async function issueKeyForPrincipal(
  gateway: Gateway,
  workspaceId: string,
  name: string,
  request: KeyRequest,
  parentKey: StoredApiKey | undefined,
): Promise<IssuedKey> {
  const principal = await principalIndex.update(
    gateway.table,
    workspaceId,
    name,
    (current) =>
      current ??
      createPrincipal(validatePrincipalName(gateway.platform, name), request.role, [
        ...new Set(request.groups),
      ]),
  );
  if (principal.provider !== undefined) {
    throw new RequestError(
      "forbidden",
      `Principal "${name}" signs in through SSO, so only they can issue their API keys.`,
    );
  }
  assertSameRoleAndGroups(principal, request);

  // The admin receives the new key, and could otherwise use the principal's connected accounts with it.
  await disconnectAllAccounts(gateway.table, workspaceId, name);
  return issueApiKey(gateway.table, workspaceId, principal, { ...request, parent: parentKey });
}

/**
 * A key has all the permissions of its principal, so a request for another role or other groups must not
 * appear to succeed.
 */
function assertSameRoleAndGroups(principal: Principal, request: KeyRequest): void {
  if (changesRoleOrGroups(principal, request)) {
    throw new RequestError(
      "conflict",
      `Principal "${principal.name}" exists with another role or other groups. Omit role and groups, or update the principal first.`,
    );
  }
}

function changesRoleOrGroups(
  principal: Principal,
  { role = principal.role, groups = principal.groups }: KeyRequest,
): boolean {
  const hasSameGroups =
    new Set(groups).size === principal.groups.length &&
    groups.every((group) => principal.groups.includes(group));
  return role !== principal.role || !hasSameGroups;
}

function isOwnerOrHasRole(roles: readonly Role[], actor: Actor, owner: string): boolean {
  return actor === "operator" || actor.principal.name === owner || roles.includes(actor.principal.role);
}

function toKeyView(key: StoredApiKey, lastUsedAt: string | undefined): KeyView {
  const { id, principal, label, agent, toolset, access, createdAt, expiresAt } = key;
  return {
    id,
    principal,
    label,
    agent,
    toolset,
    access,
    createdAt,
    createdBy: getIssuerChain(key).at(-1),
    lastUsedAt,
    expiresAt,
  };
}
