import { availableParallelism } from "node:os";
import pMap from "p-map";
import { builtInModels } from "../catalog/catalog.ts";
import { emptyRelation, PATH_COLUMNS, type Schema } from "../catalog/relations.ts";
import { LOADS_TABLE, MANIFEST_TABLE } from "../catalog/tables.ts";
import { type Values, valuesRelation } from "../catalog/values.ts";
import { codeOf, messageOf, UsageError, VarveError } from "../errors.ts";
import { addOperators } from "../exact/operators.ts";
import { exactSql } from "../exact/statement.ts";
import { type ChainLake, filesOf, isStaged } from "../lake/chain-lake.ts";
import { Engine } from "../lake/engine.ts";
import { identifier, listsTables, literals, statementsIn, withExactLiterals, wordsIn } from "../sql.ts";
import type { Scratch } from "../storage/scratch.ts";
import { withNamesResolved } from "./names.ts";
import { prune, scansOf } from "./prune.ts";
import { type Source, unbuiltDates } from "./sources.ts";
import { Warehouse } from "./warehouse.ts";

const MOST_ATTEMPTS = 20;
const READS_OWN_FILES = /\bread_\w+\s*\(|\.(csv|tsv|parquet|json)(\.gz)?['"]/i;

export interface Scanned {
  table: string;
  read: Source[];
  all: Source[];
  /** Dates that are pending or failed. */
  unbuilt: string[];
}

/** An engine for questions: it uses every core, and spills to disk past its memory. */
export function queryEngine(scratch: Scratch, memoryMb = 600, signal?: AbortSignal): Engine {
  const engine = new Engine(
    1,
    () => ({
      threads: String(availableParallelism()),
      memory_limit: `${memoryMb}MiB`,
      temp_directory: scratch.path("spill"),
    }),
    addOperators,
  );
  signal?.addEventListener("abort", () => engine.interrupt());
  return engine;
}

/** For a statement that lists tables or columns: those that it does not name need no rows. */
async function defineUnread(engine: Engine, warehouse: Warehouse, defined: ReadonlySet<string>): Promise<void> {
  const statements: string[] = [];
  for (const name of warehouse.names.filter((other) => !defined.has(other)))
    statements.push(`CREATE VIEW ${identifier(name)} AS ${await warehouse.withoutRows(name)}\n`);
  if (statements.length > 0) await engine.rows(statements.join(";"));
}

async function define(engine: Engine, warehouse: Warehouse, statements: readonly string[]): Promise<Scanned[]> {
  const sql = statements.join(";");
  const names = warehouse.namesFor(sql);
  const tables = names.filter((name) => warehouse.tables.has(name));
  const texts = [sql, ...names.flatMap((name) => warehouse.views.get(name)?.sql ?? [])];
  const create = (name: string, relation: string): Promise<unknown> =>
    engine.rows(`CREATE OR REPLACE VIEW ${identifier(name)} AS ${relation}\n`);

  // The built-in views ask the records only about datasets that they name, and loading the others takes time.
  const ownTexts = [
    sql,
    ...names.flatMap((name) =>
      builtInModels().some((model) => model.name === name) ? [] : (warehouse.views.get(name)?.sql ?? []),
    ),
  ];
  const asksAnyDataset =
    names.length === warehouse.names.length ||
    [MANIFEST_TABLE, LOADS_TABLE].some((name) => wordsIn(ownTexts.join()).has(name));
  const named = wordsIn(texts.join());
  const datasets = asksAnyDataset ? undefined : [...warehouse.tables].filter((table) => named.has(table));

  const mayPrune = statements.length === 1 && tables.length > 0 && /\b(dt|chain_id|block_number)\b/i.test(sql);
  const defineOthers = async (): Promise<void> => {
    for (const name of names.filter((other) => !warehouse.tables.has(other))) {
      // Rows that went through a file become a table, since DuckDB cannot describe a plan that reads one.
      const loads: string[] = [];
      function values(schema: Schema, rows: Values): string {
        let isInFile = false;
        const relation = valuesRelation(schema, rows, () => {
          isInFile = true;
          return warehouse.chains[0]!.workshop.scratch.path("json");
        });
        if (!isInFile) return relation;
        const table = `records.${name}_${loads.length}`;
        loads.push(`ATTACH IF NOT EXISTS ':memory:' AS records; CREATE TABLE ${table} AS ${relation}`);
        return `FROM ${table}`;
      }
      const relation = await warehouse.relation(name, (lake, file) => lake.pathOf(file), { datasets, values });
      for (const load of loads) await engine.rows(load);
      await create(name, relation);
    }
  };
  let scans = new Map<string, string[][]>();
  if (mayPrune) {
    for (const table of tables)
      await engine.rows(
        `CREATE TABLE ${identifier(table)} AS ${emptyRelation({ ...PATH_COLUMNS, ...(await warehouse.schemaOf(table)) })}`,
      );
    await defineOthers();
    scans = await scansOf(engine, sql);
    for (const table of tables) await engine.rows(`DROP TABLE ${identifier(table)}`);
  }

  const scanned: Scanned[] = [];
  for (const table of tables) {
    const all = warehouse.sourcesOf(table);
    // A model may give the name block_number to anything.
    const read = await prune(engine, all, scans.get(table), /^(raw|decoded)_/.test(table));
    const paths = await pMap(read, ({ lake, file }) => lake.pathOf(file), { concurrency: 16 });
    const relation = await warehouse.tableRelation(table, read, paths);
    await create(table, READS_OWN_FILES.test(sql) ? warehouse.caseless(table, relation) : relation);
    scanned.push({
      table,
      read,
      all,
      unbuilt:
        names.length < warehouse.names.length ? warehouse.chains.flatMap((lake) => unbuiltDates(lake, table)) : [],
    });
  }
  if (!mayPrune) await defineOthers();
  if (listsTables(sql)) await defineUnread(engine, warehouse, new Set(names));
  return scanned;
}

/** A published file keeps its path when it is replaced, so one that was read must still be the one that was meant. */
function areUnchanged(scanned: readonly Scanned[], chains: readonly ChainLake[]): boolean {
  const present = new Set(chains.flatMap(({ days }) => days.flatMap(filesOf)).map(({ key, sha256 }) => key + sha256));
  return scanned.every(({ read }) => read.every(({ file }) => isStaged(file) || present.has(file.key + file.sha256)));
}

async function prepared(engine: Engine, warehouse: Warehouse, statement: string): Promise<string> {
  const resolved = await withNamesResolved(engine, warehouse, statement);
  return (await exactSql(engine, resolved)).sql;
}

/** DuckDB's failure, with the next step. */
function explained(error: unknown): unknown {
  if (error instanceof VarveError || codeOf(error)) return error;
  const message = messageOf(error).split("\n\nPossible solutions")[0]!;
  if (message.startsWith("Catalog")) return new UsageError(`${message}\nTo list the tables: varve query "SHOW TABLES"`);
  if (/DECIMAL.*BIGNUM|BIGNUM.*DECIMAL/.test(message))
    return new UsageError(
      `${message}\nTo mix them, cast the whole DECIMAL with x::BIGNUM, or take units(amount, decimals).`,
    );
  if (/^(Parser|Binder) Error/.test(message)) return new UsageError(message);
  if (message.startsWith("Out of Memory")) return new VarveError(`${message}\nAllow more with --memory.`);
  const advice = /\.parquet|TProtocolException|ZSTD/.test(message)
    ? "\nIf a file of the lake is damaged, run varve verify --repair."
    : "";
  return new VarveError(message + advice);
}

/**
 * Runs SQL on the lake as it is at one moment. `take` gets the last statement, and must not show its result: when a
 * writer has replaced a file meanwhile, it is called again.
 */
export async function query<Result>(
  chains: readonly ChainLake[],
  newEngine: () => Engine,
  sql: string,
  take: (engine: Engine, statement: string) => Promise<Result>,
): Promise<{ result: Result; scanned: Scanned[] }> {
  const statements = statementsIn(withExactLiterals(sql));
  if (statements.length === 0) throw new UsageError('The query is empty. Try: varve query "SHOW TABLES"');
  const changes = (): number => chains.reduce((sum, { documents }) => sum + documents.changes, 0);
  async function hasChangedSince(before: number): Promise<boolean> {
    await Promise.all(chains.map((lake) => lake.refresh()));
    return changes() !== before;
  }

  for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt++) {
    const [engine, before] = [newEngine(), changes()];
    try {
      const warehouse = new Warehouse(chains, engine, { sql });
      // Thousands of views would take seconds to define.
      if (/^\s*show\s+tables\s*$/i.test(statements.join())) {
        const listing = `SELECT unnest([${literals(warehouse.names.sort())}]) AS name`;
        return { result: await take(engine, listing), scanned: [] };
      }
      const scanned = await define(engine, warehouse, statements);
      for (const statement of statements.slice(0, -1)) await engine.rows(await prepared(engine, warehouse, statement));
      const result = await take(engine, await prepared(engine, warehouse, statements.at(-1)!));
      if (scanned.length === 0 || !(await hasChangedSince(before)) || areUnchanged(scanned, chains))
        return { result, scanned };
    } catch (error) {
      const isFinal = /^(Parser|Catalog|INTERRUPT) Error/.test(messageOf(error));
      if (isFinal || !(await hasChangedSince(before))) throw explained(error);
    } finally {
      await engine.close();
    }
  }
  throw new VarveError("The files under this query were replaced on every attempt. Run it when the build has ended.");
}
