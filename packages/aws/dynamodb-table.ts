import {
  BatchGetItemCommand,
  BatchWriteItemCommand,
  ConditionalCheckFailedException,
  DeleteItemCommand,
  type DynamoDBClientConfig,
  type KeysAndAttributes,
  PutItemCommand,
  QueryCommand,
  ScanCommand,
  UpdateItemCommand,
  type WriteRequest,
} from "@aws-sdk/client-dynamodb";
import { AmbiguousWriteError } from "#storage/errors.ts";
import { assertStorable, isValidKey } from "#storage/item-limits.ts";
import {
  type CounterIncrement,
  type Item,
  type ItemKey,
  type KeyRange,
  TABLE_NAMES,
  type Table,
  type TableName,
  type WriteCondition,
} from "#storage/table.ts";
import { SECOND } from "#util/size-limits.ts";
import { createDynamoClient } from "./dynamodb-client.ts";
import {
  type DynamoAttributes,
  fromItemAttributes,
  fromKeyAttributes,
  toExpiryAttributes,
  toItemAttributes,
  toKeyAttributes,
} from "./dynamodb-items.ts";
import {
  isThrottlingError,
  sendAwsRequest,
  sendConcurrently,
  sendInBatches,
  THROTTLE_TIMEOUT_MS,
} from "./retry.ts";

const KEYS_PER_BATCH = 100;
const WRITES_PER_BATCH = 25;
const ITEMS_PER_PAGE = 10_000;

/** A partition accepts 1,000 write units of 1 KB per second. */
const PARTITION_BYTES_PER_MS = 1024;

export interface DynamoOptions {
  clientConfig?: DynamoDBClientConfig;
  tableNames: Record<TableName, string>;
  /** Timeout per attempt. The default is long enough for a busy but healthy store. */
  timeoutMs?: number;
}

interface ConditionExpression {
  ConditionExpression?: string;
  ExpressionAttributeValues?: DynamoAttributes;
}

