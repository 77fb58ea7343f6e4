import { fileURLToPath } from "node:url";
import { CfnOutput, Duration, Names, RemovalPolicy } from "aws-cdk-lib";
import { SecurityGroup } from "aws-cdk-lib/aws-ec2";
import {
  ApplicationLogLevel,
  Architecture,
  Code,
  type FunctionOptions,
  type FunctionProps,
  type IFunction,
  Function as LambdaFunction,
  LoggingFormat,
  Runtime,
  SystemLogLevel,
} from "aws-cdk-lib/aws-lambda";
import { LogGroup, RetentionDays } from "aws-cdk-lib/aws-logs";
import type { ISecret } from "aws-cdk-lib/aws-secretsmanager";
import type { ITopic } from "aws-cdk-lib/aws-sns";
import { Construct } from "constructs";
import type { LambdaEnvironment } from "#aws/environment.ts";
import { SIZE_LIMITS } from "#util/size-limits.ts";
import { createHttpApi, createRestApi } from "./api-gateway.ts";
import {
  ALLOCATOR_ENVIRONMENT,
  DEFAULT_MEMORY_SIZE,
  DEFAULT_REQUESTS_PER_SECOND,
  DEFAULT_WORKER_CONCURRENCY,
} from "./capacity.ts";
import { connectExecutor } from "./executor.ts";
import { addWorkerTriggers, createQueues, JOB_TIMEOUT_MINUTES } from "./jobs.ts";
import { createMonitoring, METRICS_NAMESPACE } from "./monitoring.ts";
import { acknowledgeNagRules } from "./nag-rules.ts";
import type { NetworkOptions, ToolgateProps } from "./options.ts";
import {
  createRoles,
  type FunctionName,
  type FunctionRoles,
  grantArchiveAccess,
  grantVpcAccess,
} from "./roles.ts";
import { createRunner } from "./runner.ts";
import { createSearch } from "./search.ts";
import { createStorage } from "./storage.ts";

export type { DomainOptions, ExistingData, NetworkOptions, ToolgateProps } from "./options.ts";

/** Resolves correctly both from this file and from its build output, `dist/cdk.js`. */
const BUNDLES_URL = new URL("../dist/lambda/", import.meta.url);

/** A complete Toolgate deployment. */
export class Toolgate extends Construct {
  /** The gateway's public URL, without a trailing slash. */
  readonly url: string;
  readonly operatorKey: ISecret;
  /** The SNS topic that is notified when an alarm fires. */
  readonly alarms: ITopic;
  readonly functions: { mcp: IFunction; admin: IFunction; worker: IFunction; executor: IFunction };
  /** Runs hosted commands. Absent with `runner: false`. */
  readonly runner?: LambdaFunction;

