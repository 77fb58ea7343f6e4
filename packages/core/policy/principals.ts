import type { Platform } from "#core/gateway.ts";
import type { Role } from "#core/model/schemas.ts";
import type { Principal } from "#core/workspaces/principal-items.ts";
import { createFieldError } from "#util/errors.ts";
import { createRandomId } from "#util/ids.ts";

export {
  getPrincipalKey,
  type Principal,
  principalIndex,
  principals,
} from "#core/workspaces/principal-items.ts";

/** The attributes of a principal that policies and rate limits can match. */
export type PrincipalIdentity = Pick<Principal, "name" | "role" | "groups">;

/** API Gateway decodes the path, so `/` in a principal's name splits the segment and `?` truncates it. */
export const PATH_UNSAFE_CHARACTERS = /[/?]/g;

export function createPrincipal(name: string, role: Role = "member", groups: string[] = []): Principal {
  const incarnation = createRandomId().slice(0, 16);
  return { name, role, groups, disabled: false, createdAt: new Date().toISOString(), incarnation };
}

/** Throws if `name` cannot be a path segment, since no request could then disable or delete the principal. */
export function validatePrincipalName({ decodesPaths }: Platform, name: string): string {
  if (!decodesPaths || !name.match(PATH_UNSAFE_CHARACTERS)) return name;
  throw createFieldError(
    "invalid",
    "name",
    "Behind an HTTP API, a principal's name must not contain / or ?.",
  );
}

/**
 * Whether `subjects`, a list of `*`, `principal:NAME`, `group:NAME` and `role:NAME`, includes `principal`.
 */
export function matchesSubjects(principal: PrincipalIdentity, subjects: readonly string[]): boolean {
  return subjects.some(
    (subject) =>
      subject === "*" ||
      subject === `principal:${principal.name}` ||
      subject === `role:${principal.role}` ||
      (subject.startsWith("group:") && principal.groups.includes(subject.slice("group:".length))),
  );
}
