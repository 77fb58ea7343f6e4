import * as z from "zod";
import type { Gateway } from "#core/gateway.ts";
import type { Workspace } from "#core/model/workspace.ts";
import type { AdminAction } from "#core/pipeline/admin-actions.ts";
import type { Actor } from "#core/policy/caller.ts";
import type { BudgetAccount } from "#util/budget-account.ts";

/** The minimum role for a route. The operator may use every route, and an admin all except the operator's. */
export type MinimumRole = "operator" | "admin" | "auditor" | "member";

export interface RouteContext<Params = unknown, Query = unknown, Body = unknown> {
  gateway: Gateway;
  actor: Actor;
  params: Params;
  query: Query;
  body: Body;
  request: Request;
  /** When the response is due, in milliseconds since the epoch. */
  deadline: number;
  /** Holds a large tool result's reservation until the response has been sent. Absent for the operator. */
  budgetAccount?: BudgetAccount;
  /** The response headers. */
  headers: Headers;
  /**
   * For a route with an `action`: the `target` of its audit record. Defaults to the path parameters.
   * `changes` defaults to the differences that `changeWorkspace` commits.
   */
  audit: Pick<AdminAction, "recordId" | "target" | "changes"> & Readonly<Pick<AdminAction, "action">>;
}

interface RouteDefinition<Params, Query, Body, Result> {
  method: "get" | "put" | "post" | "patch" | "delete";
  /** `{name}` marks a path parameter. */
  path: string;
  summary: string;
  access: MinimumRole;
  params?: z.ZodType<Params>;
  query?: z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /**
   * The response body's schema, for the OpenAPI document and the handler's type. Without it, the handler
   * returns a `Response` or nothing.
   */
  response?: z.ZodType<Result>;
  status?: 201 | 202;
  /** For a route with an `action`: the fields that its audit record must have before the handler runs. */
  getAuditFields?(body: Body): { target: string; reason: string };
  /** Set if the route may fetch or parse upstream catalogs. `toolgate serve` runs those on its catalog thread. */
  loadsCatalogs?: true;
  /** Exempts a request from `loadsCatalogs`, so that it does not wait for the catalog thread or its throttle. */
  changesOnlySettings?(
    context: { gateway: Gateway; workspace: Workspace; params: Params },
    parseBody: () => Promise<Body>,
  ): Promise<boolean>;
  /** Runs before authentication, and so also for a request whose credential is invalid. `undefined` continues. */
  handleBeforeAuthentication?(gateway: Gateway, request: Request): Promise<Response | undefined>;
}

type HandlerResult<Result> = Promise<NoInfer<Result> | Response>;

/** An admin API operation. Its validation, audit record and OpenAPI entry derive from this definition. */
export interface AdminRoute<Params = unknown, Query = unknown, Body = unknown, Result = unknown>
  extends RouteDefinition<Params, Query, Body, Result> {
  scope: "deployment" | "workspace";
  action?: string;
  handle(context: RouteContext<Params, Query, Body> & { workspace?: Workspace }): HandlerResult<Result>;
}

/** A route under `/api/v1/workspaces/{ws}`. */
export function defineWorkspaceRoute<Params, Query, Body, Result = void>(
  route: RouteDefinition<Params, Query, Body, Result> & {
    /** The action in the audit record, such as `policy.put`. Every mutating route has one. */
    action?: string;
    handle(context: RouteContext<Params, Query, Body> & { workspace: Workspace }): HandlerResult<Result>;
  },
): AdminRoute<Params, Query, Body, Result> {
  return { ...route, scope: "workspace", path: `/workspaces/{ws}${route.path}` };
}

/** A route under `/api/v1` that belongs to no workspace. */
export function defineDeploymentRoute<Params, Query, Body, Result = void>(
  route: RouteDefinition<Params, Query, Body, Result> & {
    handle(context: RouteContext<Params, Query, Body>): HandlerResult<Result>;
  },
): AdminRoute<Params, Query, Body, Result> {
  return { ...route, scope: "deployment" };
}

/** Makes response-only fields optional and `readOnly`, so that a `GET` response is a valid `PUT` body. */
export function toReadOnlyFields<Shape extends Record<string, z.ZodType>>(
  responseFieldsSchema: z.ZodObject<Shape>,
): { [Field in keyof Shape]: z.ZodOptional<Shape[Field]> } {
  const { shape } = responseFieldsSchema.partial();
  for (const field of Object.values<z.ZodType>(shape)) field.register(z.globalRegistry, { readOnly: true });
  return shape;
}
