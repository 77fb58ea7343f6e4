import type { JWTVerifyGetKey } from "jose";
import { LRUCache } from "lru-cache";
import type { LimitFunction } from "p-limit";
import { createSnapshotCache, type SnapshotCache } from "#storage/snapshots.ts";
import type { Table } from "#storage/table.ts";
import { getAvailableMemoryBytes } from "#util/available-memory.ts";
import type { Bitset } from "#util/bitset.ts";
import { MINUTE, SECOND } from "#util/size-limits.ts";
import { type CacheBudgets, computeCacheBudgets } from "./cache-budgets.ts";
import type { UpstreamCatalog } from "./model/catalog.ts";
import type { OAuthClient } from "./model/oauth-client.ts";
import type { SearchFeedback } from "./model/search-feedback.ts";
import type { Server } from "./model/server.ts";
import type { Workspace, WorkspaceRules } from "./model/workspace.ts";
import type { RefusalLog } from "./pipeline/refusal-records.ts";
import type { AccessMasks } from "./policy/compact-access.ts";
import type { EffectiveAccess } from "./policy/effective-access.ts";
import type { PrincipalPolicies } from "./policy/policies.ts";
import type { OpenApiDocument } from "./servers/definitions.ts";

const ESTIMATED_WORKSPACE_BYTES = 2000;

/** One instance's in-memory copies of stored and derived data. Any entry may be evicted at any time. */
interface Caches {
  /** By manifest partition. An entry is used only if its revision equals the stored one. */
  workspaces: LRUCache<string, Workspace>;
  ruleSnapshots: SnapshotCache<WorkspaceRules>;
  bucketSnapshots: SnapshotCache<Server[]>;
  catalogSnapshots: SnapshotCache<UpstreamCatalog>;
  documentSnapshots: SnapshotCache<{ document: OpenApiDocument }>;
  feedbackSnapshots: SnapshotCache<SearchFeedback>;
  /** By workspace id. `version` identifies the buckets. */
  serverLists: LRUCache<string, { version: string; servers: ReadonlyMap<string, Server> }>;
  /** Per-user servers as they are for an account, by server revision and listing. Sized in tools. */
  accountServers: LRUCache<string, Server>;
  /** The accounts whose missing listing could not be fetched, so that not every request waits for the server. */
  failedListings: LRUCache<string, true>;
  /** One entry per principal, so that superseded policies can be garbage collected. */
  principalPolicies: LRUCache<string, { snapshot: string; policies: PrincipalPolicies }>;
  /** The targets that one pattern, policy or toolset matches. */
  targetMasks: LRUCache<string, Promise<Bitset>>;
  /** By `AccessInputs.key`. A few kilobytes each, so there is room for those of all callers. */
  accessMasks: LRUCache<string, Promise<AccessMasks>>;
  /** By `AccessInputs.key`. Up to megabytes each, and cheap to expand again from `accessMasks`. */
  effectiveAccess: LRUCache<string, EffectiveAccess>;
  /** Short-lived, because a counter is decremented again when another limit rejects a call. */
  exhaustedCounters: LRUCache<string, true>;
  /** By principal. An entry's lifetime is the period over which its individual records are limited. */
  refusalLogs: LRUCache<string, RefusalLog>;
  /** By API key id: when this instance last stored the key's time of use. */
  keyUseWrites: LRUCache<string, number>;
  /** The signing keys of trusted issuers and SSO providers. */
  issuerKeySets: LRUCache<string, JWTVerifyGetKey>;
  /** Client ID Metadata Documents, each for as long as its `Cache-Control` header allows. */
  oauthClients: LRUCache<string, OAuthClient>;
  /** The workspaces for which an audit query has recently queued maintenance. */
  maintenanceRequests: LRUCache<string, true>;
}

/** A table together with the state that one gateway instance keeps for it. */
export interface CachedTable extends Table {
  caches: Caches;
  cacheBudgets: CacheBudgets;
  /** Serializes this instance's configuration changes, by workspace. A queue is removed when it is empty. */
  writeQueues: Map<string, LimitFunction>;
  /** Set on one admin request's copy of the table. `changeWorkspace` appends what it commits. */
  commits?: WorkspaceCommit[];
}

export interface WorkspaceCommit {
  before: Workspace;
  after: Workspace;
  /** The servers that were added, replaced or removed. */
  serverNames: string[];
}

export function createCachedTable(table: Table, availableBytes = getAvailableMemoryBytes()): CachedTable {
  const budgets = computeCacheBudgets(availableBytes);
  return {
    ...table,
    writeQueues: new Map(),
    cacheBudgets: budgets,
    caches: {
      workspaces: new LRUCache({ max: Math.ceil(budgets.workspaces / ESTIMATED_WORKSPACE_BYTES) }),
      ruleSnapshots: createSnapshotCache(budgets.ruleSnapshots),
      bucketSnapshots: createSnapshotCache(budgets.bucketSnapshots),
      catalogSnapshots: createSnapshotCache(budgets.catalogSnapshots),
      documentSnapshots: createSnapshotCache(16_000_000),
      feedbackSnapshots: createSnapshotCache(budgets.feedbackSnapshots),
      serverLists: new LRUCache({ maxSize: budgets.serverLists }),
      accountServers: new LRUCache({ maxSize: 50_000 }),
      failedListings: new LRUCache({ max: 1000, ttl: 15 * SECOND }),
      principalPolicies: new LRUCache({ maxSize: budgets.principalPolicies }),
      targetMasks: new LRUCache({ maxSize: budgets.targetMasks }),
      accessMasks: new LRUCache({ maxSize: budgets.accessMasks }),
      effectiveAccess: new LRUCache({ maxSize: budgets.effectiveAccess }),
      exhaustedCounters: new LRUCache({ max: 10_000, ttl: SECOND }),
      refusalLogs: new LRUCache({ max: 10_000, ttl: 10 * SECOND }),
      keyUseWrites: new LRUCache({ max: 20_000 }),
      issuerKeySets: new LRUCache({ max: 200, ttl: 10 * MINUTE }),
      oauthClients: new LRUCache({ max: 500 }),
      maintenanceRequests: new LRUCache({ max: 1000, ttl: MINUTE }),
    },
  };
}

export function clearCaches({ caches }: CachedTable): void {
  for (const cache of Object.values(caches)) cache.clear();
}
