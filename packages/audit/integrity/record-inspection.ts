import { type AuditLogSnapshot, findRecordEntry } from "#audit/index/log-reader.ts";
import { type AuditRecord, SHARD_COUNT } from "#audit/records/audit-record.ts";
import { readUnlessCorrupt } from "#audit/records/chunked-items.ts";
import { createPlaceholderRecord } from "#audit/records/malformed-records.ts";
import { getRecordItems, hasValidOriginMac, parseRecordItem } from "#audit/records/shards.ts";
import { createAuthenticityCheck } from "#audit/redaction/amendments.ts";
import type { Item } from "#storage/table.ts";
import type { Keyring, VaultOwner } from "#storage/vault.ts";
import { sealDocuments } from "./seals.ts";

/** Returns the stored record `id`, with `altered` set if verification would report it as changed or inserted. */
export async function inspectRecord(
  auditLog: AuditLogSnapshot,
  keyring: Keyring,
  owner: VaultOwner,
  id: string,
): Promise<AuditRecord | undefined> {
  const entry = await findRecordEntry(auditLog, id);
  if (entry === undefined) return findUnlistedRecord(auditLog, keyring, owner, id);

  const { record, seal, item } = entry;
  if (seal === undefined || item === undefined || (await matchesSeal(auditLog, keyring, seal, item)))
    return record;
  return { ...record, altered: ["It does not match its seal.", record.altered].join(" ").trim() };
}

async function matchesSeal(
  { table, workspace }: AuditLogSnapshot,
  keyring: Keyring,
  sealNumber: number,
  item: Item,
): Promise<boolean> {
  const isAuthentic = await readUnlessCorrupt(async () => {
    const [seal] = await sealDocuments.getAll(table, workspace, [
      sealDocuments.getKey(workspace, sealNumber),
    ]);
    return seal && createAuthenticityCheck({ table, keyring }, workspace, seal);
  });
  return isAuthentic?.(item) ?? false;
}

/** Queries skip a record that cannot be parsed, and one that was inserted into a sealed period. */
async function findUnlistedRecord(
  { table, workspace, retention }: AuditLogSnapshot,
  keyring: Keyring,
  owner: VaultOwner,
  id: string,
): Promise<AuditRecord | undefined> {
  if (id < (retention?.from ?? "")) return undefined;

  const locators = Array.from({ length: SHARD_COUNT }, (_, shard) => ({ id, shard: String(shard) }));
  for (const [shard, item] of (await getRecordItems(table, workspace, locators)).entries()) {
    // A record with a valid MAC is late or expired.
    if (item === undefined || (await hasValidOriginMac(keyring, owner, { id, shard: String(shard), item })))
      continue;

    const record = parseRecordItem(item);
    return record === undefined
      ? { ...createPlaceholderRecord(id), altered: "Its stored value cannot be read." }
      : { ...record, altered: "The gateway did not write it." };
  }
  return undefined;
}
