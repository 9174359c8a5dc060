import { messageOf } from "../errors.ts";
import type { Engine } from "../lake/engine.ts";
import type { Model } from "../lake/records.ts";
import { MANIFEST_SCHEMA } from "../manifest/rows.ts";
import { codeOnly, embeddable } from "../sql.ts";
import type { Catalog } from "./catalog.ts";
import { CONTRACTS_SCHEMA } from "./contract-rows.ts";
import { lineAt, modelError } from "./model.ts";
import { emptyRelation, over, PATH_COLUMNS, type Schema, schemaOf } from "./relations.ts";
import { isContractsTable, LOADS_TABLE, MANIFEST_TABLE } from "./tables.ts";

export const LOADS_SCHEMA = { dataset: "VARCHAR", ...PATH_COLUMNS, inserted_at: "TIMESTAMP" };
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
  readonly #engine: Engine;
  readonly #described = new Map<string, Promise<Schema>>();

  constructor(catalog: Catalog, engine: Engine) {
    this.#catalog = catalog;
    this.#engine = engine;
  }

  /** For a table that has partitions, this leaves out the path's columns. */
  async of(name: string): Promise<Schema> {
    const { models, settings } = this.#catalog;
    const dataset = this.#catalog.table(name)?.dataset;
    if (dataset) return schemaOf(dataset);
    const model = models.find((candidate) => candidate.name === name);
    if (!model) return settings.seeds.find((seed) => seed.name === name)!.columns;
    const selected = await this.selectedBy(model);
    if (model.isView) return selected;
    const stored = Object.entries(selected).filter(([column]) => !Object.hasOwn(PATH_COLUMNS, column.toLowerCase()));
    return Object.fromEntries(
      stored.map(([column, type]) => [column, WIDE_INTEGER.test(type) ? "DECIMAL(38,0)" : type]),
    );
  }

  /** The columns of a model's SELECT. */
  selectedBy(model: Model): Promise<Schema> {
    if (!this.#described.has(model.name)) this.#described.set(model.name, this.#describe(model));
    return this.#described.get(model.name)!;
  }

  async emptyOf(name: string): Promise<string> {
    if (isContractsTable(name)) return emptyRelation(CONTRACTS_SCHEMA);
    if (name === MANIFEST_TABLE || name === LOADS_TABLE)
      return emptyRelation(name === LOADS_TABLE ? LOADS_SCHEMA : MANIFEST_SCHEMA);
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
