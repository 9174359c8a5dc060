import { type Dataset, SQL_TYPES } from "../../schemas/dataset.ts";
import { addColumn, type Layout } from "../lake/layout.ts";
import { identifier, readParquet } from "../sql.ts";
import { plainPath } from "../storage/plain-path.ts";

/** Column names, and their types as SQL sees them. */
export type Schema = Record<string, string>;

/** A file holds these as decimal text, since Parquet has no type that is wide enough. */
export const EXACT = "BIGNUM";
export const PATH_COLUMNS: Schema = { chain_id: "BIGINT", dt: "DATE" };

/** How a file holds whole numbers of up to 38 digits. */
export const WIDE = "DECIMAL(38,0)";

/**
 * The types for varve's own engine. DuckDB turns a DECIMAL into a float when it meets a BIGNUM, or `//`, and keeps a
 * HUGEINT exact. Other engines get the DECIMAL, since their exports would make a float of the HUGEINT.
 */
export const forComputing = (schema: Schema): Schema =>
  Object.fromEntries(Object.entries(schema).map(([name, type]) => [name, type === WIDE ? "HUGEINT" : type]));

export const schemaOf = ({ columns }: Dataset): Schema =>
  Object.fromEntries(
    Object.entries(columns).flatMap(([name, { kind, twin }]) => [
      [name, kind === "bigint" ? EXACT : SQL_TYPES[kind]],
      ...(twin ? [[`${name}_f64`, "DOUBLE"]] : []),
    ]),
  );

export function layoutOfSchema(name: string, schema: Schema, fingerprint = ""): Layout {
  const layout: Layout = { name, spooled: {}, stored: {}, fingerprint };
  for (const [column, type] of Object.entries(schema)) addColumn(layout, column, type === EXACT ? "VARCHAR" : type);
  return layout;
}

const selectList = (schema: Schema, sqlOf: (quoted: string, type: string) => string): string =>
  Object.entries(schema)
    .map(([name, type]) => `${sqlOf(identifier(name), type)} AS ${identifier(name)}`)
    .join(", ");

export const emptyRelation = (schema: Schema): string =>
  `SELECT ${selectList(schema, (_, type) => `NULL::${type}`)} WHERE false`;

const typed = (schema: Schema): string =>
  Object.entries(schema)
    .map(([name, type]) =>
      type === EXACT || type === "HUGEINT" ? `${identifier(name)}::${type} AS ${identifier(name)}` : identifier(name),
    )
    .join(", ");

/** Files whose paths say nothing: one date's new files, with `constants` for the path's columns, or a seed. */
export function plainRelation(
  schema: Schema,
  paths: readonly string[],
  constants?: { chainId: number; dt: string },
): string {
  if (paths.length === 0) return emptyRelation({ ...(constants && PATH_COLUMNS), ...schema });
  const place = constants ? `${constants.chainId}::BIGINT AS chain_id, DATE '${constants.dt}' AS dt, ` : "";
  return `SELECT ${place}${typed(schema)} FROM ${readParquet(paths)}`;
}

export interface FileGroup {
  paths: string[];
  where?: string;
  /** Built by another version or in another layout, so that its columns may differ. */
  isOutdated?: boolean;
}

/** DuckDB takes any folder named `key=value` for a column, also one above the lake. Its own way skips files fastest. */
function datedFiles(paths: readonly string[], options: string): string {
  if (plainPath(paths[0]!).split("=").length === 3)
    return readParquet(paths, `hive_partitioning = true, hive_types = {chain_id: BIGINT, dt: DATE}, ${options}`);
  const columns = Object.entries(PATH_COLUMNS).map(
    ([name, type]) => `regexp_extract("#path", '.*/${name}=([^/]+)/', 1)::${type} AS ${name}`,
  );
  return `(SELECT ${columns.join(", ")}, * FROM ${readParquet(paths, `hive_partitioning = false, filename = '#path', ${options}`)})`;
}

/** Files under `chain_id=…/dt=…` folders, as one table. `computed` has SQL for columns that outdated files may lack. */
export function lakeRelation(schema: Schema, groups: readonly FileGroup[], computed: Record<string, string>): string {
  const whole = { ...PATH_COLUMNS, ...schema };
  const selects = groups.map(({ paths, where, isOutdated }) => {
    const files = `${datedFiles(paths, `union_by_name = ${isOutdated === true}`)}${where ? ` WHERE ${where}` : ""}`;
    if (!isOutdated) return `SELECT ${typed(whole)} FROM ${files}`;
    const padded = `(SELECT ${selectList(whole, () => "NULL")} WHERE false) UNION ALL BY NAME (FROM ${files})`;
    const columns = Object.entries(whole).map(([name, type]) => {
      const value = Object.hasOwn(computed, name) ? `TRY(${computed[name]})` : identifier(name);
      return `TRY_CAST(${value} AS ${type}) AS ${identifier(name)}`;
    });
    return `SELECT ${columns.join(", ")} FROM (${padded})`;
  });
  return selects.join(" UNION ALL ") || emptyRelation(whole);
}

/** `body` with its inputs defined before it, on its first line, so that an error's line number is the file's. */
export const over = (inputs: Record<string, string>, body: string): string =>
  `WITH ${Object.entries(inputs)
    .map(([name, sql]) => `${identifier(name)} AS NOT MATERIALIZED (${sql})`)
    .join(", ")} FROM (${body}\n)`;
