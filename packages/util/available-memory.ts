import { getHeapStatistics } from "node:v8";

/** Returns the lowest of V8's heap limit, the container's memory limit and a Lambda function's memory size. */
export function getAvailableMemoryBytes(): number {
  // `constrainedMemory` returns 0 if the limit is unknown.
  const limits = [
    getHeapStatistics().heap_size_limit,
    process.constrainedMemory(),
    Number(process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE) * 2 ** 20,
  ];
  return Math.min(...limits.filter((bytes) => bytes > 0));
}
