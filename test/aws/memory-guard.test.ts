import { expect, test, vi } from "vitest";
import { createMemoryGuard } from "#aws/memory-guard.ts";

const MB = 2 ** 20;

test("caches are cleared only when the JSON would not fit beside them", () => {
  const clearCaches = vi.fn();
  const guardMemory = createMemoryGuard(4096 * MB, clearCaches);

  guardMemory(5 * MB);
  expect(clearCaches).not.toHaveBeenCalled();
  guardMemory(100 * MB);
  expect(clearCaches).toHaveBeenCalledOnce();
});
