import { type Catalog, catalogOf } from "../catalog/catalog.ts";
import { inOrder } from "../catalog/model.ts";
import {
  CONTRACTS_SCHEMA,
  contractRows,
  type FileGroup,
  lakeRelation,
  plainRelation,
  type Schema,
  valuesRelation,
} from "../catalog/relations.ts";
import { LOADS_SCHEMA, Schemas } from "../catalog/schemas.ts";
import { CONTRACTS_TABLE, isContractsTable, LOADS_TABLE, MANIFEST_TABLE, NAMES_TABLE } from "../catalog/tables.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import type { Engine } from "../lake/engine.ts";
import type { DatePlan } from "../lake/plan.ts";
import { inSpan } from "../lake/read.ts";
import type { DataFile, Model, Seed } from "../lake/records.ts";
import { defaultSettings } from "../lake/settings.ts";
import { MANIFEST_SCHEMA, manifestRows } from "../manifest/rows.ts";
import { embeddable, listsTables, wordsIn } from "../sql.ts";
import { loadsOf, type Source, sourcesOf } from "./sources.ts";

/** A local path for DuckDB here, or a URL for another engine. */
export type Locate = (lake: ChainLake, file: DataFile) => Promise<string> | string;

interface WarehouseOptions {
  /** A `_tail` column is part of its table only for SQL that names it. */
  sql?: string;
  /** For another engine, which must see neither half an upload nor a slice that will go. */
  isDoneOnly?: boolean;
}

/** The tables and views of all a lake's chains, as SQL. Where chains define one name, its columns are their union. */
export class Warehouse {
  readonly chains: readonly ChainLake[];
  /** Those that have partitions. */
  readonly tables: Set<string>;
  /** Each after its inputs. */
  readonly views: Map<string, Model>;
  readonly others = new Set([CONTRACTS_TABLE, NAMES_TABLE, MANIFEST_TABLE, LOADS_TABLE]);
  readonly #schemas: Map<Catalog, Schemas>;
  readonly #words: Set<string>;
  readonly #isDoneOnly: boolean;

  constructor(chains: readonly ChainLake[], engine: Engine, { sql = "", isDoneOnly = false }: WarehouseOptions = {}) {
    this.#words = wordsIn(sql);
    this.#isDoneOnly = isDoneOnly;
    const catalogs = chains.length ? chains.map(({ catalog }) => catalog) : [catalogOf(defaultSettings(1), {})];
    const models = inOrder([
      ...new Map(catalogs.flatMap(({ models }) => models).map((model) => [model.name, model])).values(),
    ]);
    this.chains = chains;
    this.#schemas = new Map(catalogs.map((catalog) => [catalog, new Schemas(catalog, engine)]));
    this.views = new Map(models.filter(({ isView }) => isView).map((model) => [model.name, model]));
    this.tables = new Set([
      ...catalogs.flatMap(({ datasets }) => [...datasets.keys()]),
      ...models.filter(({ isView }) => !isView).map(({ name }) => name),
    ]);
    for (const { name } of catalogs.flatMap(({ settings }) => settings.seeds)) this.others.add(name);
  }

  get names(): string[] {
    return [...this.others, ...this.tables, ...this.views.keys()];
  }

