import * as z from "zod";
import manifest from "#manifest" with { type: "json" };
import type { JsonObject } from "#util/json.ts";
import type { AdminRoute } from "./route.ts";

const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  errors: z
    .array(z.object({ field: z.string(), detail: z.string() }))
    .optional()
    .describe("The invalid fields of the body, query or path, each by its dotted path."),
});

/** Returns the OpenAPI 3.1 document for `routes`. */
export function createOpenApiDocument(routes: readonly AdminRoute[], publicUrl: string): JsonObject {
  const paths: Record<string, JsonObject> = {};
  for (const route of routes) {
    const path = `/api/v1${route.path}`;
    paths[path] = { ...paths[path], [route.method]: toOperation(route) };
  }

  return {
    openapi: "3.1.0",
    info: { title: "Toolgate admin API", version: manifest.version },
    servers: [{ url: publicUrl }],
    security: [{ key: [] }],
    paths,
    components: {
      securitySchemes: { key: { type: "http", scheme: "bearer" } },
      responses: {
        problem: {
          description: "An error, as RFC 9457 problem details.",
          content: toContent(problemSchema, "application/problem+json"),
        },
      },
    },
  };
}

function toOperation(route: AdminRoute): JsonObject {
  const pathParameters = [...route.path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const { properties = {}, required = [] } = route.query ? toInputJsonSchema(route.query) : {};
  const queryParameters = Object.entries(properties).map(([name, schema]) => ({
    name,
    in: "query",
    required: required.includes(name),
    schema,
  }));

  const successResponse = { description: "Success.", content: route.response && toContent(route.response) };
  return {
    operationId:
      `${route.method}${route.path.replace("/workspaces/{ws}", "/workspace").replace(/\W+/g, "_")}`.replace(
        /_$/,
        "",
      ),
    summary: route.summary,
    description: `Minimum role: ${route.access}.`,
    parameters: [...pathParameters, ...queryParameters],
    requestBody: route.body && { required: true, content: toContent(route.body) },
    responses: {
      [route.status ?? (route.response ? 200 : "2XX")]: successResponse,
      default: { $ref: "#/components/responses/problem" },
    },
  };
}

function toContent(schema: z.ZodType, mediaType = "application/json"): JsonObject {
  return { [mediaType]: { schema: toInputJsonSchema(schema) } };
}

function toInputJsonSchema(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return { ...z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }), $schema: undefined };
}
