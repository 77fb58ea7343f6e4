import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

const MB = 2 ** 20;

/** The resident memory besides the old generation and buffers: Node itself, the young generation, a script's thread. */
const BASE_BYTES = 175 * MB;

/** The most memory that one byte of JSON takes while it is parsed and serialized again, as in `[{},{}]`. */
const JSON_EXPANSION = 40;

/** The headroom for a request of any size, such as a script or the search that builds an index. */
const MIN_HEADROOM_BYTES = 150 * MB;

/** A collection is forced only if the heap has grown by this much since the last one. */
const MIN_GARBAGE_BYTES = 32 * MB;

const HEAP_GROWING_PERCENT = 15;

/** Frees memory, if necessary, before `jsonBytes` of JSON are parsed. */
export type MemoryGuard = (jsonBytes: number) => void;

/**
 * Lambda lets V8's heap alone grow past the function's memory size, and kills a process that exceeds that size. So
 * when memory is short, the guard collects garbage, and then calls `clearCaches` if the live data leaves too little.
 */
export function createMemoryGuard(memoryBytes: number, clearCaches: () => void): MemoryGuard {
  let runGc: (() => void) | undefined;
  let liveBytes = 0;

  function collectGarbage(): void {
    // Changing a flag invalidates Node's code cache, so a function that has enough memory changes none.
    if (runGc === undefined) {
      setFlagsFromString(`--heap-growing-percent=${HEAP_GROWING_PERCENT}`);
      setFlagsFromString("--expose-gc");
      runGc = runInNewContext("gc");
    }
    runGc?.();
    liveBytes = getUsedBytes();
  }

  return (jsonBytes) => {
    const requiredBytes = jsonBytes * JSON_EXPANSION;
    const usedBytes = getUsedBytes();
    liveBytes = Math.min(liveBytes, usedBytes);
    if (BASE_BYTES + usedBytes + Math.max(requiredBytes, MIN_HEADROOM_BYTES) <= memoryBytes) return;

    if (usedBytes - liveBytes >= MIN_GARBAGE_BYTES) collectGarbage();
    if (BASE_BYTES + liveBytes + requiredBytes <= memoryBytes) return;
    clearCaches();
    collectGarbage();
  };
}

function getUsedBytes(): number {
  const statistics = getHeapStatistics();
  return statistics.used_heap_size + statistics.external_memory;
}