  /** The names in `sql` and all that they stand on, each after its inputs. Defining the rest would only cost time. */
  namesFor(sql: string): string[] {
    if (listsTables(sql) || /\bquery(_table)?\s*\(/i.test(sql)) return this.names;
    const needed = wordsIn(sql);
    for (const [name, { inputs }] of [...this.views].reverse())
      if (needed.has(name)) for (const input of inputs) needed.add(input);
    return this.names.filter((name) => needed.has(name));
  }

  async schemaOf(table: string): Promise<Schema> {
    const defining = [...this.#schemas].filter(
      ([{ datasets, models }]) => datasets.has(table) || models.some(({ name }) => name === table),
    );
    const distinct = new Map(defining.map(([{ tables }, schemas]) => [tables.get(table)?.version, schemas]));
    const tails = Object.entries(defining[0]![0].datasets.get(table)?.columns ?? {})
      .filter(([name, { tail }]) => tail && this.#words.has(`${name}_tail`))
      .map(([name]) => ({ [`${name}_tail`]: "UINTEGER" }));
    return Object.assign(
      {},
      ...(await Promise.all([...distinct.values()].map((schemas) => schemas.of(table)))),
      ...tails,
    );
  }

  #datesOf({ plan }: ChainLake, table: string): DatePlan[] {
    return this.#isDoneOnly ? plan.dates.filter(({ statuses }) => statuses[table]?.status === "done") : plan.dates;
  }

  /** Empty files are left out, since opening one costs as much as opening any. */
  sourcesOf(table: string): Source[] {
    return this.chains
      .flatMap((lake) => sourcesOf(lake, table, this.#datesOf(lake, table)))
      .filter(({ file }) => file.rows > 0);
  }

  async tableRelation(table: string, sources: readonly Source[], paths: readonly string[]): Promise<string> {
    const schema = await this.schemaOf(table);
    const isMixed = new Set(this.chains.map(({ catalog }) => catalog.tables.get(table)?.version)).size > 1;
    const groups = new Map<unknown, FileGroup>();
    for (const [at, source] of sources.entries()) {
      const isOutdated = source.isOutdated || isMixed;
      const key = source.isTrimmed ? source : isOutdated;
      if (!groups.has(key))
        groups.set(key, { paths: [], isOutdated, where: source.isTrimmed ? inSpan(source) : undefined });
      groups.get(key)!.paths.push(paths[at]!);
    }
    return lakeRelation(schema, [...groups.values()]);
  }

  /** A table that comes from the records. `datasets` limits the rows of those that describe datasets. */
  recorded(name: string, datasets?: string[]): { schema: Schema; rows: Record<string, unknown>[] } | undefined {
    const rowsOf = (rowsOfChain: (lake: ChainLake) => Record<string, unknown>[]) => this.chains.flatMap(rowsOfChain);
    if (isContractsTable(name))
      return {
        schema: CONTRACTS_SCHEMA,
        rows: rowsOf((lake) => contractRows(name, lake.chainId, lake.catalog.contracts)),
      };
    if (name === LOADS_TABLE) {
      const rows = rowsOf((lake) =>
        (datasets ?? [...this.tables]).flatMap((table) => loadsOf(lake, table, this.#datesOf(lake, table))),
      );
      return { schema: LOADS_SCHEMA, rows };
    }
    if (name !== MANIFEST_TABLE) return undefined;
    return {
      schema: MANIFEST_SCHEMA,
      rows: rowsOf((lake) => lake.plan.dates.flatMap((date) => manifestRows(lake, date, datasets))),
    };
  }

  seed(name: string): Seed & { lake: ChainLake } {
    return this.chains
      .flatMap((lake) => lake.settings.seeds.map((seed) => ({ ...seed, lake })))
      .find((seed) => seed.name === name)!;
  }

  /** Anything but a table with partitions. */
  async relation(name: string, locate: Locate, datasets?: string[]): Promise<string> {
    if (this.views.has(name)) return embeddable(this.views.get(name)!.sql);
    const recorded = this.recorded(name, datasets);
    if (recorded) return valuesRelation(recorded.schema, recorded.rows);
    const { lake, columns, file } = this.seed(name);
    return plainRelation(columns, [await locate(lake, file)]);
  }

  /** `relation`, with a table's bytes compared without regard to case, for SQL that varve does not get to see. */
  caseless(table: string, relation: string): string {
    const columns = this.chains.flatMap(({ catalog }) => Object.entries(catalog.datasets.get(table)?.columns ?? {}));
    const names = new Set(columns.filter(([, { kind }]) => kind === "hex").map(([name]) => `"${name}"`));
    return names.size
      ? `SELECT * REPLACE (${[...names].map((name) => `${name} COLLATE NOCASE AS ${name}`).join(", ")}) FROM (${relation})`
      : relation;
  }
}
