import type { Dataset } from "../../schemas/dataset.ts";
import { builtInModels, Catalog, RAW_TABLES } from "../catalog/catalog.ts";
import { inOrder } from "../catalog/model.ts";
import {
  emptyRelation,
  type FileGroup,
  forComputing,
  lakeRelation,
  over,
  plainRelation,
  type Schema,
  WIDE,
} from "../catalog/relations.ts";
import { Schemas } from "../catalog/schemas.ts";
import { RECORDED_TABLES } from "../catalog/tables.ts";
import { valuesRelation } from "../catalog/values.ts";
import { type Exact, exactSql } from "../exact/statement.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import type { Engine } from "../lake/engine.ts";
import { computedColumns } from "../lake/layout.ts";
import type { DatePlan } from "../lake/plan.ts";
import { inSpan } from "../lake/read.ts";
import type { DataFile, Model, Seed } from "../lake/records.ts";
import { defaultSettings } from "../lake/settings.ts";
import { embeddable, wordsIn } from "../sql.ts";
import { type RecordedOptions, recordedRelation } from "./recorded.ts";
import { isPlaced, type Source, sourcesOf } from "./sources.ts";

/** A local path for DuckDB here, or a URL for another engine. */
export type Locate = (lake: ChainLake, file: DataFile) => Promise<string> | string;

interface WarehouseOptions {
  /** A `_tail` column is part of its table only for SQL that names it. */
  sql?: string;
  /** For another engine, which must see neither half an upload nor a slice that will go. */
  isForOthers?: boolean;
}

/** The tables and views of all a lake's chains, as SQL. Where chains define one name, its columns are their union. */
export class Warehouse {
  readonly chains: readonly ChainLake[];
  /** Those that have partitions. */
  readonly tables: Set<string>;
  /** Each after its inputs. */
  readonly views: Map<string, Model>;
  readonly others = new Set(Object.keys(RECORDED_TABLES));
  readonly #schemas: Map<Catalog, Schemas>;
  readonly #engine: Engine;
  readonly #words: Set<string>;
  readonly #isForOthers: boolean;

  constructor(chains: readonly ChainLake[], engine: Engine, { sql = "", isForOthers = false }: WarehouseOptions = {}) {
    this.#words = wordsIn(sql);
    this.#isForOthers = isForOthers;
    const catalogs = chains.length ? chains.map(({ catalog }) => catalog) : [new Catalog(1, defaultSettings(1))];
    const models = inOrder([
      ...new Map(catalogs.flatMap(({ models }) => models).map((model) => [model.name, model])).values(),
    ]);
    this.chains = chains;
    this.#engine = engine;
    this.#schemas = new Map(catalogs.map((catalog) => [catalog, new Schemas(catalog, engine)]));
    this.views = new Map(models.filter(({ isView }) => isView).map((model) => [model.name, model]));
    this.tables = new Set([
      ...RAW_TABLES.keys(),
      ...catalogs.flatMap(({ tables }) => [...tables.keys()]),
      ...models.filter(({ isView }) => !isView).map(({ name }) => name),
    ]);
    for (const { name } of catalogs.flatMap(({ settings }) => settings.seeds)) this.others.add(name);
  }

  get names(): string[] {
    return [...this.others, ...this.tables, ...this.views.keys()];
  }

