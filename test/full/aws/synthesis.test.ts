import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { SCHEDULE_INTERVAL_MINUTES } from "#core/jobs/scheduler.ts";
import { getRoleStatements, isPermissionAllowed } from "#test/support/aws/iam.ts";
import {
  ACCOUNT,
  CUSTOM_DOMAIN,
  getTemplateResources,
  REGION,
  synthesizeTemplate,
} from "#test/support/aws/template.ts";

const KEY_ARN_PREFIX = `arn:aws:kms:${REGION}:${ACCOUNT}:key/11111111-2222-3333-4444-55555555555`;

const OPTIONS = {
  defaults: {},
  domain: { ...CUSTOM_DOMAIN, hostedZoneId: "Z0123456789ABCDEFGHIJ", search: "serverless", runner: "false" },
  network: {
    vpcId: "vpc-0123456789abcdef0",
    subnetIds: "subnet-0123456789abcdef0, subnet-0123456789abcdef1",
    search: "none",
    alarmEmail: "on-call@example.com",
    logRetentionDays: "90",
    auditArchiveBucket: "audit-archive",
    requestsPerSecond: "4000",
  },
  restored: {
    ...CUSTOM_DOMAIN,
    stackName: "Tools",
    vpcId: "vpc-0123456789abcdef0",
    subnetIds: "subnet-0123456789abcdef0",
    securityGroupIds: "sg-0123456789abcdef0",
    searchInstanceType: "m7g.large.search",
    searchNodeCount: "3",
    memorySize: "2048",
    packageBucket: "old-packages",
    runnerLayers: `arn:aws:lambda:${REGION}:${ACCOUNT}:layer:uv:1`,
    workerConcurrency: "2",
    configTable: "old-config",
    stateTable: "old-state",
    auditTable: "old-audit",
    wrappingKeyArn: `${KEY_ARN_PREFIX}1`,
    signingKeyArn: `${KEY_ARN_PREFIX}2`,
  },
};

const syntheses = {};
const getResources = (option, type) => getTemplateResources(syntheses[option].template, `AWS::${type}`);
const getProperties = (option, type) => getResources(option, type).map(({ Properties }) => Properties);
const getFunction = (option, name) =>
  getResources(option, "Lambda::Function").find(({ id }) => id.includes(name)).Properties;

beforeAll(async () => {
  for (const [name, context] of Object.entries(OPTIONS)) {
    const { directory, template } = await synthesizeTemplate(context);
    const report = await readFile(join(directory, "validation-report.json"), "utf8");
    syntheses[name] = { template, report: JSON.parse(report) };
    await rm(directory, { recursive: true });
  }
});

describe.each(Object.keys(OPTIONS))("with the options for %s", (option) => {
  test("template validation and cdk-nag report no violations", () => {
    expect(syntheses[option].report.pluginReports).toEqual([]);
  });

  test("there are five functions on Node 26 and arm64, each with its own role and no reserved concurrency", () => {
    const functions = getProperties(option, "Lambda::Function");

    expect(new Set(functions.map(({ Role }) => Role)).size).toBe(option === "domain" ? 4 : 5);
    for (const settings of functions) {
      expect(settings).toMatchObject({ Runtime: "nodejs26.x", Architectures: ["arm64"] });
      expect(settings.ReservedConcurrentExecutions).toBeUndefined();
    }
  });

  test("only the functions that run maintenance may delete audit records, and mcp may not write configuration", () => {
    const tables = getFunction(option, "mcp").Environment.Variables;
    const getTableArn = (name) =>
      name.startsWith("old-") ? `arn:aws:dynamodb:${REGION}:${ACCOUNT}:table/${name}` : `${name}.Arn`;
    const getAllowedWrites = (name, table) =>
      ["PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem", "PartiQLDelete", "UpdateTimeToLive"].filter(
        (action) =>
          isPermissionAllowed(getRoleStatements(syntheses[option].template, getFunction(option, name).Role), [
            `dynamodb:${action}`,
            getTableArn(tables[`TOOLGATE_${table}_TABLE`]),
          ]),
      );

    expect(getAllowedWrites("mcp", "CONFIG")).toEqual([]);
    expect(getAllowedWrites("executor", "CONFIG")).toEqual([]);
    expect(getAllowedWrites("executor", "AUDIT")).toEqual(["PutItem"]);
    expect(getAllowedWrites("mcp", "AUDIT")).toEqual(["PutItem"]);
    expect(getAllowedWrites("admin", "AUDIT")).toEqual(["PutItem", "DeleteItem"]);
    expect(getAllowedWrites("worker", "AUDIT")).toEqual(["PutItem", "DeleteItem", "BatchWriteItem"]);
  });

  test("there are no circular dependencies", () => {
    const { Resources } = JSON.parse(syntheses[option].template);
    const unresolvedResources = new Map(
      Object.entries(Resources).map(([id, resource]) => [id, JSON.stringify(resource)]),
    );

    for (let previousSize = 0; previousSize !== unresolvedResources.size;) {
      previousSize = unresolvedResources.size;
      for (const [id, text] of unresolvedResources) {
        if (
          ![...unresolvedResources.keys()].some((otherId) => otherId !== id && text.includes(`"${otherId}"`))
        )
          unresolvedResources.delete(id);
      }
    }
    expect([...unresolvedResources.keys()]).toEqual([]);
  });
});

