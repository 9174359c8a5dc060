import { closeSync, openSync, writeFileSync } from "node:fs";
import type { DuckDBConnection, DuckDBValueConverter, Json } from "@duckdb/node-api";
import { messageOf, UsageError } from "../errors.ts";
import { duckDb, type Engine } from "../lake/engine.ts";
import { identifier, listsTables } from "../sql.ts";
import { printable, tableText } from "../table.ts";

export type Format = "table" | "csv" | "json" | "parquet";

const MOST_TABLE_ROWS = 10_000;

/** A number where a float holds it exactly, and text where it does not. */
function exactJson(): DuckDBValueConverter<Json> {
  const { JsonDuckDBValueConverter, DuckDBDecimalValue, DuckDBTimestampTZValue } = duckDb();
  // It would print a time in this machine's zone.
  DuckDBTimestampTZValue.timezoneOffsetInMinutes = 0;
  return (value, type, converter) => {
    if (typeof value !== "bigint" && !(value instanceof DuckDBDecimalValue))
      return JsonDuckDBValueConverter(value, type, converter);
    const text = String(value);
    const isExact = text.includes(".")
      ? text.replace(/^[-0.]+|0+$|\./g, "").length <= 15
      : Number.isSafeInteger(Number(text));
    return isExact ? Number(text) : text;
  };
}

/** A result as objects, for varve's own small queries. */
export const objectsOf = <Row>(engine: Engine, statement: string): Promise<Row[]> =>
  engine.use(async (connection) => (await connection.runAndReadAll(statement)).convertRowObjects(exactJson()) as Row[]);

const isSelect = (statement: string): boolean =>
  /^[\s(]*(select|with|from|values|table|show|describe|desc|summarize|pivot|unpivot)\b/i.test(statement);

async function writeTable(
  connection: DuckDBConnection,
  statement: string,
  write: (text: string) => void,
): Promise<void> {
  const result = await connection.runAndReadAll(
    isSelect(statement) ? `FROM (${statement}\n) LIMIT ${MOST_TABLE_ROWS + 1}` : statement,
  );
  const rows = result.convertRows(exactJson());
  if (/^\s*explain\b/i.test(statement)) {
    const lines = rows.flatMap((row) => String(row.at(-1)).split("\n"));
    return write(`${lines.map(printable).join("\n")}\n`);
  }
  write(tableText(result.columnNames(), rows.slice(0, MOST_TABLE_ROWS)));
  if (rows.length > MOST_TABLE_ROWS)
    write(`Only the first ${MOST_TABLE_ROWS} rows are shown. For all, use --format csv.\n`);
}

/** A streamed statement that fails half way just ends, with no error. So it runs to its end first, into a table that can spill. */
async function writeJson(
  connection: DuckDBConnection,
  statement: string,
  write: (text: string) => void,
): Promise<void> {
  const converter = exactJson();
  // One that lists the tables is small, and would list this one too.
  const stored =
    isSelect(statement) && !listsTables(statement)
      ? await connection.runAndReadAll(`CREATE TEMP TABLE "#result" AS FROM (${statement}\n)`)
      : undefined;
  const result = await (stored ? connection.stream('FROM "#result"') : connection.run(statement));
  const names = result.deduplicatedColumnNames().map((name) => `${JSON.stringify(name)}:`);
  let count = 0;
  for await (const chunk of result) {
    write(
      chunk
        .convertRows(converter)
        .map((row) => `${count++ ? "," : "["}\n{${row.map((value, at) => names[at] + JSON.stringify(value))}}`)
        .join(""),
    );
  }
  if (stored && count !== Number(stored.value(0, 0)))
    throw new Error("IO Error: the result could not be read to its end");
  write(count ? "\n]\n" : "[]\n");
}

/** How a column is written, so that no number becomes a float and no text a spreadsheet's formula. */
function exported(name: string, type: string, format: Format): string {
  const column = identifier(name);
  if (format === "parquet")
    return /^U?HUGEINT$/.test(type) ? `${column}::DECIMAL(38,0)` : type === "BIGNUM" ? `${column}::VARCHAR` : column;
  if (type !== "VARCHAR") return column;
  return `CASE WHEN ${column}[1] IN ('=', '+', '-', '@', '\t', '\r') AND TRY_CAST(${column} AS DOUBLE) IS NULL THEN '''' || ${column} ELSE ${column} END`;
}

async function writeFile(engine: Engine, statement: string, format: Format, path: string): Promise<void> {
  if (format === "csv" || format === "parquet") {
    if (!isSelect(statement)) throw new UsageError(`--format ${format} needs a SELECT as the last statement.`);
    const columns = await engine.rows<{ column_name: string; column_type: string }>(`DESCRIBE FROM (${statement}\n)`);
    const list = columns.map(
      ({ column_name, column_type }) => `${exported(column_name, column_type, format)} AS ${identifier(column_name)}`,
    );
    await engine.copy(
      `SELECT ${list.join(", ")} FROM (${statement}\n)`,
      path,
      format === "csv" ? "FORMAT csv, HEADER" : "FORMAT parquet, COMPRESSION zstd",
    );
    return;
  }
  const descriptor = openSync(path, "w");
  await engine
    .use((connection) =>
      (format === "json" ? writeJson : writeTable)(connection, statement, (text) => writeFileSync(descriptor, text)),
    )
    .finally(() => closeSync(descriptor));
}

/** Writes a statement's result to a file. */
export async function writeResult(engine: Engine, statement: string, format: Format, path: string): Promise<void> {
  try {
    await writeFile(engine, statement, format, path);
  } catch (error) {
    if (!/\nLINE \d+:/.test(messageOf(error))) throw error;
    // DuckDB quotes the SQL that was put around the user's. Alone, the statement fails in the user's own words.
    if (/^(Parser|Binder|Catalog) Error/.test(messageOf(error))) await engine.rows(statement);
    throw new Error(messageOf(error).split(/\n+LINE \d+:/)[0]);
  }
}
