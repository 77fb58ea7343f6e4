import { expect, test } from "vitest";
import { createCachedTable } from "#core/caches.ts";
import { createMeteredTable } from "#test/support/audit-log.ts";
import { useGateway } from "#test/support/gateway.ts";
import { countReadsByScenario } from "#test/support/read-counts.ts";

let meter: ReturnType<typeof createMeteredTable>["meter"];
const testEnvironment = useGateway({
  overrideAdapters(adapters) {
    const meteredStore = createMeteredTable(adapters.table);
    meter = meteredStore.meter;
    return {
      ...adapters,
      table: createCachedTable(meteredStore.table),
      jobs: { send: async () => undefined },
    };
  },
});

test("a request about one person or group reads as many items with 60 principals as with 10", async () => {
  const readCounts = await countReadsByScenario(testEnvironment, meter, [10, 60]);

  for (const [scenario, [smallCount, largeCount]] of Object.entries(readCounts))
    expect(largeCount, scenario).toBe(smallCount);
  // Three for the credential, the index's checkpoint, and the key's entry, item and time of use.
  expect(readCounts["a member's GET …/keys"]).toEqual([7, 7]);
});
