import type { Role } from "#core/model/schemas.ts";
import { defineItemKind } from "#storage/items.ts";
import { defineSecondaryIndex, type IndexItem } from "#storage/secondary-index.ts";
import type { ItemKey } from "#storage/table.ts";

/** A person or an agent in a workspace. */
export interface Principal {
  name: string;
  role: Role;
  groups: string[];
  disabled: boolean;
  createdAt: string;
  /**
   * A random id per creation. Credentials carry it, so a deleted principal's do not work for a new one with
   * the same name.
   */
  incarnation: string;
  /** Present for a user who signs in through the workspace's OIDC provider. */
  provider?: { issuer: string; subject: string; signedInAt: string };
}

export const principals = defineItemKind<Principal>("config", "principal");

const principalIndexItems = defineItemKind<IndexItem>("config", "principal-index");

export const ADMIN_TERM = "role:admin";

/** Finds principals by `group:NAME` and by `ADMIN_TERM`. */
export const principalIndex = defineSecondaryIndex({
  kind: principals,
  entries: principalIndexItems,
  getSortKey: ({ name }) => name,
  getTerms: ({ role, groups }) => [
    ...groups.map((group) => `group:${group}`),
    ...(role === "admin" ? [ADMIN_TERM] : []),
  ],
});

export function getPrincipalKey(workspace: string, name: string): ItemKey {
  return principals.getKey(workspace, name);
}
