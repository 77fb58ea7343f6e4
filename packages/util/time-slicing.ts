import { setImmediate } from "node:timers/promises";

/** A tool call takes about six event loop iterations, and waits for one time slice in each. */
const TIME_SLICE_MS = 0.25;

/** Lets pending calls run. Awaiting the embedded store does not, since most of its reads are synchronous. */
export function yieldToEventLoop(): Promise<void> {
  return setImmediate();
}

export interface TimeSlice {
  end: number;
}

/** Starts a time slice that several short `mapInTimeSlices` calls can share. */
export function startTimeSlice(): TimeSlice {
  return { end: performance.now() + TIME_SLICE_MS };
}

export function isTimeSliceOver(timeSlice: TimeSlice): boolean {
  return performance.now() >= timeSlice.end;
}

/** Yields to the event loop, then restarts `timeSlice`. */
export async function startNextTimeSlice(timeSlice: TimeSlice): Promise<void> {
  await yieldToEventLoop();
  timeSlice.end = performance.now() + TIME_SLICE_MS;
}

/** Like `map`, but yields to the event loop after each time slice, so that other requests are served. */
export async function mapInTimeSlices<Value, Result>(
  values: readonly Value[],
  mapValue: (value: Value, index: number) => Result,
  timeSlice = startTimeSlice(),
): Promise<Result[]> {
  const results: Result[] = [];

  for (const [index, value] of values.entries()) {
    results.push(mapValue(value, index));
    if (isTimeSliceOver(timeSlice)) await startNextTimeSlice(timeSlice);
  }
  return results;
}

export async function filterInTimeSlices<Value>(
  values: readonly Value[],
  predicate: (value: Value) => boolean,
  timeSlice = startTimeSlice(),
): Promise<Value[]> {
  const isMatch = await mapInTimeSlices(values, (value) => predicate(value), timeSlice);
  return values.filter((_, index) => isMatch[index]);
}