  /** The names in `sql` and all that they stand on, each after its inputs. Defining the rest would only cost time. */
  namesFor(sql: string): string[] {
    if (/\bquery(_table)?\s*\(/i.test(sql)) return this.names;
    const needed = wordsIn(sql);
    for (const [name, { inputs }] of [...this.views].reverse())
      if (needed.has(name)) for (const input of inputs) needed.add(input);
    return this.names.filter((name) => needed.has(name));
  }

  /** A raw or decoded table's declaration, from each chain that has it. */
  datasetsOf(table: string): Dataset[] {
    return [...this.#schemas.keys()].flatMap((catalog) => catalog.table(table)?.dataset ?? []);
  }

  async schemaOf(table: string): Promise<Schema> {
    const defining = [...this.#schemas].filter(
      ([catalog]) => catalog.table(table) || catalog.models.some(({ name }) => name === table),
    );
    const distinct = new Map(defining.map(([{ tables }, schemas]) => [tables.get(table)?.version, schemas]));
    const tails = Object.entries(this.datasetsOf(table)[0]?.columns ?? {})
      .filter(([name, { tail }]) => tail && this.#words.has(`${name}_tail`))
      .map(([name]) => ({ [`${name}_tail`]: "UINTEGER" }));
    return Object.assign(
      {},
      ...(await Promise.all(
        [...distinct.values()].map((schemas) => (this.#isForOthers ? schemas.stored(table) : schemas.of(table))),
      )),
      ...tails,
    );
  }

  sourcesOf(table: string): Source[] {
    const isTaken = ({ day }: DatePlan): boolean => !this.#isForOthers || isPlaced(day, table);
    return this.chains.flatMap((lake) => sourcesOf(lake, table, lake.plan.dates.filter(isTaken)));
  }

  async tableRelation(table: string, sources: readonly Source[], paths: readonly string[]): Promise<string> {
    const schema = await this.schemaOf(table);
    const isMixed = new Set(this.chains.map(({ catalog }) => catalog.tables.get(table)?.version)).size > 1;
    const groups = new Map<unknown, FileGroup>();
    for (const [at, source] of sources.entries()) {
      const isOutdated = source.isOutdated || isMixed;
      const key = source.isTrimmed ? source : `${isOutdated} ${source.file.layout}`;
      if (!groups.has(key))
        groups.set(key, { paths: [], isOutdated, where: source.isTrimmed ? inSpan(source) : undefined });
      groups.get(key)!.paths.push(paths[at]!);
    }
    return lakeRelation(
      schema,
      [...groups.values()],
      Object.assign({}, ...this.datasetsOf(table).map(computedColumns)),
    );
  }

  recorded(name: string, options: RecordedOptions): string | undefined {
    return recordedRelation(this.chains, name, { ...options, isForOthers: this.#isForOthers });
  }

  seed(name: string): Seed & { lake: ChainLake } {
    return this.chains
      .flatMap((lake) => lake.settings.seeds.map((seed) => ({ ...seed, lake })))
      .find((seed) => seed.name === name)!;
  }

  view(name: string): Promise<Exact> {
    const model = this.views.get(name)!;
    return [...this.#schemas].find(([{ models }]) => models.includes(model))![1].exact(model);
  }

  /** Whether a view gives the same rows in a DuckDB that lacks varve's operators, and sees DECIMAL where varve has HUGEINT. */
  async isPortable(view: Model): Promise<boolean> {
    if (builtInModels().includes(view)) return true;
    const { sql, needsOperators } = await this.view(view.name);
    const [, schemas] = [...this.#schemas].find(([{ models }]) => models.includes(view))!;
    const inputs = Object.entries(await schemas.emptyInputs(view.inputs));
    const asOthers = Object.fromEntries(
      inputs.map(([name, empty]) => [name, empty.replaceAll("NULL::HUGEINT", `NULL::${WIDE}`)]),
    );
    const wrap = (body: string): string => over(asOthers, body);
    const isSame = async (): Promise<boolean> => {
      await this.#engine.rows(`DESCRIBE ${wrap(sql)}`);
      const there = await exactSql(this.#engine, sql, wrap);
      return there.sql === sql && !there.hasMissingCast;
    };
    return !needsOperators && (await isSame().catch(() => false));
  }

  /** Anything but a table with partitions. */
  async relation(name: string, locate: Locate, options: RecordedOptions = { values: valuesRelation }): Promise<string> {
    if (this.views.has(name)) return (await this.view(name)).sql;
    const recorded = this.recorded(name, options);
    if (recorded) return recorded;
    const { lake, columns, file } = this.seed(name);
    return plainRelation(this.#isForOthers ? columns : forComputing(columns), [await locate(lake, file)]);
  }

  /** Any table or view, with its columns alone. A view still needs its inputs to be defined. */
  async withoutRows(name: string): Promise<string> {
    if (this.views.has(name)) return embeddable(this.views.get(name)!.sql);
    if (this.tables.has(name)) return this.tableRelation(name, [], []);
    return this.recorded(name, { datasets: [], values: emptyRelation }) ?? emptyRelation(this.seed(name).columns);
  }

  /** `relation`, with a table's bytes compared without regard to case, for SQL that varve does not get to see. */
  caseless(table: string, relation: string): string {
    const columns = this.datasetsOf(table).flatMap(({ columns }) => Object.entries(columns));
    const names = new Set(columns.filter(([, { kind }]) => kind === "hex").map(([name]) => `"${name}"`));
    return names.size
      ? `SELECT * REPLACE (${[...names].map((name) => `${name} COLLATE NOCASE AS ${name}`).join(", ")}) FROM (${relation})`
      : relation;
  }
}
