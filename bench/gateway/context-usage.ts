import { writeFileSync } from "node:fs";
import { getCpuMs, getMemoryMb } from "#bench/support/measure.ts";
import { printTable } from "#bench/support/report.ts";
import { createPrincipal, principalIndex } from "#core/policy/principals.ts";
import { seedAuditRecords } from "#test/support/audit-log.ts";
import type { TestWorkspace } from "#test/support/clients.ts";
import { MINUTE } from "#util/size-limits.ts";
import { applyPolicySet, generateLargestCatalog, getCallerGroups, POLICY_SETS } from "./callers.ts";
import type { BenchmarkEnvironment } from "./environment.ts";
import { type SetupInstance, startSetupInstance } from "./setup-instance.ts";

const PRINCIPAL_COUNT = 5000;

/** Measures the memory and CPU time of `GET …/usage/context`. */
export async function benchmarkContextUsage(environment: BenchmarkEnvironment): Promise<void> {
  const setup = await startSetupInstance(environment);
  const catalog = generateLargestCatalog();
  const workspace = await environment.createWorkspace(setup, catalog);
  const names = Array.from({ length: PRINCIPAL_COUNT }, (_, index) => `person-${index}`);
  await Promise.all(
    names.map((name, index) =>
      principalIndex.update(setup.table, workspace.id, name, () =>
        createPrincipal(name, "member", getCallerGroups(catalog, index)),
      ),
    ),
  );
  const search = { at: Date.now() - 10 * MINUTE, kind: "search", opened: true, bytes: 2000 } as const;
  await seedAuditRecords(
    setup.table,
    workspace.id,
    names.map((principal) => ({ ...search, principal })),
  );
  await workspace.api.post("/maintenance");

  const rows = [];
  // The last set takes an evaluation per tool and principal, which is minutes of CPU time.
  for (const [policies, policySet] of Object.entries(POLICY_SETS).slice(0, -1)) {
    console.error(`Policies: ${policies}`);
    await applyPolicySet(setup.table, workspace.id, catalog, policySet);
    const [warm, cold] = [
      await measureRequest(setup, workspace, true),
      await measureRequest(setup, workspace, false),
    ];
    rows.push({
      policies,
      "MB added": warm.addedMb,
      "CPU s": warm.cpuSeconds,
      "MB added, new process": cold.addedMb,
    });
  }
  printTable("GET …/usage/context, with 20,000 tools and 5,000 principals", rows);
}

/** Starts a process, which first serves a search if `isWarm`, and returns what the request adds to its peak memory. */
async function measureRequest(
  setup: SetupInstance,
  { id, key }: TestWorkspace,
  isWarm: boolean,
): Promise<{ addedMb: number; cpuSeconds: number }> {
  const gateway = await setup.spawnMeasuredGateway();
  const { api } = gateway.createClients(id, key);
  await api.get("/usage?groupBy=principal");
  if (isWarm) await api.get("/tools?q=create+invoice");

  // Resets the process's peak resident size.
  writeFileSync(`/proc/${gateway.pid}/clear_refs`, "5");
  const [memoryBefore, cpuBefore] = [getMemoryMb(gateway.pid).current, getCpuMs(gateway.pid)];
  const { sessions } = await api.get("/usage/context");
  if (sessions !== PRINCIPAL_COUNT) throw new Error(`Expected ${PRINCIPAL_COUNT} sessions, got ${sessions}.`);

  const addedMb = getMemoryMb(gateway.pid).peak - memoryBefore;
  const cpuSeconds = (getCpuMs(gateway.pid) - cpuBefore) / 1000;
  await gateway.stop();
  return { addedMb, cpuSeconds };
}
