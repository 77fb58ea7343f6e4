import { Hono } from "hono";
import type { Gateway, RequestBindings } from "#core/gateway.ts";
import { CONFIGURATION_SCHEMA_PATH, getConfigurationJsonSchema } from "./configuration/schema.ts";
import { type CatalogRequestHandler, dispatchRoute } from "./dispatch.ts";
import { createOpenApiDocument } from "./openapi.ts";
import { createProblemResponse, toProblemResponse } from "./problem-details.ts";
import { traceAdminRequest } from "./request-telemetry.ts";
import type { AdminRoute } from "./route.ts";
import { approvalRoutes } from "./routes/approvals.ts";
import { auditRoutes } from "./routes/audit.ts";
import { auditRedactionRoutes } from "./routes/audit-redactions.ts";
import { auditSinkRoutes } from "./routes/audit-sinks.ts";
import { callRoutes } from "./routes/calls.ts";
import { configurationRoutes } from "./routes/configuration.ts";
import { connectionRoutes } from "./routes/connections.ts";
import { guardrailRoutes } from "./routes/guardrails.ts";
import { healthRoutes } from "./routes/health.ts";
import { importRoutes } from "./routes/import.ts";
import { keyRoutes } from "./routes/keys.ts";
import { learningRoutes } from "./routes/learning.ts";
import { policyPreviewRoutes } from "./routes/policy-preview.ts";
import { principalRoutes } from "./routes/principals.ts";
import { registryRoutes } from "./routes/registry.ts";
import { ruleRoutes } from "./routes/rules.ts";
import { serverRoutes } from "./routes/servers.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { settingsRoutes } from "./routes/settings.ts";
import { signInRoutes } from "./routes/sign-in.ts";
import { toolRoutes } from "./routes/tools.ts";
import { usageRoutes } from "./routes/usage.ts";
import { workspaceRoutes } from "./routes/workspaces.ts";

/** If two paths match a request, the earlier route handles it. */
export const ADMIN_ROUTES: readonly AdminRoute[] = [
  ...workspaceRoutes,
  ...settingsRoutes,
  ...principalRoutes,
  ...keyRoutes,
  ...serverRoutes,
  ...ruleRoutes,
  ...policyPreviewRoutes,
  ...guardrailRoutes,
  ...auditRedactionRoutes,
  ...auditRoutes,
  ...auditSinkRoutes,
  ...sessionRoutes,
  ...usageRoutes,
  ...signInRoutes,
  ...connectionRoutes,
  ...approvalRoutes,
  ...healthRoutes,
  ...importRoutes,
  ...registryRoutes,
  ...configurationRoutes,
  ...toolRoutes,
  ...learningRoutes,
  ...callRoutes,
];

export function createAdminApi(
  gateway: Gateway,
  forwardCatalogRequest?: CatalogRequestHandler,
): Hono<{ Bindings: RequestBindings }> {
  const api = new Hono<{ Bindings: RequestBindings }>().basePath("/api/v1");
  const toHonoPath = (route: AdminRoute): string => route.path.replace(/\{(\w+)\}/g, ":$1");

  api.get("/openapi.json", (context) =>
    context.json(createOpenApiDocument(ADMIN_ROUTES, gateway.platform.publicUrl)),
  );
  api.get(CONFIGURATION_SCHEMA_PATH, (context) => context.json(getConfigurationJsonSchema()));
  for (const route of ADMIN_ROUTES) {
    api.on(route.method, toHonoPath(route), (context) =>
      traceAdminRequest(gateway.telemetry, context.req.raw, `/api/v1${toHonoPath(route)}`, async (trace) => {
        const earlyResponse = await route.handleBeforeAuthentication?.(gateway, context.req.raw);
        return earlyResponse ?? dispatchRoute(gateway, route, context, trace, forwardCatalogRequest);
      }),
    );
  }

  for (const path of new Set(ADMIN_ROUTES.map(toHonoPath))) {
    const allowedMethods = ADMIN_ROUTES.filter((route) => toHonoPath(route) === path).map(({ method }) =>
      method.toUpperCase(),
    );
    api.all(path, () => {
      const response = createProblemResponse(
        405,
        `Method not allowed. This path accepts ${allowedMethods.join(", ")}.`,
      );
      response.headers.set("Allow", allowedMethods.join(", "));
      return response;
    });
  }

  api.onError((error) => toProblemResponse(gateway.telemetry, error));
  return api;
}
