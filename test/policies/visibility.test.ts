import * as fc from "fast-check";
import { expect, test } from "vitest";
import { createCachedTable } from "#core/caches.ts";
import type { Server } from "#core/model/server.ts";
import type { Workspace } from "#core/model/workspace.ts";
import { getPrincipalPolicies, isVisible } from "#core/policy/policies.ts";
import { findToolset, isInScope } from "#core/policy/scope.ts";
import { computeVisibleTargets } from "#core/policy/visibility.ts";
import { getServerName } from "#core/servers/names.ts";
import { createTargetList } from "#core/servers/target-lists.ts";
import type { Table } from "#storage/table.ts";
import { Bitset } from "#util/bitset.ts";

const SERVER_NAMES = ["a", "a-b", "crm", "ops"];
const TOOL_NAMES = Array.from({ length: 40 }, (_, index) => `${["get", "delete"][index % 2]}_${index}`);

const patternsArbitrary = fc.array(
  fc.constantFrom(
    ...[
      "*",
      "a*",
      "a_*",
      "a__*",
      "crm__*",
      "crm__get_*",
      "*__delete_*",
      "*_1*",
      "ops__get_2",
      "ops__resources",
    ],
    ...["crm__greet", "missing__*", "a", "__*"],
  ),
  { minLength: 1, maxLength: 3 },
);

const policyArbitrary = fc.record({
  effect: fc.constantFrom("allow", "allow", "deny", "approve"),
  who: fc.constantFrom(["*"], ["*"], ["group:crm"], ["principal:ada"], ["role:admin"]),
  except: fc.constantFrom([], [], ["group:ops"]),
  tools: patternsArbitrary,
  when: fc.constantFrom(
    undefined,
    undefined,
    "tool.readOnly",
    'tool.server == "crm" || tool.name.endsWith("1")',
    'tool.name.endsWith("1") || tool.server == "crm"',
    "tool.server in principal.groups",
    'principal.name == "ada" && !tool.readOnly',
    'principal.role == "admin" || tool.name.contains("get")',
    "principal.groups[1] == tool.server",
    '[principal].exists(p, p.name == "bob") && [tool].all(t, t.name.contains("2"))',
    "args.amount > 10",
  ),
});

const principalArbitrary = fc.record({
  name: fc.constantFrom("ada", "bob"),
  role: fc.constantFrom("member", "admin", "auditor"),
  groups: fc.subarray(SERVER_NAMES),
});

const serversArbitrary = fc
  .tuple(
    ...SERVER_NAMES.map(() =>
      fc.record({ tools: fc.subarray(TOOL_NAMES), readOnly: fc.subarray(TOOL_NAMES) }),
    ),
  )
  .map((servers) =>
    servers.map(({ tools, readOnly }, index) => {
      const name = SERVER_NAMES[index];
      const summaries = tools.map((tool) => ({
        name: `${name}__${tool}`,
        readOnly: readOnly.includes(tool),
      }));
      return { name, tools: summaries, prompts: [`${name}__greet`] } as Server;
    }),
  );

test("the visible targets are those for which each call's own check holds, and equal signatures imply equal targets", async () => {
  const property = fc.asyncProperty(
    serversArbitrary,
    fc.array(policyArbitrary, { maxLength: 6 }),
    fc.array(principalArbitrary, { minLength: 2, maxLength: 5 }),
    fc.record({
      readOnly: fc.constantFrom(false, false, true),
      server: fc.constantFrom(undefined, undefined, "crm", "missing"),
      toolsetPatterns: fc.option(patternsArbitrary, { freq: 2 }),
    }),
    async (servers, policies, principals, { toolsetPatterns, ...urlScope }) => {
      const table = createCachedTable({} as Table, 0);
      const rules = {
        policies: policies.map((policy, index) => ({ ...policy, id: `p${index}` })),
        toolsets: [{ id: "set", tools: toolsetPatterns ?? ["*"] }],
      };
      const workspace = { id: "acme", rulesSnapshot: "rules", rules } as unknown as Workspace;
      const scope = { ...urlScope, toolsets: [findToolset(workspace, "set") ?? expect.unreachable()] };
      const list = createTargetList(servers);
      const writableNames = servers.flatMap(({ tools }) =>
        tools.filter((tool) => !tool.readOnly).map(({ name }) => name),
      );
      const namesBySignature = new Map<string, string[]>();

      for (const principal of principals) {
        const principalPolicies = await getPrincipalPolicies(table, workspace, principal);
        const mask = await computeVisibleTargets(table, "rules", list, principalPolicies, scope);

        const expectedNames = list.names.filter((name) => {
          const target = { name, server: getServerName(name), readOnly: !writableNames.includes(name) };
          return isInScope(scope, target) && isVisible(principalPolicies, target);
        });
        expect(list.names.filter((_, index) => mask.has(index))).toEqual(expectedNames);
        expect(namesBySignature.getOrInsert(principalPolicies.signature, expectedNames)).toEqual(
          expectedNames,
        );
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a Bitset's range operations agree with those of an array", async () => {
  const indexArbitrary = fc.nat(96);
  const property = fc.property(
    fc.uniqueArray(fc.nat(95)),
    indexArbitrary,
    indexArbitrary,
    (members, start, end) => {
      const allIndexes = Array.from({ length: 96 }, (_, index) => index);
      const toArray = (set: Bitset) => allIndexes.filter((index) => set.has(index));
      const isInRange = (index: number) => index >= start && index < end;
      const sortedMembers = members.toSorted((left, right) => left - right);
      const set = new Bitset(96);
      for (const member of members) set.add(member);

      expect(set.findNext(start, end)).toBe(sortedMembers.find(isInRange) ?? -1);
      expect(set.sumValues(Uint32Array.from(allIndexes))).toBe(
        members.reduce((sum, member) => sum + member, 0),
      );
      expect(toArray(new Bitset(96).addAll(set, start, end))).toEqual(sortedMembers.filter(isInRange));
      set.deleteRange(start, end);
      expect(toArray(set)).toEqual(sortedMembers.filter((index) => !isInRange(index)));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 500 });
});