export function createDynamoTable({
  clientConfig,
  tableNames,
  timeoutMs = 8 * SECOND,
}: DynamoOptions): Table {
  const client = createDynamoClient(timeoutMs, clientConfig);

  /** Adds the items it reads to `itemsByKey`, and returns the unprocessed keys. */
  async function getBatch(keys: ItemKey[], itemsByKey: Map<string, Item>): Promise<ItemKey[]> {
    const RequestItems: Record<string, KeysAndAttributes> = {};
    for (const table of TABLE_NAMES) {
      const Keys = keys.filter((key) => key.table === table).map(toKeyAttributes);
      if (Keys.length > 0) RequestItems[tableNames[table]] = { Keys, ConsistentRead: true };
    }

    const { Responses, UnprocessedKeys } = await client.send(new BatchGetItemCommand({ RequestItems }));
    return TABLE_NAMES.flatMap((table) => {
      for (const attributes of Responses?.[tableNames[table]] ?? []) {
        const item = fromItemAttributes(table, attributes);
        itemsByKey.set(serializeKey(item), item);
      }
      return UnprocessedKeys?.[tableNames[table]]?.Keys?.map((key) => fromKeyAttributes(table, key)) ?? [];
    });
  }

  async function putItem(
    item: Item,
    condition?: WriteCondition,
    throttleTimeoutMs?: number,
  ): Promise<boolean> {
    assertStorable(item);
    const input = {
      TableName: tableNames[item.table],
      Item: toItemAttributes(item),
      ...buildPutCondition(item, condition),
    };
    return sendWrite("Writing to DynamoDB", () => client.send(new PutItemCommand(input)), throttleTimeoutMs);
  }

  function deleteItems(table: TableName, keys: DynamoAttributes[]): Promise<void> {
    const name = tableNames[table];
    const deletes = keys.map((Key): WriteRequest => ({ DeleteRequest: { Key } }));

    return sendInBatches("Deleting from DynamoDB", deletes, WRITES_PER_BATCH, async (batch) => {
      const response = await client.send(new BatchWriteItemCommand({ RequestItems: { [name]: batch } }));
      return response.UnprocessedItems?.[name] ?? [];
    });
  }

  return {
    async get(keys) {
      // DynamoDB rejects a batch with duplicate keys.
      const uniqueKeys = new Map(keys.filter(isValidKey).map((key) => [serializeKey(key), key]));
      const itemsByKey = new Map<string, Item>();

      await sendInBatches("Reading from DynamoDB", [...uniqueKeys.values()], KEYS_PER_BATCH, (batch) =>
        getBatch(batch, itemsByKey),
      );
      return keys.map((key) => itemsByKey.get(serializeKey(key)));
    },

    put: (item, condition) => putItem(item, condition),

    // Avoids BatchWriteItem, which costs the same: its IAM permission also allows deletes.
    async putAll(items) {
      items.forEach(assertStorable);

      // A document's chunks share a partition, so the last can be throttled until the others are written.
      const totalBytes = items.reduce((sum, { value }) => sum + Buffer.byteLength(value), 0);
      const throttleTimeoutMs = THROTTLE_TIMEOUT_MS + totalBytes / PARTITION_BYTES_PER_MS;
      await sendConcurrently(items, (item) => putItem(item, undefined, throttleTimeoutMs));
    },

    async delete(key, condition) {
      if (!isValidKey(key)) return condition === undefined;
      const input = {
        TableName: tableNames[key.table],
        Key: toKeyAttributes(key),
        ...(condition && {
          ConditionExpression: "rev = :expected",
          ExpressionAttributeValues: { ":expected": { S: condition.revision } },
        }),
      };
      return sendWrite("Deleting from DynamoDB", () => client.send(new DeleteItemCommand(input)));
    },

    add(key, increment) {
      const { expiresAt, ttl } = toExpiryAttributes(increment.expiresAt);
      const { ConditionExpression, ExpressionAttributeValues } = buildCeilingCondition(increment);
      const input = {
        TableName: tableNames[key.table],
        Key: toKeyAttributes(key),
        UpdateExpression: "ADD val :amount SET fmt = :format, expiresAt = :expiresAt, #ttl = :ttl",
        ConditionExpression,
        ExpressionAttributeNames: { "#ttl": "ttl" },
        ExpressionAttributeValues: {
          ...ExpressionAttributeValues,
          ":amount": { N: String(increment.amount) },
          ":format": { N: "1" },
          ":expiresAt": expiresAt,
          ":ttl": ttl,
        },
      };
      const sendUpdate = (): Promise<boolean> => isConditionMet(client.send(new UpdateItemCommand(input)));
      return sendAwsRequest("Incrementing a counter in DynamoDB", sendUpdate, {
        isRetryable: isThrottlingError,
      });
    },

    async query(range) {
      if (isEmptyRange(range)) return [];
      const items: Item[] = [];
      let cursor: DynamoAttributes | undefined;

      do {
        const input = {
          TableName: tableNames[range.table],
          ...buildKeyCondition(range),
          ConsistentRead: true,
          ScanIndexForward: !range.descending,
          ProjectionExpression: range.keysOnly ? "pk, sk, fmt, rev, expiresAt" : undefined,
          Limit: Math.min(range.limit - items.length, ITEMS_PER_PAGE),
          ExclusiveStartKey: cursor,
        };
        const page = await sendAwsRequest("Reading from DynamoDB", () =>
          client.send(new QueryCommand(input)),
        );

        for (const attributes of page.Items ?? []) {
          // BETWEEN includes its upper bound, but `range.to` is exclusive.
          if (attributes.sk?.S !== range.to) items.push(fromItemAttributes(range.table, attributes));
        }
        cursor = page.LastEvaluatedKey;
      } while (cursor !== undefined && items.length < range.limit);
      return items;
    },

    async erase(table, prefix, cursor) {
      const input = {
        TableName: tableNames[table],
        ConsistentRead: true,
        FilterExpression: "begins_with(pk, :prefix)",
        ExpressionAttributeValues: { ":prefix": { S: prefix } },
        ProjectionExpression: "pk, sk",
        ExclusiveStartKey: cursor === undefined ? undefined : JSON.parse(cursor),
      };
      const page = await sendAwsRequest("Reading from DynamoDB", () => client.send(new ScanCommand(input)));

      await deleteItems(table, page.Items ?? []);
      return page.LastEvaluatedKey && JSON.stringify(page.LastEvaluatedKey);
    },
  };
}

