import { createAdminApi } from "#admin/api.ts";
import type { CatalogRequestHandler } from "#admin/dispatch.ts";
import { createAuthRoutes } from "#auth/routes.ts";
import type { Gateway } from "#core/gateway.ts";
import { assertSameOrigin } from "#core/policy/origin.ts";
import { createStudioRoutes } from "#studio/routes.ts";
import { type Application, createBaseApplication } from "./base.ts";

/** Creates the application that serves the admin API, sign-in and Studio. */
export function createAdminApplication(
  gateway: Gateway,
  forwardCatalogRequest?: CatalogRequestHandler,
): Application {
  return createBaseApplication(gateway)
    .use("/api/*", ({ req }, next) => {
      assertSameOrigin(gateway.platform, req.header("Origin"), req.url);
      return next();
    })
    .route("/", createAdminApi(gateway, forwardCatalogRequest))
    .route("/", createAuthRoutes(gateway))
    .route("/", createStudioRoutes());
}
