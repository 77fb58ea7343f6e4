import { expect, test } from "vitest";
import { startThreadClock } from "#sandbox/cpu-time.ts";
import { createSandbox } from "#sandbox/sandbox.ts";

test("the thread clock, which Lambda uses, stops a built-in that never yields", async () => {
  const outcome = await createSandbox(startThreadClock)({
    code: "Array.prototype.indexOf.call({ length: 2 ** 40 }, 1)",
    workspace: "acme",
    principal: "ada",
    deadline: Date.now() + 120_000,
    call: async () => undefined,
  });
  expect(outcome).toMatchObject({ ok: false, message: expect.stringContaining("5 s of CPU time") });
});