test("tables and KMS keys are retained, and tables have point-in-time recovery", () => {
  const tables = getResources("defaults", "DynamoDB::Table");

  expect(
    [...tables, ...getResources("defaults", "KMS::Key")].map(({ DeletionPolicy }) => DeletionPolicy),
  ).toEqual([...Array(3).fill("Retain"), ...Array(2).fill("RetainExceptOnCreate")]);
  for (const { id, Properties } of tables) {
    expect(Properties.BillingMode).toBe("PAY_PER_REQUEST");
    expect(Properties.PointInTimeRecoverySpecification.PointInTimeRecoveryEnabled).toBe(true);
    expect(Properties.TimeToLiveSpecification?.AttributeName).toBe(id.includes("Audit") ? undefined : "ttl");
  }
});

test("the executor runs for 15 minutes, and its invocations are never retried", () => {
  expect(getFunction("defaults", "executor").Timeout).toBe(900);
  expect(
    getResources("defaults", "Lambda::EventInvokeConfig").find(({ id }) => id.includes("executor"))
      .Properties,
  ).toMatchObject({ MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 });
});

test("the search domain denies all principals but the three roles", () => {
  const [{ AccessPolicies }] = getProperties("defaults", "OpenSearchService::Domain");
  const roles = ["mcp", "admin", "worker"].map((name) => getFunction("defaults", name).Role);

  expect(AccessPolicies.Statement).toMatchObject([
    { Effect: "Deny", Condition: { ArnNotEquals: { "aws:PrincipalArn": roles } } },
  ]);
});

test("the HTTP API may invoke admin for its default route, whose ARN has no path", () => {
  const { SourceArn } = getProperties("defaults", "Lambda::Permission").find(({ FunctionName }) =>
    FunctionName.includes("admin"),
  );

  expect(SourceArn).toMatch(/HttpApi\w+\/\*\/\*$/);
});

test("the schedule matches the interval in the code, and the visibility timeout is six worker timeouts", () => {
  const queue = getProperties("defaults", "SQS::Queue").find(({ RedrivePolicy }) => RedrivePolicy);

  expect(getProperties("defaults", "Events::Rule")[0].ScheduleExpression).toBe(
    `rate(${SCHEDULE_INTERVAL_MINUTES} minutes)`,
  );
  expect(queue.VisibilityTimeout).toBe(6 * getFunction("defaults", "worker").Timeout);
});

test("a custom domain creates a REST API that streams for 15 minutes and disables the default endpoint", () => {
  for (const { Integration } of getProperties("domain", "ApiGateway::Method")) {
    expect(Integration).toMatchObject({ ResponseTransferMode: "STREAM", TimeoutInMillis: 900_000 });
    expect(Integration.Uri).toMatch(/2021-11-15.*response-streaming-invocations$/);
  }
  expect(getProperties("domain", "ApiGateway::RestApi")[0].DisableExecuteApiEndpoint).toBe(true);
  expect(getProperties("domain", "Route53::RecordSet")[0].Name).toBe("tools.example.com.");
  expect(getFunction("domain", "mcp").Environment.Variables).toMatchObject({
    TOOLGATE_PUBLIC_URL: "https://tools.example.com",
    TOOLGATE_OPENSEARCH_SERVICE: "aoss",
  });
});

test("the runner is outside the VPC and has its layers, and runner: false omits it", () => {
  expect(getFunction("restored", "runner").VpcConfig).toBeUndefined();
  expect(getFunction("restored", "runner").Layers).toEqual([OPTIONS.restored.runnerLayers]);
  expect(syntheses.domain.template).not.toMatch(/runner|Packages/i);
});

test("the default throttle and worker concurrency fit a new account's lowest quotas", () => {
  expect(getProperties("defaults", "ApiGatewayV2::Stage")[0].DefaultRouteSettings.ThrottlingBurstLimit).toBe(
    1250,
  );
  expect(getProperties("defaults", "Lambda::EventSourceMapping")[0].ScalingConfig.MaximumConcurrency).toBe(3);
});

test("the other options are applied to the template", () => {
  expect(syntheses.network.template).not.toContain("AWS::OpenSearch");
  expect(getFunction("network", "worker").VpcConfig.SubnetIds).toHaveLength(2);
  expect(getProperties("network", "Logs::LogGroup").map(({ RetentionInDays }) => RetentionInDays)).toEqual(
    Array(6).fill(90),
  );
  expect(getProperties("network", "ApiGatewayV2::Stage")[0].DefaultRouteSettings).toEqual({
    ThrottlingRateLimit: 4000,
    ThrottlingBurstLimit: 5000,
  });
  expect([...getResources("restored", "DynamoDB::Table"), ...getResources("restored", "KMS::Key")]).toEqual(
    [],
  );
});

test.each([
  [{ search: "elastic" }, '"managed"|"serverless"|"none"'],
  [{ domainName: "tools.example.com" }, "domainName requires certificateArn"],
  [{ searchInstanceType: "t3.imaginary.search" }, "CloudFormation"],
])("%o is rejected with the cause", async (context, expectedMessage) => {
  await expect(synthesizeTemplate(context)).rejects.toThrow(expectedMessage);
});