  constructor(scope: Construct, id: string, props: ToolgateProps = {}) {
    super(scope, id);

    const {
      logRetention: retention = RetentionDays.ONE_MONTH,
      requestsPerSecond = DEFAULT_REQUESTS_PER_SECOND,
    } = props;
    const createLogGroup = (name: string): LogGroup =>
      new LogGroup(this, `${name}Logs`, { retention, removalPolicy: RemovalPolicy.DESTROY });

    const storage = createStorage(this, props.existing);
    const queues = createQueues(this);
    const roles = createRoles(this, storage, queues.jobs);
    if (props.auditArchiveBucket) grantArchiveAccess(roles, props.auditArchiveBucket);
    const stage = { requestsPerSecond, accessLogs: createLogGroup("Access") };
    const api = props.domain ? createRestApi(this, stage, props.domain) : createHttpApi(this, stage);
    const vpcOptions = props.network && configureVpc(this, roles, props.network);
    const service = Names.uniqueResourceName(this, { separator: "-" });

    const runner =
      props.runner === false
        ? undefined
        : createRunner(this, roles, props, getCommonFunctionProps("runner", createLogGroup("runner")));
    this.runner = runner?.function;

    const environment = {
      TOOLGATE_PUBLIC_URL: api.url,
      TOOLGATE_FRONT_DOOR: api.kind,
      TOOLGATE_CONFIG_TABLE: storage.tables.config.tableName,
      TOOLGATE_STATE_TABLE: storage.tables.state.tableName,
      TOOLGATE_AUDIT_TABLE: storage.tables.audit.tableName,
      TOOLGATE_WRAPPING_KEY: storage.wrappingKey.keyArn,
      TOOLGATE_SIGNING_KEY: storage.signingKey.keyArn,
      TOOLGATE_QUEUE_URL: queues.jobs.queueUrl,
      TOOLGATE_OPERATOR_SECRET: storage.operatorKey.secretArn,
      ...(props.auditArchiveBucket && { TOOLGATE_AUDIT_ARCHIVE_BUCKET: props.auditArchiveBucket.bucketName }),
      ...createSearch(this, roles, props),
      ...runner?.environment,
    } satisfies LambdaEnvironment;

    const createFunction = (name: FunctionName, memorySize: number, timeout: Duration): LambdaFunction => {
      const logs = createLogGroup(name);
      logs.grantWrite(roles[name]);

      const lambdaFunction = new LambdaFunction(this, name, {
        ...vpcOptions,
        ...getCommonFunctionProps(name, logs),
        role: roles[name],
        memorySize,
        timeout,
        environment: {
          ...props.openTelemetry,
          ...environment,
          ...ALLOCATOR_ENVIRONMENT,
          POWERTOOLS_METRICS_NAMESPACE: METRICS_NAMESPACE,
          POWERTOOLS_SERVICE_NAME: service,
        },
      });
      acknowledgeNagRules(lambdaFunction, { L1: "The bundles are built for and tested on Node 26." });
      return lambdaFunction;
    };

    const memorySize = props.memorySize ?? DEFAULT_MEMORY_SIZE;
    const mcp = createFunction("mcp", memorySize, api.timeouts.mcp);
    const admin = createFunction("admin", 2048, api.timeouts.admin);
    const executor = createFunction("executor", memorySize, Duration.seconds(SIZE_LIMITS.callSeconds));
    connectExecutor(executor, [mcp, admin]);

    this.functions = {
      mcp,
      admin,
      worker: createFunction("worker", 2048, Duration.minutes(JOB_TIMEOUT_MINUTES)),
      executor,
    };
    api.routeToFunctions(this.functions.mcp, this.functions.admin);
    addWorkerTriggers(
      this,
      queues.jobs,
      this.functions.worker,
      props.workerConcurrency ?? DEFAULT_WORKER_CONCURRENCY,
    );

    this.url = api.url;
    this.operatorKey = storage.operatorKey;
    this.alarms = createMonitoring(
      this,
      { service, api, queues, functions: this.functions },
      props.alarmEmail,
    );

    new CfnOutput(this, "Data", {
      description: "The `existing` option with which another stack can reuse this stack's data.",
      value: JSON.stringify({
        configTable: environment.TOOLGATE_CONFIG_TABLE,
        stateTable: environment.TOOLGATE_STATE_TABLE,
        auditTable: environment.TOOLGATE_AUDIT_TABLE,
        wrappingKeyArn: environment.TOOLGATE_WRAPPING_KEY,
        signingKeyArn: environment.TOOLGATE_SIGNING_KEY,
        packageBucket: environment.TOOLGATE_PACKAGE_BUCKET,
      }),
    });
  }
}

function configureVpc(scope: Construct, roles: FunctionRoles, network: NetworkOptions): FunctionOptions {
  const { vpc, subnets, securityGroups = [new SecurityGroup(scope, "SecurityGroup", { vpc })] } = network;
  Object.values(roles).forEach(grantVpcAccess);
  return { vpc, vpcSubnets: subnets, securityGroups };
}

function getCommonFunctionProps(name: string, logGroup: LogGroup): FunctionProps & { logGroup: LogGroup } {
  return {
    description: `Toolgate's ${name} function`,
    runtime: Runtime.NODEJS_26_X,
    architecture: Architecture.ARM_64,
    code: Code.fromAsset(fileURLToPath(new URL(name, BUNDLES_URL))),
    handler: "index.handler",
    logGroup,
    loggingFormat: LoggingFormat.JSON,
    applicationLogLevelV2: ApplicationLogLevel.INFO,
    // Lambda's START and REPORT lines would dominate the log, and only duplicate its metrics.
    systemLogLevelV2: SystemLogLevel.WARN,
  };
}
