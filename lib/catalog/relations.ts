import { type Dataset, SQL_TYPES } from "../../schemas/dataset.ts";
import type { Contracts } from "../lake/contracts.ts";
import { addColumn, type Layout } from "../lake/tsv.ts";
import { identifier, literal, literals } from "../sql.ts";
import { CONTRACTS_TABLE } from "./tables.ts";

/** Column names, and their types as SQL sees them. */
export type Schema = Record<string, string>;

/** A file holds these as decimal text, since Parquet has no type that is wide enough. */
export const EXACT = "BIGNUM";
export const PATH_COLUMNS: Schema = { chain_id: "BIGINT", dt: "DATE" };

export const schemaOf = ({ columns }: Dataset): Schema =>
  Object.fromEntries(
    Object.entries(columns).flatMap(([name, { kind, twin }]) => [
      [name, kind === "bigint" ? EXACT : SQL_TYPES[kind]],
      ...(twin ? [[`${name}_f64`, "DOUBLE"]] : []),
    ]),
  );

export function layoutOfSchema(name: string, schema: Schema): Layout {
  const layout: Layout = { name, spooled: {}, stored: {} };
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
    .map(([name, type]) => (type === EXACT ? `${identifier(name)}::${EXACT} AS ${identifier(name)}` : identifier(name)))
    .join(", ");

/** A literal table. */
export function valuesRelation(schema: Schema, rows: readonly Record<string, unknown>[]): string {
  if (rows.length === 0) return emptyRelation(schema);
  // One string parses far faster than thousands of VALUES.
  const text = JSON.stringify(rows.map((row) => Object.keys(schema).map((name) => row[name] ?? null)));
  const columns = Object.entries(schema).map(([name, type], at) => `row[${at + 1}]::${type} AS ${identifier(name)}`);
  return `SELECT ${columns.join(", ")} FROM (SELECT unnest(from_json(${literal(text)}, '[["VARCHAR"]]')) AS row)`;
}

/** Files whose paths say nothing: one date's new files, with `constants` for the path's columns, or a seed. */
export function plainRelation(
  schema: Schema,
  paths: readonly string[],
  constants?: { chainId: number; dt: string },
): string {
  if (paths.length === 0) return emptyRelation({ ...(constants && PATH_COLUMNS), ...schema });
  const place = constants ? `${constants.chainId}::BIGINT AS chain_id, DATE '${constants.dt}' AS dt, ` : "";
  return `SELECT ${place}${typed(schema)} FROM read_parquet([${literals(paths)}], hive_partitioning = false)`;
}

export interface FileGroup {
  paths: string[];
  where?: string;
  /** Built by another version, so that its columns may differ. */
  isOutdated?: boolean;
}

/** Files under `chain_id=…/dt=…` folders, as one table. */
export function lakeRelation(schema: Schema, groups: readonly FileGroup[]): string {
  const whole = { ...PATH_COLUMNS, ...schema };
  const selects = groups.map(({ paths, where, isOutdated }) => {
    const options = `hive_partitioning = true, hive_types = {chain_id: BIGINT, dt: DATE}, union_by_name = ${isOutdated === true}`;
    const files = `read_parquet([${literals(paths)}], ${options})${where ? ` WHERE ${where}` : ""}`;
    if (!isOutdated) return `SELECT ${typed(whole)} FROM ${files}`;
    const padded = `(SELECT ${selectList(whole, () => "NULL")} WHERE false) UNION ALL BY NAME (FROM ${files})`;
    return `SELECT ${selectList(whole, (column, type) => `TRY_CAST(${column} AS ${type})`)} FROM (${padded})`;
  });
  return selects.join(" UNION ALL ") || emptyRelation(whole);
}

export const CONTRACTS_SCHEMA = {
  chain_id: "BIGINT",
  contract: "VARCHAR",
  name: "VARCHAR",
  symbol: "VARCHAR",
  decimals: "INTEGER",
  is_wrapper: "BOOLEAN",
  from_block: "BIGINT",
};

/** The rows of `dim_contract_metadata` or `dim_contract_names`, as of a block. */
export function contractRows(
  table: string,
  chain_id: number,
  { members }: Contracts,
  through = Number.POSITIVE_INFINITY,
): Record<string, unknown>[] {
  // An address that is listed under a name is known by that name, though it is also some factory's child.
  const listedFirst = members.toSorted((a, b) => Number(!b.contract.factory) - Number(!a.contract.factory));
  const rows = new Map<string, Record<string, unknown>>();
  for (const {
    contract: { name, symbol, decimals, isWrapper = false },
    since,
  } of listedFirst) {
    for (const [contract, from_block] of since) {
      const key = table === CONTRACTS_TABLE ? contract : `${name} ${contract}`;
      if (from_block > through || rows.has(key)) continue;
      rows.set(key, { chain_id, contract, name, symbol, decimals, is_wrapper: isWrapper, from_block });
    }
  }
  return [...rows.keys()].sort().map((key) => rows.get(key)!);
}

/** `body` with its inputs defined before it, on its first line, so that an error's line number is the file's. */
export const over = (inputs: Record<string, string>, body: string): string =>
  `WITH ${Object.entries(inputs)
    .map(([name, sql]) => `${identifier(name)} AS NOT MATERIALIZED (${sql})`)
    .join(", ")} FROM (${body}\n)`;
