import type { SQSBatchResponse, SQSEvent, SQSRecord } from "aws-lambda";
import { getJobIdentity, type Job, jobSchema } from "#core/ports/jobs.ts";
import { reportUnexpectedError } from "#core/ports/telemetry.ts";
import { computeInvocationDeadline, type LambdaInvocation } from "./invocation.ts";
import type { LambdaTelemetry } from "./powertools-telemetry.ts";

/** Runs an event's jobs concurrently. SQS redelivers a failed job, and finally dead-letters it. */
export function createSqsHandler(
  runJob: (job: Job, deadline: number) => Promise<unknown>,
  telemetry: LambdaTelemetry,
): (event: SQSEvent, invocation: LambdaInvocation) => Promise<SQSBatchResponse> {
  async function processRecord(record: SQSRecord, deadline: number): Promise<{ itemIdentifier: string }[]> {
    let job: Job | undefined;
    try {
      job = jobSchema.parse(JSON.parse(record.body));
      await runJob(job, deadline);
      return [];
    } catch (error) {
      reportUnexpectedError(telemetry, "A job failed.", error, {
        ...(job && getJobIdentity(job)),
        messageId: record.messageId,
      });
      return [{ itemIdentifier: record.messageId }];
    }
  }

  return (event, invocation) =>
    telemetry.runInvocation(invocation, async () => {
      const deadline = computeInvocationDeadline(invocation.getRemainingTimeInMillis());
      const failures = await Promise.all(event.Records.map((record) => processRecord(record, deadline)));
      return { batchItemFailures: failures.flat() };
    });
}
