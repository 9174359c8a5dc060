import { snakeCase } from "../abi/columns.ts";
import { messageOf, UsageError } from "../errors.ts";
import type { Seed } from "../lake/records.ts";
import { seal } from "../lake/seal.ts";
import type { Workshop } from "../lake/workshop.ts";
import { identifier, literal } from "../sql.ts";
import { layoutOfSchema } from "./relations.ts";

const ISO_DATE = String.raw`\d{4}[-/.]\d{1,2}[-/.]\d{1,2}`;

/**
 * A CSV column has the first type whose pattern fits all its values, or is text. DuckDB's own guess would read a short
 * address as a number and a long integer as a float, and would pick one meaning of 01/02/2024.
 */
const TYPES: [type: string, pattern: string, sql?: (value: string) => string][] = [
  ["BIGINT", String.raw`[+-]?\d{1,18}`],
  ["DECIMAL(38,0)", String.raw`[+-]?\d{1,38}`],
  ["BIGNUM", String.raw`[+-]?\d+`],
  ["DOUBLE", String.raw`[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`],
  ["BOOLEAN", "(?i)true|false"],
  [
    "DATE",
    `${ISO_DATE}([ T]00:00(:00(\\.0+)?)?(Z| UTC|\\+00:?00)?)?`,
    (value) => `regexp_replace(regexp_extract(${value}, '^${ISO_DATE}'), '[/.]', '-', 'g')`,
  ],
  ["TIMESTAMP", String.raw`\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*`, (value) => `${value}::TIMESTAMPTZ`],
  ["VARCHAR", "0[xX][0-9a-fA-F]*", (value) => `lower(${value})`],
];

/** Columns that are surely dates or numbers, in a spelling that has more than one reading. */
const AMBIGUOUS: [pattern: string, advice: string][] = [
  [
    String.raw`(\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}[- ][A-Za-z]{3,9},?[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})( .*)?`,
    "Write dates year first, as 2024-03-01",
  ],
  [
    String.raw`[(+$€£-]*\s?\d[\d.,' \x{a0}\x{202f}]*\s?[$€£%)-]?`,
    "Write numbers with a decimal point and nothing else, as 1234.5",
  ],
];

async function csvColumn(
  workshop: Workshop,
  path: string,
  source: string,
  column: string,
): Promise<[type: string, sql: string]> {
  const value = `nullif(regexp_replace(${identifier(column)}, '^[\\s\\x{a0}]+|[\\s\\x{a0}]+$', '', 'g'), '')`;
  const fits = [...TYPES.map(([, pattern]) => pattern), ...AMBIGUOUS.map(([pattern]) => pattern)].map(
    (pattern) => `bool_and(regexp_full_match(${value}, ${literal(pattern)}))`,
  );
  const odd = `first(${value}) FILTER (TRY_CAST(${value} AS DOUBLE) IS NULL AND ${value} IS NOT NULL)`;
  const [found] = await workshop.engine.rows<{ fits: boolean[]; odd: string }>(
    `SELECT [${fits}] AS fits, ${odd} AS odd FROM ${source}`,
  );
  const first = found!.fits.indexOf(true);
  if (first >= TYPES.length)
    throw new UsageError(`${path}: column ${column} holds "${found!.odd}". ${AMBIGUOUS[first - TYPES.length]![1]}.`);
  const [type, , sql] = TYPES[first] ?? ["VARCHAR"];
  return [type, `(${sql?.(value) ?? value})::${type}`];
}

/** A user's CSV or Parquet file as a table. Its checksum covers its rows, so saving it another way rebuilds nothing. */
export async function loadSeed(workshop: Workshop, name: string, path: string): Promise<Seed> {
  const isCsv = !/\.parquet$/i.test(path);
  const source = `${isCsv ? "read_csv" : "read_parquet"}(${literal(path)}, hive_partitioning = false${isCsv ? ", all_varchar = true, header = true" : ""})`;
  try {
    const described = await workshop.engine.rows<{ column_name: string; column_type: string }>(
      `DESCRIBE FROM ${source}`,
    );
    const columns: Record<string, string> = {};
    const values: string[] = [];
    for (const { column_name: column, column_type: type } of described) {
      const quoted = identifier(column);
      const lowered = `CASE WHEN regexp_full_match(${quoted}, '0x[0-9a-fA-F]+') THEN lower(${quoted}) ELSE ${quoted} END`;
      const typed = isCsv
        ? await csvColumn(workshop, path, source, column)
        : [type, type === "VARCHAR" ? lowered : quoted];
      const tidy = snakeCase(column) || `column${values.length}`;
      if (Object.hasOwn(columns, tidy)) throw new UsageError(`${path}: two columns are named ${tidy}. Rename one.`);
      columns[tidy] = typed[0]!;
      values.push(typed[1]!);
    }
    const select = `SELECT ${values.join(", ")} FROM ${source} WHERE ${values.map((value) => `${value} IS NOT NULL`).join(" OR ")}`;
    return {
      name,
      columns,
      file: await seal(workshop, layoutOfSchema(name, columns), await workshop.spool(select, true)),
    };
  } catch (error) {
    if (error instanceof UsageError || !/^[\w ]+ Error: /.test(messageOf(error))) throw error;
    const cause = messageOf(error)
      .split(/\n+(?:Possible|The search space|LINE)/)[0]!
      .replace(/\s*\n\s*/g, " ")
      .slice(0, 400);
    throw new UsageError(`${path}: ${cause} Save it as ${isCsv ? "UTF-8 CSV with one header row" : "Parquet"}.`);
  }
}
