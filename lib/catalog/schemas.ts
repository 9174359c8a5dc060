import { messageOf } from "../errors.ts";
import { type Exact, exactSql, InexactError } from "../exact/statement.ts";
import type { Engine } from "../lake/engine.ts";
import type { Model } from "../lake/records.ts";
import { codeOnly, embeddable } from "../sql.ts";
import { builtInModels, type Catalog } from "./catalog.ts";
import { lineAt, modelError } from "./model.ts";
import { EXACT, emptyRelation, forComputing, over, PATH_COLUMNS, type Schema, schemaOf, WIDE } from "./relations.ts";
import { RECORDED_TABLES } from "./tables.ts";

/** DuckDB would write these to Parquet as floats, without a word. */
const WIDE_INTEGER = /^U?HUGEINT$/;

function causeOf(message: string): string {
  const missing = /Table with name (\S+) does not exist/.exec(message)?.[1];
  if (missing) return `${missing} is not among the model's inputs. Name it in the header's "-- inputs:" line.`;
  if (message.includes("Permission Error"))
    return 'a model reads only its inputs. Put the CSV or Parquet file in the models folder, and name it under "-- inputs:".';
  return message.split(/\n+LINE \d+:/)[0]!.replace(/\s*\n\s*/g, " ");
}

/** DuckDB's message, with the line that it names as the model's own. */
export function sqlError(model: Model, error: unknown, line?: number): Error {
  const message = messageOf(error);
  const firstLine = lineAt(model.sql, codeOnly(model.sql).search(/\S/));
  const lastLine = model.sql.trimEnd().split("\n").length;
  const named = Number(/\nLINE (\d+):/.exec(message)?.[1] ?? firstLine);
  // The inputs are defined on line 1, and a bracket closes after the last line.
  return modelError(model, line ?? Math.min(Math.max(named, firstLine), lastLine), causeOf(message));
}

/** The columns of every table. Those of a model are found by binding its SQL over empty inputs. */
export class Schemas {
  readonly #catalog: Catalog;
  readonly #engine: Pick<Engine, "rows">;
  readonly #exact = new Map<string, Promise<Exact>>();
  readonly #described = new Map<string, Promise<Schema>>();

  constructor(catalog: Catalog, engine: Pick<Engine, "rows">) {
    this.#catalog = catalog;
    this.#engine = engine;
  }

  /** The columns as SQL in varve sees them. */
  async of(name: string): Promise<Schema> {
    return forComputing(await this.stored(name));
  }

  /** For a table that has partitions, this leaves out the path's columns. */
  async stored(name: string): Promise<Schema> {
    const { models, settings } = this.#catalog;
    const dataset = this.#catalog.table(name)?.dataset;
    if (dataset) return schemaOf(dataset);
    const model = models.find((candidate) => candidate.name === name);
    if (!model) return settings.seeds.find((seed) => seed.name === name)!.columns;
    const selected = await this.selectedBy(model);
    if (model.isView) return selected;
    const stored = Object.entries(selected).filter(([column]) => !Object.hasOwn(PATH_COLUMNS, column.toLowerCase()));
    const isAskedAsFloat = (column: string, type: string): boolean => column.endsWith("_f64") && type === EXACT;
    return Object.fromEntries(
      stored.map(([column, type]) => [
        column,
        isAskedAsFloat(column, type) ? "DOUBLE" : WIDE_INTEGER.test(type) ? WIDE : type,
      ]),
    );
  }

  /** The columns of a model's SELECT. */
  selectedBy(model: Model): Promise<Schema> {
    if (!this.#described.has(model.name)) this.#described.set(model.name, this.#describe(model));
    return this.#described.get(model.name)!;
  }

  /** A model's SELECT, or one of its audits, as it is run. */
  exact(model: Model, audit?: string): Promise<Exact> {
    const key = `${model.name} ${audit ?? ""}`;
    if (!this.#exact.has(key)) this.#exact.set(key, this.#makeExact(model, audit));
    return this.#exact.get(key)!;
  }

  async #makeExact(model: Model, audit?: string): Promise<Exact> {
    const sql = embeddable(audit ?? model.sql);
    if (builtInModels().includes(model)) return { sql, needsOperators: false };
    const inputs = await this.emptyInputs(audit ? [...model.inputs, model.name] : model.inputs);
    return exactSql(this.#engine, sql, (body) => over(inputs, body)).catch((error) => {
      if (!(error instanceof InexactError)) throw error;
      throw modelError(model, audit ? /audit/i : lineAt(sql, error.position), error.message);
    });
  }

  async emptyOf(name: string): Promise<string> {
    if (Object.hasOwn(RECORDED_TABLES, name)) return emptyRelation(RECORDED_TABLES[name]!);
    const { settings, models } = this.#catalog;
    const isPartitioned = ![...settings.seeds, ...models.filter(({ isView }) => isView)].some(
      (other) => other.name === name,
    );
    return emptyRelation({ ...(isPartitioned && PATH_COLUMNS), ...(await this.of(name)) });
  }

  async emptyInputs(names: readonly string[]): Promise<Record<string, string>> {
    return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await this.emptyOf(name)])));
  }

  async #describe(model: Model): Promise<Schema> {
    const inputs = await this.emptyInputs(model.inputs);
    const columns = await this.#engine.rows(`DESCRIBE ${over(inputs, embeddable(model.sql))}`).catch((error) => {
      throw sqlError(model, error);
    });
    return Object.fromEntries(columns.map(({ column_name, column_type }) => [column_name, column_type]));
  }
}
