import { existsSync, writeFileSync } from "node:fs";
import { DatabaseSync, type StatementSync } from "node:sqlite";
import { TABLE_NAMES, type TableName, type WriteOptions } from "#storage/table.ts";
import { isObject } from "#util/json.ts";
import { createFileAtomically } from "./create-file-atomically.ts";
import { createDeferredFlush } from "./deferred-flush.ts";
import { LOCK_TIMEOUT_MS } from "./group-commit.ts";
import { getCreateTableSql, prepareStatements, type TableStatements } from "./sqlite-statements.ts";

/** The version of the tables and columns. Each item also has its own format. */
const SCHEMA_VERSION = 1;

const PRAGMAS = `
  -- Without these, a commit returns before the WAL is flushed or, on macOS, before the drive has written it.
  PRAGMA synchronous = FULL;
  PRAGMA fullfsync = ON;
  -- Overwrites freed space, so that redacted and expired text does not remain in the file.
  PRAGMA secure_delete = ON;
  -- A checkpoint blocks one call, so it runs only every 16 MB, and the WAL stays near that size.
  PRAGMA wal_autocheckpoint = 4000;
  PRAGMA journal_size_limit = 32000000;`;

const SQLITE_BUSY = 5;

type TransactionRunner = <Result>(callback: () => Result) => Result;

export type StatementsByTable = Record<TableName, TableStatements>;

export interface SqliteFile {
  tables: StatementsByTable;
  /** Reads from one consistent snapshot of the database. */
  runReadTransaction: TransactionRunner;
  /** Returns `true` once it is committed, or `false` immediately if another process holds the write lock. */
  tryWriteTransaction(callback: () => void, options?: WriteOptions): boolean;
  /** Changes whenever another process has committed. */
  getDataVersion(): number;
  close(): Promise<void>;
}

/** Opens the database at `path`, creating the file and its tables if needed. */
export function openSqliteFile(path: string): SqliteFile {
  // Processes that concurrently switch one file to WAL mode fail instead of waiting for each other.
  if (!existsSync(path)) createFileAtomically(path, createEmptyDatabase);

  const database = new DatabaseSync(path, { timeout: LOCK_TIMEOUT_MS, returnArrays: true });
  database.exec(PRAGMAS);
  const runWriteTransaction = createTransactionRunner(database, "IMMEDIATE");

  const tables = runWriteTransaction(() => {
    const schemaVersion = readPragma(database.prepare("PRAGMA user_version"));
    if (schemaVersion > SCHEMA_VERSION) {
      throw new Error(
        `it has schema version ${schemaVersion}, and this release reads version ${SCHEMA_VERSION}. Upgrade Toolgate`,
      );
    }
    if (schemaVersion < SCHEMA_VERSION)
      database.exec(`${TABLE_NAMES.map(getCreateTableSql).join("")} PRAGMA user_version = ${SCHEMA_VERSION}`);
    return prepareAllStatements(database);
  });

  // SQLite waits for a lock by sleeping, which would block the event loop. Once the file is open, only
  // writers contend for it.
  database.exec("PRAGMA busy_timeout = 0");

  const dataVersion = database.prepare("PRAGMA data_version");
  const walFlush = createDeferredFlush(`${database.location()}-wal`);
  let isFlushDeferred = false;

  return {
    tables,
    runReadTransaction: createTransactionRunner(database, "DEFERRED"),
    getDataVersion: () => readPragma(dataVersion),

    tryWriteTransaction(callback, { deferFlush = false } = {}) {
      try {
        // With NORMAL, a commit is written to the WAL but not flushed. The next flush of the WAL includes it.
        if (deferFlush !== isFlushDeferred)
          database.exec(`PRAGMA synchronous = ${deferFlush ? "NORMAL" : "FULL"}`);
        isFlushDeferred = deferFlush;

        runWriteTransaction(callback);
        if (deferFlush) walFlush.schedule();
        return true;
      } catch (error) {
        // The low byte of an extended result code is the primary one.
        if (isObject(error) && (Number(error.errcode) & 0xff) === SQLITE_BUSY) return false;
        throw error;
      }
    },

    async close() {
      await walFlush.drain();
      database.close();
    },
  };
}

function readPragma(statement: StatementSync): number {
  return Number(statement.get()?.[0]);
}

/** In WAL mode, a commit is one fsync and readers never block. The mode persists in the file. */
function createEmptyDatabase(path: string): void {
  writeFileSync(path, "", { mode: 0o600 });
  const database = new DatabaseSync(path);
  database.exec("PRAGMA journal_mode = WAL");
  database.close();
}

function prepareAllStatements(database: DatabaseSync): StatementsByTable {
  return {
    config: prepareStatements(database, "config"),
    state: prepareStatements(database, "state"),
    audit: prepareStatements(database, "audit"),
  };
}

function createTransactionRunner(database: DatabaseSync, mode: "DEFERRED" | "IMMEDIATE"): TransactionRunner {
  const begin = database.prepare(`BEGIN ${mode}`);
  const commit = database.prepare("COMMIT");

  return (callback) => {
    begin.run();
    try {
      const result = callback();
      commit.run();
      return result;
    } catch (error) {
      // After some errors, such as a full disk, SQLite has rolled back by itself.
      if (database.isTransaction) database.exec("ROLLBACK");
      throw error;
    }
  };
}
