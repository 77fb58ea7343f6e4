import * as z from "zod";
import { getBrowserSessionKeyIds, requireCaller } from "#admin/authentication.ts";
import { assertPreconditions, setEtagHeader } from "#admin/etags.ts";
import { createPageSchema, pageQuerySchema, paginate } from "#admin/pagination.ts";
import { defineDeploymentRoute, defineWorkspaceRoute, type RouteContext } from "#admin/route.ts";
import { grants, listActiveGrants } from "#auth/oauth/grants.ts";
import { classifyRequestOrigin, endBrowserSession } from "#auth/sign-in/browser-sessions.ts";
import {
  assertAuthorKeepsAccess,
  previewSignInChange,
  type SignInChange,
  signInPreviewSchema,
} from "#auth/sign-in/consequences.ts";
import {
  decryptProvider,
  getMaskedSignInSettings,
  getSignInRedirectUri,
  prepareSignInSettings,
  signInSchema,
} from "#auth/sign-in/settings.ts";
import type { Gateway } from "#core/gateway.ts";
import { ROLES, settingsSchema } from "#core/model/schemas.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { mayAccessHost, OPERATOR_NAME } from "#core/policy/caller.ts";
import { changeWorkspace } from "#core/servers/change-workspace.ts";
import { RequestError } from "#util/errors.ts";

/** The response-only fields of the SSO settings. They are ignored in a `PUT` body. */
const signInStateSchema = z.object({
  redirectUri: z.string().describe("The redirect URI to register with the provider."),
  problems: z
    .array(z.string())
    .optional()
    .describe("In the response to a PUT: the problems that prevent sign-in through the provider."),
});

const signInViewSchema = signInSchema.extend(signInStateSchema.shape);

export type { SignInPreview } from "#auth/sign-in/consequences.ts";
export type SignInView = z.infer<typeof signInViewSchema>;

const signInBodySchema = signInSchema.extend(signInStateSchema.partial().shape);

const currentUserViewSchema = z.object({
  principal: z.string(),
  role: z.enum([...ROLES, "operator"]),
  groups: z.array(z.string()),
  workspace: z.string().optional(),
  workspaceStatus: z.string().optional(),
  modes: settingsSchema.shape.modes,
  publicUrl: z.string(),
  signInKeyId: z
    .string()
    .optional()
    .describe("The API key that this browser session signed in with, if any."),
  hasHostAccess: z
    .boolean()
    .optional()
    .describe(
      "True in the browser session of the demo's sign-in link, which may set commands and private addresses.",
    ),
});
export type CurrentUserView = z.infer<typeof currentUserViewSchema>;

const clientViewSchema = z.object({
  id: z.string(),
  name: z.string(),
  url: z.string(),
  createdAt: z.string(),
  refreshedAt: z.string(),
});
export type ClientView = z.infer<typeof clientViewSchema>;

