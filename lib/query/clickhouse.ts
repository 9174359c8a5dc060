import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { isSigned } from "../../schemas/decoded.ts";
import { EXACT, type Schema } from "../catalog/relations.ts";
import type { Values } from "../catalog/values.ts";
import { packagePath } from "../package.ts";
import { embeddable } from "../sql.ts";
import { plainPath } from "../storage/plain-path.ts";
import type { Script } from "./catalog.ts";
import type { Warehouse } from "./warehouse.ts";

/** ClickHouse knows DuckDB's other names for plain types. */
const TYPES: Record<string, string> = {
  BIGNUM: "String",
  DATE: "Date32",
  JSON: "String",
  TIMESTAMP: "DateTime64(6, 'UTC')",
  "TIMESTAMP WITH TIME ZONE": "DateTime64(6, 'UTC')",
  UBIGINT: "UInt64",
  UINTEGER: "UInt32",
  USMALLINT: "UInt16",
  UTINYINT: "UInt8",
};
const PLAIN_TYPE = /^(VARCHAR|BOOLEAN|TINYINT|SMALLINT|INTEGER|BIGINT|FLOAT|DOUBLE|BLOB|UUID|DECIMAL\(\d+,\d+\))$/;

/** From the path, so that a condition on either skips files. */
const PLACE = [
  "toInt64(extract(CAST(_path AS String), '.*/chain_id=([0-9]+)/')) AS chain_id",
  "toDate32(extract(CAST(_path AS String), '.*/dt=([0-9-]+)/')) AS dt",
];

// Unlike DuckDB, ClickHouse gives the backslash a meaning.
const literal = (text: string): string => `'${text.replace(/[\\']/g, "\\$&")}'`;
const identifier = (name: string): string => `"${name.replace(/[\\"]/g, "\\$&")}"`;

/** Undefined for a type that has no sure counterpart, such as a struct. */
function typeOf(type: string): string | undefined {
  if (!type.endsWith("[]"))
    return TYPES[type] || PLAIN_TYPE.test(type) ? `Nullable(${TYPES[type] ?? type})` : undefined;
  const element = typeOf(type.slice(0, -2));
  return element && `Array(${element})`;
}

const knownColumns = (schema: Schema): [string, string][] => Object.entries(schema).filter(([, type]) => typeOf(type));

const structureOf = (schema: Schema): string =>
  literal(
    knownColumns(schema)
      .map(([name, type]) => `${identifier(name)} ${typeOf(type)}`)
      .join(", "),
  );

/** A model's 256-bit column may be negative, and so is taken as signed. */
function selectList(schema: Schema, isUnsigned: (column: string) => boolean = () => false): string[] {
  return knownColumns(schema).map(([name, type]) => {
    const [alias, value] = [identifier(name), `stored.${identifier(name)}`];
    if (type !== EXACT) return alias;
    if (isUnsigned(name)) return `toUInt256(${value}) AS ${alias}`;
    // The conversion wraps around without a word.
    return `if(toString(toInt256(${value})) = ${value}, toInt256(${value}), NULL) AS ${alias}`;
  });
}

/** The server brings its own credentials, so none is written here. */
function filesOf(location: string, folder: string, names: readonly string[], schema: Schema): string {
  const path = `${folder}/${names.length > 1 ? `{${names.join(",")}}` : names[0]}`;
  const [, bucketAndPrefix] = /^s3:\/\/(.*)/.exec(location) ?? [];
  const endpoint = process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL;
  const root = bucketAndPrefix && endpoint ? `${new URL(endpoint).origin}/${bucketAndPrefix}` : plainPath(location);
  return `${bucketAndPrefix ? "s3" : "file"}(${literal(`${root}/${path}`)}, 'Parquet', ${structureOf(schema)}) AS stored`;
}

async function tableView(warehouse: Warehouse, table: string): Promise<string> {
  const schema = await warehouse.schemaOf(table);
  const declared = warehouse.datasetsOf(table);
  const sources = warehouse.sourcesOf(table);
  const columns = selectList(
    schema,
    (name) => declared.length > 0 && !declared.some(({ columns }) => columns[name] && isSigned(columns[name])),
  );
  // A file in an older layout may lack a twin.
  for (const [name, { twin }] of sources.some(({ isOutdated }) => isOutdated)
    ? Object.entries(declared[0]?.columns ?? {})
    : []) {
    const alias = identifier(`${name}_f64`);
    if (twin)
      columns[columns.indexOf(alias)] =
        `coalesce(stored.${alias}, toFloat64OrNull(stored.${identifier(name)})) AS ${alias}`;
  }
  const names = sources.map(({ file }) => file.key.slice(`${table}/`.length));
  if (names.length === 0)
    return `SELECT toInt64(0) AS chain_id, toDate32(0) AS dt, ${columns.join(", ")} FROM null(${structureOf(schema)}) AS stored`;
  return `SELECT ${[...PLACE, ...columns].join(", ")} FROM ${filesOf(warehouse.chains[0]!.storage.location, table, names, schema)}`;
}

function values(schema: Schema, rows: Values): string {
  // Its default parser of times takes no zone letter.
  const cellOf = (value: unknown, type: string): unknown =>
    type === "TIMESTAMP" && value ? String(value).replace("Z", "") : (value ?? null);
  const lines = Array.from(rows, (row) =>
    JSON.stringify(Object.entries(schema).map(([column, type]) => cellOf(row[column], type))),
  );
  return `SELECT * FROM format(JSONCompactEachRow, ${structureOf(schema)}, ${literal(lines.join(" "))})`;
}

function seedView(warehouse: Warehouse, name: string): string {
  const { lake, file, columns } = warehouse.seed(name);
  const files = filesOf(lake.storage.location, dirname(file.key), [basename(file.key)], columns);
  return `SELECT ${selectList(columns).join(", ")} FROM ${files}`;
}

/** SQL that gives ClickHouse the tables of `varve query`, and the views that have been written in its dialect. */
export async function clickHouseCatalog(warehouse: Warehouse): Promise<Script> {
  const views = new Map<string, string>();
  for (const name of warehouse.others)
    views.set(name, warehouse.recorded(name, { values }) ?? seedView(warehouse, name));
  for (const name of warehouse.tables) views.set(name, await tableView(warehouse, name));
  for (const file of readdirSync(packagePath("models", "clickhouse")).sort())
    views.set(
      basename(file, ".sql"),
      embeddable(readFileSync(packagePath("models", "clickhouse", file), "utf8")).trim(),
    );
  const statements = [...views].map(([name, select]) => `CREATE OR REPLACE VIEW ${identifier(name)} AS ${select};`);
  // A long history's manifest is far over the default limit.
  const longest = statements.reduce((most, { length }) => Math.max(most, 2 * length), 2 ** 18);
  return { statements: [`SET max_query_size = ${longest};`, ...statements], notes: [] };
}
