import * as fc from "fast-check";
import { expect, test } from "vitest";
import { encodeMessage, getDecodedBytes } from "#runner/messages.ts";

test("the size of a runner's response is known without decompressing it", async () => {
  const property = fc.property(fc.string({ unit: "grapheme", size: "large" }), (text) => {
    const response = { type: "result", result: { text } } as const;
    expect(getDecodedBytes(encodeMessage(response))).toBe(Buffer.byteLength(JSON.stringify(response)));
  });
  await fc.assert(property);
});