export const signInRoutes = [
  defineDeploymentRoute({
    method: "get",
    path: "/me",
    summary: "Get the principal of this API key or browser session",
    access: "member",
    response: currentUserViewSchema,
    async handle({ actor, gateway, request }): Promise<CurrentUserView> {
      const { publicUrl } = gateway.platform;
      if (actor === "operator") return { principal: OPERATOR_NAME, role: "operator", groups: [], publicUrl };

      const { name, role, groups } = actor.principal;
      return {
        principal: name,
        role,
        groups,
        workspace: actor.workspace.id,
        workspaceStatus: actor.workspace.status,
        modes: actor.workspace.rules.modes,
        signInKeyId: (await getBrowserSessionKeyIds(gateway, request))?.at(-1),
        hasHostAccess: actor.hasHostAccess,
        publicUrl,
      };
    },
  }),

  defineDeploymentRoute({
    method: "delete",
    path: "/me/session",
    summary: "Sign this browser out, even if its session has expired",
    access: "member",
    async handleBeforeAuthentication(gateway, request) {
      if (classifyRequestOrigin(gateway.platform.publicUrl, request) !== "same-origin") return undefined;
      return new Response(null, {
        status: 204,
        headers: { "Set-Cookie": await endBrowserSession(gateway, request) },
      });
    },
    async handle({ gateway, request, headers }) {
      headers.set("Set-Cookie", await endBrowserSession(gateway, request));
    },
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/sign-in",
    summary: "Read the single sign-on (SSO) settings",
    access: "auditor",
    response: signInViewSchema,
    handle(context) {
      setEtagHeader(context, context.workspace.rules.signIn);
      return loadSignInView(context.gateway, context.workspace);
    },
  }),

  defineWorkspaceRoute({
    method: "put",
    path: "/sign-in",
    summary: "Configure single sign-on (SSO) with an OpenID Connect (OIDC) provider",
    access: "admin",
    action: "sign-in.put",
    body: signInBodySchema,
    response: signInViewSchema,
    async handle(context) {
      const { gateway } = context;
      const workspace = await changeWorkspace(gateway.table, context.workspace.id, async (current) => {
        assertPreconditions(context, current.rules.signIn);
        const { signIn } = await prepareChange(context, current, context.body);
        return { rules: { signIn } };
      });

      const { checkProviderSettings } = await import("#auth/sign-in/oidc.ts");
      const provider = await decryptProvider(gateway, workspace);
      setEtagHeader(context, workspace.rules.signIn);
      return {
        ...(await loadSignInView(gateway, workspace)),
        problems: provider && (await checkProviderSettings(gateway, workspace, provider)),
      };
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/sign-in",
    summary: "Remove the SSO provider. Users who signed in through it lose access",
    access: "admin",
    action: "sign-in.delete",
    async handle(context) {
      await changeWorkspace(context.gateway.table, context.workspace.id, async (current) => {
        await prepareChange(context, current, undefined);
        assertPreconditions(context, current.rules.signIn);
        return { rules: { signIn: undefined } };
      });
    },
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/sign-in/preview",
    summary: "Show whose API keys and clients these SSO settings would stop. Changes nothing",
    access: "admin",
    body: signInBodySchema,
    response: signInPreviewSchema,
    handle: async (context) =>
      previewSignInChange(await prepareChange(context, context.workspace, context.body)),
  }),

  defineWorkspaceRoute({
    method: "post",
    path: "/sign-in/preview-removal",
    summary: "Show whose API keys and clients removing the SSO provider would stop. Changes nothing",
    access: "admin",
    response: signInPreviewSchema,
    handle: async (context) =>
      previewSignInChange(await prepareChange(context, context.workspace, undefined)),
  }),

  defineWorkspaceRoute({
    method: "get",
    path: "/clients",
    summary: "List the OAuth clients that you have authorized",
    access: "member",
    query: pageQuerySchema,
    response: createPageSchema(clientViewSchema),
    async handle({ gateway, actor, query }) {
      const views = (await listActiveGrants(gateway.table, requireCaller(actor))).map((grant) => ({
        id: grant.id,
        name: grant.client.name,
        url: gateway.platform.publicUrl + grant.resource,
        createdAt: new Date(grant.createdAt).toISOString(),
        refreshedAt: new Date(grant.issued.at(-1)?.at ?? grant.createdAt).toISOString(),
      }));
      return paginate(views, ({ createdAt, id }) => createdAt + id, query);
    },
  }),

  defineWorkspaceRoute({
    method: "delete",
    path: "/clients/{id}",
    summary: "Revoke an OAuth client's access",
    access: "member",
    action: "client.revoke",
    params: z.object({ id: z.string().max(64) }),
    async handle({ gateway, actor, workspace, params }) {
      await grants.update(
        gateway.table,
        grants.getKey(workspace.id, params.id, requireCaller(actor).principal.name),
        (grant) => {
          if (grant === undefined)
            throw new RequestError("not_found", "You have not authorized a client with this id.");
          return undefined;
        },
      );
    },
  }),
];

/** Validates the change to `body`, or the removal of the provider if it is `undefined`. Writes nothing. */
async function prepareChange(
  { gateway, actor }: RouteContext,
  workspace: Workspace,
  body: z.infer<typeof signInBodySchema> | undefined,
): Promise<SignInChange> {
  const author = actor === "operator" ? undefined : actor.principal;
  const change: SignInChange = { gateway, workspace, author, signIn: undefined };
  if (body !== undefined) {
    const { redirectUri: _, problems: __, ...settings } = body;
    change.signIn = await prepareSignInSettings(gateway, workspace, settings, mayAccessHost(actor));
  } else if (workspace.rules.signIn === undefined) {
    throw createNoProviderError(gateway, workspace);
  }
  await assertAuthorKeepsAccess(change);
  return change;
}

async function loadSignInView(gateway: Gateway, workspace: Workspace): Promise<SignInView> {
  const settings = await getMaskedSignInSettings(gateway, workspace);
  if (settings === undefined) throw createNoProviderError(gateway, workspace);
  return { ...settings, redirectUri: getSignInRedirectUri(gateway, workspace.id) };
}

function createNoProviderError(gateway: Gateway, workspace: Workspace): RequestError {
  const redirectUri = getSignInRedirectUri(gateway, workspace.id);
  return new RequestError(
    "not_found",
    `This workspace has no provider. To add one, register the redirect URI ${redirectUri} with it.`,
  );
}
