import * as z from "zod";
import { TOOL_MODES } from "#core/client-setup.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";

const createSlugSchema = (subject: string): z.ZodString =>
  z.string().regex(/^[a-z0-9-]{1,64}$/, `${subject} is 1 to 64 of a-z, 0-9 and -`);

export const workspaceIdSchema = createSlugSchema("A workspace's id");

export const serverNameSchema = createSlugSchema("A server's name").refine(
  (name) => name !== "mcp",
  "The name mcp is reserved for the gateway's own tools",
);

export const ruleIdSchema = z
  .string()
  .regex(
    /^[A-Za-z0-9][\w.-]{0,63}$/,
    "must be 1 to 64 letters, digits, hyphens, underscores and dots, starting with a letter or digit",
  );

/** Normalizes to NFC: accented letters have two Unicode encodings, and a deny policy must match both. */
const createLabelSchema = (subject: string, maxLength: number): z.ZodString =>
  z
    .string()
    .trim()
    .normalize("NFC")
    .min(1)
    .max(maxLength)
    .regex(/^[^\p{Cc}\p{Cs}]*$/u, `${subject} must not contain control characters`);

export const principalNameSchema = createLabelSchema("A principal's name", 128).regex(
  /^(?!\(|\.\.?$)/,
  "A principal's name is not . or .., and does not start with (",
);
export const groupNameSchema = createLabelSchema("A group's name", 256);

export const ROLES = ["admin", "auditor", "member"] as const;
export const roleSchema = z.enum(ROLES);
export type Role = z.infer<typeof roleSchema>;

export const httpUrlSchema = z
  .url({ protocol: /^https?$/, error: "Expected a URL that starts with http:// or https://" })
  .max(4096)
  .refine(
    (url) => !URL.canParse(url) || new URL(url).username + new URL(url).password === "",
    "Remove the user name and password from the URL, and send them in an Authorization header",
  );

const SUBJECT_PATTERN = "(?:\\*|(?:principal|group):\\S.*|role:(?:admin|auditor|member))";
const SUBJECT_HELP = "Expected *, principal:NAME, group:NAME or role: with admin, auditor or member";

const subjectsSchema = z
  .array(createLabelSchema("A name", 300).regex(new RegExp(`^${SUBJECT_PATTERN}$`), SUBJECT_HELP))
  .max(1000);

const approversSchema = z
  .array(
    createLabelSchema("A name", 300).regex(
      new RegExp(`^(?:self|${SUBJECT_PATTERN})$`),
      `${SUBJECT_HELP}, or self`,
    ),
  )
  .min(1)
  .max(1000);

const toolPatternsSchema = z
  .array(
    z
      .string()
      .trim()
      .regex(/^[\w*-]{1,256}$/, "Expected a full name such as github__create_issue, with * as wildcard"),
  )
  .min(1)
  .max(5000);

export const policySchema = z.strictObject({
  effect: z
    .enum(["allow", "deny", "approve", "set"])
    .describe(
      "A call needs a matching allow and no matching deny. approve also requires an approval. set fixes arguments.",
    ),
  who: subjectsSchema
    .min(1)
    .describe("The subjects it applies to: *, principal:NAME, group:NAME, role:NAME."),
  except: subjectsSchema.optional().describe("The subjects it excludes."),
  tools: toolPatternsSchema.describe(
    "Full names of tools and prompts, or SERVER__resources. * is a wildcard.",
  ),
  when: z.string().min(1).max(2000).optional().describe("A CEL condition over args, tool and principal."),
  approvers: approversSchema
    .optional()
    .describe("The subjects who can approve, for the approve effect. Defaults to admins."),
  arguments: z
    .record(z.string(), z.unknown())
    .optional()
    .describe("For the set effect: the values of arguments that the caller can neither see nor change."),
  message: z
    .string()
    .trim()
    .min(1)
    .max(1000)
    .optional()
    .describe("Tells an agent whose call is refused what to do instead."),
});
export type Policy = z.infer<typeof policySchema>;

export const quotaSchema = z.strictObject({
  calls: z.int().min(0).describe("The maximum number of requests per window."),
  windowSeconds: z
    .int()
    .min(1)
    .max(366 * 86_400)
    .describe("The length of the fixed window."),
  per: z.enum(["principal", "workspace"]).optional().describe("Defaults to workspace."),
});
export type Quota = z.infer<typeof quotaSchema>;

export const rateLimitSchema = quotaSchema.extend({
  per: z
    .enum(["principal", "workspace"])
    .describe("Whether requests are counted per principal or per workspace."),
  who: subjectsSchema.min(1).optional().describe("The subjects it applies to. Defaults to everyone."),
  tools: toolPatternsSchema.optional().describe("Counts only calls to these tools."),
});
export type RateLimit = z.infer<typeof rateLimitSchema>;

const webhookSchema = z.strictObject({
  url: httpUrlSchema,
  secret: z
    .string()
    .min(1)
    .max(1024)
    .optional()
    .describe("The signing secret for deliveries. Generated if omitted."),
});

const maxResultBytesSchema = z
  .int()
  .positive()
  .describe("A larger tool result is stored, and the agent gets a preview and reads it in pages.");

const asyncAfterSecondsSchema = z
  .number()
  .min(0)
  .max(SIZE_LIMITS.callSeconds)
  .describe("A call that takes longer continues in the background, and the agent collects its result.");

export const settingsSchema = z.strictObject({
  requireSession: z
    .boolean()
    .default(false)
    .describe("Reject tool calls that have no session with an objective."),
  learnFromUse: z.boolean().default(true).describe("Let searches that led to a call improve the ranking."),
  maxResultBytes: maxResultBytesSchema.nullish(),
  modes: z
    .array(z.enum(TOOL_MODES))
    .min(1)
    .max(TOOL_MODES.length)
    .optional()
    .describe("The enabled modes. Defaults to all."),
  webhook: z
    .union([httpUrlSchema, webhookSchema])
    .nullish()
    .describe("Receives events for pending approvals, pending changes and failing servers."),
  retentionDays: z
    .int()
    .min(1)
    .max(36_500)
    .nullish()
    .describe(
      "Delete audit records after this many days. A shorter period takes effect after 7 days. By default none is deleted.",
    ),
});
export type SettingsInput = z.infer<typeof settingsSchema>;

export const headerNameSchema = z.string().regex(/^[\w!#$%&'*+.^`|~-]{1,128}$/, "Not a valid header name");
export const headerValueSchema = z
  .string()
  .trim()
  .regex(/^[\t\x20-\x7e]{0,16384}$/, "A header's value is one line of printable ASCII");

const scopesSchema = z.array(z.string().regex(/^[!#-[\]-~]+$/, "A scope has no spaces or quotes")).max(100);
const clientCredentialSchema = z.string().min(1).max(4096);

/** Parameters of the OAuth protocol itself, which `tokenParams` and `authorizationParams` cannot set. */
const RESERVED_OAUTH_PARAMETER =
  /^(?:client_(?:id|secret|assertion(?:_type)?)|code(?:_verifier|_challenge(?:_method)?)?|grant_type|redirect_uri|refresh_token|request(?:_uri)?|resource|response_(?:type|mode)|scope|state)$/i;

const oauthParamsSchema = z
  .record(z.string().regex(/^[\w.:[\]-]{1,128}$/, "Not a valid parameter name"), z.string().max(4096))
  .superRefine((params, context) => {
    for (const name of Object.keys(params).filter((key) => RESERVED_OAUTH_PARAMETER.test(key))) {
      const message = `The gateway sets the OAuth parameter ${name} itself`;
      context.addIssue({ code: "custom", path: [name], message });
    }
  });

const headersSchema = z.record(headerNameSchema, headerValueSchema);
const fixedHeadersSchema = headersSchema.optional().describe("Sent with every request, for every user.");

const oauthFields = {
  tokenUrl: httpUrlSchema.optional(),
  scopes: scopesSchema.optional(),
  resource: z
    .union([z.string().min(1).max(4096), z.literal(false)])
    .optional()
    .describe("Replaces the OAuth resource parameter. false omits it."),
  tokenParams: oauthParamsSchema.optional().describe("Additional parameters of each token request."),
  headers: fixedHeadersSchema,
};

const serverAuthSchema = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("none"), headers: fixedHeadersSchema }),
  z.strictObject({ type: z.literal("headers"), headers: headersSchema }),
  z.strictObject({
    type: z.literal("oauth-client"),
    clientId: clientCredentialSchema,
    clientSecret: clientCredentialSchema,
    ...oauthFields,
  }),
  z.strictObject({
    type: z.literal("user-token"),
    header: headerNameSchema.optional(),
    env: z
      .string()
      .regex(/^[A-Za-z_]\w{0,127}$/, "Not a valid variable name")
      .optional()
      .describe("For a command: the environment variable that receives each user's token."),
    headers: fixedHeadersSchema,
  }),
  z.strictObject({
    type: z.literal("user-oauth"),
    clientId: clientCredentialSchema.optional(),
    clientSecret: clientCredentialSchema.optional(),
    authorizationUrl: httpUrlSchema.optional(),
    authorizationParams: oauthParamsSchema
      .optional()
      .describe("Additional parameters of the authorization request."),
    ...oauthFields,
  }),
]);
export type ServerAuth = z.infer<typeof serverAuthSchema>;

const categorySchema = createLabelSchema("A category", 100);

const toolSettingsSchema = z.strictObject({
  description: z
    .string()
    .max(SIZE_LIMITS.textCharacters)
    .optional()
    .describe("Replaces the upstream description."),
  keywords: z.array(z.string().max(200)).max(50).optional().describe("Additional search keywords."),
  category: categorySchema.optional(),
  pinned: z.boolean().optional().describe("Listed directly in every mode."),
  disabled: z.boolean().optional().describe("Hidden from everyone."),
  readOnly: z.boolean().optional().describe("Overrides the server's readOnlyHint."),
  recordArguments: z
    .array(z.string().min(1).max(200))
    .max(10)
    .optional()
    .describe("The top-level arguments that a call's audit record keeps, masked and truncated."),
  asyncAfterSeconds: asyncAfterSecondsSchema.optional(),
  maxResultBytes: maxResultBytesSchema.optional(),
});
export type ToolSettings = z.infer<typeof toolSettingsSchema>;

const processArgumentSchema = z
  .string()
  .max(32_768)
  .regex(/^[^\0]*$/, "Must not contain a NUL character");

export const serverSchema = z.strictObject({
  url: httpUrlSchema.optional().describe("A remote MCP server."),
  command: processArgumentSchema
    .min(1)
    .optional()
    .describe("An MCP server on stdio. For the operator only, unless the workspace has allowCommands."),
  args: z.array(processArgumentSchema).max(200).optional(),
  env: z.record(z.string().regex(/^[^=\0]+$/, "Not a valid variable name"), processArgumentSchema).optional(),
  cwd: processArgumentSchema
    .min(1)
    .optional()
    .describe("The command's working directory. Defaults to the gateway's."),
  ephemeral: z
    .boolean()
    .optional()
    .describe("Accepts that the command can lose its files and memory between calls. Required on AWS."),
  openapi: z
    .strictObject({
      url: httpUrlSchema.optional(),
      document: z.union([z.record(z.string(), z.unknown()), z.string()]).optional(),
      baseUrl: httpUrlSchema.optional(),
    })
    .optional()
    .describe("An OpenAPI 3 or Swagger 2.0 service: the url of its description or the document itself."),
  title: z.string().max(200).optional().describe("Defaults to the upstream value."),
  description: z
    .string()
    .max(SIZE_LIMITS.textCharacters)
    .optional()
    .describe("Defaults to the upstream value."),
  category: categorySchema.optional(),
  owner: principalNameSchema
    .nullish()
    .describe(
      "The only principal who can use the server. null shares it. If omitted, the owner is unchanged.",
    ),
  auth: serverAuthSchema.default({ type: "none" }),
  timeoutSeconds: z.number().positive().optional().describe("The timeout for each call."),
  asyncAfterSeconds: asyncAfterSecondsSchema.optional(),
  maxResultBytes: maxResultBytesSchema.optional(),
  changes: z
    .enum(["review", "accept"])
    .default("review")
    .describe("Whether changed tools require an admin's review."),
  tools: z.record(z.string(), toolSettingsSchema).optional().describe("Settings by upstream tool name."),
});
export type ServerDefinition = z.infer<typeof serverSchema>;
