import pLimit from "p-limit";
import type { Table } from "#storage/table.ts";
import { getPrincipalKey, principalIndex } from "./principals.ts";

const MAX_CONCURRENT_LOOKUPS = 16;

/** A rule of any kind. */
export interface RuleWithSubjects {
  who?: string[];
  except?: string[];
  approvers?: string[];
  /** The rules of a trusted issuer. */
  rules?: { principal: string }[];
}

/**
 * Returns a function that lists the principals and groups that one of `rules` names but the workspace lacks,
 * to reveal typos. They are not errors: SSO users and groups exist only after their first sign-in.
 */
export async function createUnknownSubjectFinder(
  table: Table,
  workspace: string,
  rules: readonly RuleWithSubjects[],
): Promise<(rule: RuleWithSubjects) => string[]> {
  const subjects = [...new Set(rules.flatMap(getNamedSubjects))];
  const { group: groups = [], principal: named = [] } = Object.groupBy(
    subjects,
    (subject) => subject.split(":")[0] ?? "",
  );
  const knownSubjects = new Set([
    ...(await filterExistingPrincipals(table, workspace, named)),
    ...(await filterExistingGroups(table, workspace, groups)),
  ]);
  return (rule) => getNamedSubjects(rule).filter((subject) => !knownSubjects.has(subject));
}

async function filterExistingPrincipals(
  table: Table,
  workspace: string,
  subjects: string[],
): Promise<string[]> {
  if (subjects.length === 0) return [];

  const items = await table.get(
    subjects.map((subject) => getPrincipalKey(workspace, subject.slice("principal:".length))),
  );
  return subjects.filter((_, index) => items[index] !== undefined);
}

async function filterExistingGroups(table: Table, workspace: string, subjects: string[]): Promise<string[]> {
  if (subjects.length === 0) return [];

  const reader = await principalIndex.openReader(table, workspace);
  const hasMembers = await pLimit(MAX_CONCURRENT_LOOKUPS).map(subjects, (subject) =>
    reader.hasMatch(subject),
  );
  return subjects.filter((_, index) => hasMembers[index]);
}

function getNamedSubjects({ who = [], except = [], approvers = [], rules = [] }: RuleWithSubjects): string[] {
  return [
    ...new Set([...who, ...except, ...approvers, ...rules.map(({ principal }) => `principal:${principal}`)]),
  ].filter((subject) => /^(principal|group):/.test(subject));
}
