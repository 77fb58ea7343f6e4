import type { ICertificate } from "aws-cdk-lib/aws-certificatemanager";
import type { ISecurityGroup, IVpc, SubnetSelection } from "aws-cdk-lib/aws-ec2";
import type { ILayerVersion } from "aws-cdk-lib/aws-lambda";
import type { RetentionDays } from "aws-cdk-lib/aws-logs";
import type { IHostedZone } from "aws-cdk-lib/aws-route53";
import type { IBucket } from "aws-cdk-lib/aws-s3";

export interface ToolgateProps {
  /** A custom domain selects a REST API, which streams progress and allows calls of up to 15 minutes. */
  domain?: DomainOptions;
  /** The OpenSearch deployment type. With `none`, search uses the embedded index. Default: `managed`. */
  search?: "managed" | "serverless" | "none";
  /** The size of the managed domain. Default: one `t3.small.search`. */
  searchNodes?: { instanceType?: string; count?: number };
  /** Runs the functions in a VPC, to reach internal servers. Its subnets need a route to AWS endpoints. */
  network?: NetworkOptions;
  /** Existing tables and KMS keys to use instead of new ones: after a restore, or from a deleted stack. */
  existing?: ExistingData;
  /** API Gateway's rate limit. The burst limit is twice that, within AWS's quota. Default: 1,000. */
  requestsPerSecond?: number;
  /** Memory of the `mcp` and `executor` functions, in MB. Default: 512. */
  memorySize?: number;
  /** Maximum number of concurrent background jobs: 2 to 1,000. Default: 3. */
  workerConcurrency?: number;
  /** Whether to create the function that runs commands, such as `npx` servers. Default: true. */
  runner?: boolean;
  /** Lambda layers for arm64, whose `bin` directories provide programs other than `npx`, such as uv. */
  runnerLayers?: ILayerVersion[];
  /** Memory of the `runner` function, in MB. Default: 1,024. */
  runnerMemorySize?: number;
  /** Retention of the CloudWatch logs; it does not apply to the audit log. Default: one month. */
  logRetention?: RetentionDays;
  /** Receives every workspace's audit seals under `audit/`. It may have Object Lock. */
  auditArchiveBucket?: IBucket;
  /** OpenTelemetry's environment variables, such as `OTEL_EXPORTER_OTLP_ENDPOINT`. The runner does not get them. */
  openTelemetry?: Record<`OTEL_${string}`, string>;
  /** An email address to subscribe to the alarms. */
  alarmEmail?: string;
}

export interface DomainOptions {
  name: string;
  /** Must be in the stack's region. */
  certificate: ICertificate;
  /** The zone for the alias record. Without it, point `name` at the stack's `DomainTarget` output. */
  hostedZone?: IHostedZone;
}

export interface NetworkOptions {
  vpc: IVpc;
  subnets?: SubnetSelection;
  /** Default: a new group that allows all outbound traffic and no inbound. */
  securityGroups?: ISecurityGroup[];
}

export interface ExistingData {
  configTable?: string;
  stateTable?: string;
  auditTable?: string;
  wrappingKeyArn?: string;
  signingKeyArn?: string;
  packageBucket?: string;
}