function serializeKey({ table, partition, sort }: ItemKey): string {
  return `${table}\0${partition}\0${sort}`;
}

/** Retries `send`, and returns `false` only if its condition failed and no attempt can have been applied. */
async function sendWrite(
  action: string,
  send: () => Promise<unknown>,
  throttleTimeoutMs?: number,
): Promise<boolean> {
  let mayBeApplied = false;
  const sendOnce = (): Promise<boolean> =>
    isConditionMet(send()).catch((error: unknown) => {
      mayBeApplied ||= !isThrottlingError(error);
      throw error;
    });

  const isWritten = await sendAwsRequest(action, sendOnce, { throttleTimeoutMs });
  if (isWritten || !mayBeApplied) return isWritten;
  throw new AmbiguousWriteError(`${action} got no response, and the item changed before the retry.`);
}

/** Awaits `write`, and returns `false` if its condition check failed. */
async function isConditionMet(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (error instanceof ConditionalCheckFailedException) return false;
    throw error;
  }
}

function buildPutCondition(item: Item, condition: WriteCondition | undefined): ConditionExpression {
  if (condition === undefined) return {};

  // Matches when an earlier attempt at the same write succeeded and its response was lost.
  const alreadyWritten = "rev = :own";
  const ownRevision = { ":own": { S: item.revision } };

  return condition === "absent"
    ? {
        ConditionExpression: `attribute_not_exists(pk) OR ${alreadyWritten}`,
        ExpressionAttributeValues: ownRevision,
      }
    : {
        ConditionExpression: `rev = :expected OR ${alreadyWritten}`,
        ExpressionAttributeValues: { ...ownRevision, ":expected": { S: condition.revision } },
      };
}

function buildCeilingCondition({
  amount,
  ceiling = Number.POSITIVE_INFINITY,
}: CounterIncrement): ConditionExpression {
  if (ceiling === Number.POSITIVE_INFINITY) return {};

  const isWithinCeiling = "val <= :maxBefore";
  const isNew = "attribute_not_exists(val)";
  return {
    ConditionExpression: amount <= ceiling ? `${isNew} OR ${isWithinCeiling}` : isWithinCeiling,
    ExpressionAttributeValues: { ":maxBefore": { N: String(ceiling - amount) } },
  };
}

/** DynamoDB rejects a range whose lower bound is above its upper bound. */
function isEmptyRange({ from = "", to, limit }: KeyRange): boolean {
  return limit < 1 || (to !== undefined && Buffer.compare(Buffer.from(from), Buffer.from(to)) >= 0);
}

function buildKeyCondition({ partition, from, to }: KeyRange): {
  KeyConditionExpression: string;
  ExpressionAttributeValues: DynamoAttributes;
} {
  const clauses = ["pk = :partition"];
  if (from && to) clauses.push("sk BETWEEN :from AND :to");
  else if (from) clauses.push("sk >= :from");
  else if (to) clauses.push("sk < :to");

  return {
    KeyConditionExpression: clauses.join(" AND "),
    ExpressionAttributeValues: {
      ":partition": { S: partition },
      ...(from && { ":from": { S: from } }),
      ...(to && { ":to": { S: to } }),
    },
  };
}
