import { writeFileSync } from "node:fs";
import pMap from "p-map";
import { snakeCase } from "../abi/columns.ts";
import { messageOf, UsageError } from "../errors.ts";
import type { Seed } from "../lake/records.ts";
import { writeParquet } from "../lake/seal.ts";
import type { Workshop } from "../lake/workshop.ts";
import { identifier, literal, pathLiteral, readParquet } from "../sql.ts";
import { layoutOfSchema } from "./relations.ts";

const ISO_DATE = String.raw`\d{4}[-/.]\d{1,2}[-/.]\d{1,2}`;
const NUMBER = String.raw`[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`;
/** What a header never holds. */
const DATA = new RegExp(String.raw`^(${ISO_DATE}|0x[0-9a-f]+|\d+\.\d+)$`, "i");

/**
 * A CSV column has the first type whose pattern fits all its values, or is text. DuckDB's own guess would read a short
 * address as a number and a long integer as a float, and would pick one meaning of 01/02/2024.
 */
const TYPES: [type: string, pattern: string, sql?: (value: string) => string][] = [
  ["BIGINT", String.raw`[+-]?(0|[1-9]\d{0,17})`],
  ["DECIMAL(38,0)", String.raw`[+-]?(0|[1-9]\d{0,37})`],
  ["BIGNUM", String.raw`[+-]?(0|[1-9]\d*)`],
  // Codes, whose leading zeros matter.
  ["VARCHAR", String.raw`\d+`],
  ["DOUBLE", NUMBER],
  ["BOOLEAN", "(?i)true|false"],
  [
    "DATE",
    `${ISO_DATE}([ T]00:00(:00(\\.0+)?)?(Z| UTC|\\+00:?00)?)?`,
    (value) => `regexp_replace(regexp_extract(${value}, '^${ISO_DATE}'), '[/.]', '-', 'g')`,
  ],
  ["TIMESTAMP", String.raw`\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*`, (value) => `${value}::TIMESTAMPTZ`],
  ["VARCHAR", "0[xX][0-9a-fA-F]*", (value) => `lower(${value})`],
];

const TIME = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"];
/** Matched against a value in which each run of `-`, `/`, `.`, commas and spaces is one space. */
const DATE_FORMATS = ["%m %d", "%d %m", "%d %b", "%d %B", "%b %d", "%B %d"];
const GROUPS = String.raw`[' \x{a0}\x{202f}]`;
const CURRENCY = String.raw`[$€£]|\s|\x{a0}`;

/** A number with `point` as its decimal sign, and perhaps `other` or spaces between its thousands. */
function numberReading(value: string, point: string, other: string): string {
  const bare = `regexp_replace(${value}, '^([+-]?)(?:${CURRENCY})+|(?:${CURRENCY})+$', '\\1', 'g')`;
  const pattern = `[+-]?([1-9]\\d{0,2}(([${other}]|${GROUPS})\\d{3})+|\\d+)([${point}]\\d+)?`;
  const plain = `replace(regexp_replace(${bare}, '[^0-9+${point}-]', '', 'g'), '${point}', '.')`;
  return `if(regexp_full_match(${bare}, ${literal(pattern)}), ${plain}, NULL)`;
}

function dateReading(value: string, format: string): string {
  const spaced = `regexp_replace(${value}, '[-/., ]+', ' ', 'g')`;
  const formats = ["%y", "%Y"].flatMap((year) => TIME.map((time) => literal(`${format} ${year}${time}`)));
  return `regexp_replace(try_strptime(${spaced}, [${formats}])::VARCHAR, ' 00:00:00$', '')`;
}

/**
 * Columns that are surely dates or numbers, in a local spelling. Each reading gives the plain spelling, or null. One is
 * taken if it fits every value, and no other that does so gives anything else.
 */
const LOCAL: { pattern: string; readings(value: string): string[]; advice: string }[] = [
  {
    pattern: String.raw`(\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}[- ][A-Za-z]{3,9},?[- ]\d{2,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})(,? .*)?`,
    // In 28/01/24 either end may be the year.
    readings: (value) => [
      ...DATE_FORMATS.map((format) => dateReading(value, format)),
      `try_strptime(regexp_replace(${value}, '[-/.]', ' ', 'g'), '%y %m %d')::DATE::VARCHAR`,
    ],
    advice: "Write dates year first, as 2024-03-01",
  },
  {
    pattern: String.raw`[(+$€£-]*\s?\d[\d.,' \x{a0}\x{202f}]*\s?[$€£%)-]?`,
    readings: (value) => [numberReading(value, ".", ","), numberReading(value, ",", ".")],
    advice: "Write numbers with a decimal point and nothing else, as 1234.5",
  },
];

interface Column {
  name: string;
  type: string;
  sql: string;
}

interface Source {
  workshop: Workshop;
  /** The SQL that reads the file. */
  from: string;
  refuse(cause: string): Error;
}

/** The one reading that fits, or whether there are several. */
async function readingOf({ workshop, from }: Source, value: string, readings: string[]): Promise<string | boolean> {
  const outcomes = readings.map(
    (reading) => `if(count(${reading}) = count(${value}), sum(hash(${value}, ${reading})), NULL)::VARCHAR`,
  );
  const [found] = await workshop.engine.rows<{ sums: (string | null)[] }>(`SELECT [${outcomes}] AS sums FROM ${from}`);
  const distinct = new Set(found!.sums.filter((sum) => sum !== null));
  return distinct.size === 1 ? readings[found!.sums.findIndex((sum) => sum !== null)]! : distinct.size > 1;
}

/** Undefined for the empty column that a separator at the end of each line makes. */
async function csvColumn(
  source: Source,
  name: string,
  position: number,
  value = `nullif(regexp_replace(${identifier(name)}, '^[\\s\\x{a0}]+|[\\s\\x{a0}]+$', '', 'g'), '')`,
): Promise<Column | undefined> {
  const { workshop, from, refuse } = source;
  const fits = (pattern: string): string => `regexp_full_match(${value}, ${literal(pattern)})`;
  const patterns = [...TYPES.map(([, pattern]) => pattern), ...LOCAL.map(({ pattern }) => pattern)];
  const isFigure = fits(`${NUMBER}|${ISO_DATE}`);
  const isLocal = LOCAL.map(({ pattern }) => fits(pattern)).join(" OR ");
  const [found] = await workshop.engine.rows<{ fits: boolean[]; share: number | null; odd: string | null }>(
    `SELECT [${patterns.map((pattern) => `bool_and(${fits(pattern)})`)}] AS fits, avg((${isFigure} OR ${isLocal})::INTEGER) AS share,
       first(${value} ORDER BY ${isLocal}) FILTER (NOT ${isFigure}) AS odd FROM ${from}`,
  );
  const { share, odd } = found!;
  const isUnnamed = /^column\d+$/.test(name);
  if (isUnnamed && share === null) return undefined;
  if (isUnnamed || DATA.test(name))
    throw refuse(`column ${position + 1} has no name. The first line must name every column.`);
  const first = found!.fits.indexOf(true);
  const local = LOCAL[first - TYPES.length];
  if (local) {
    const reading = await readingOf(source, value, local.readings(value));
    if (typeof reading === "string") return csvColumn(source, name, position, reading);
    throw refuse(
      `column ${name} holds "${odd}"${reading ? ", and all its values can be read in two ways" : ""}. ${local.advice}.`,
    );
  }
  if (first < 0 && odd !== null && (share ?? 0) > 0.5)
    throw refuse(
      `column ${name} holds "${odd}" among numbers or dates. Leave an unknown value empty, and remove totals and notes.`,
    );
  const [type, , sql] = TYPES[first] ?? ["VARCHAR"];
  return { name, type, sql: `(${sql?.(value) ?? value})::${type}` };
}

async function csvColumns(source: Source, described: readonly Column[]): Promise<Column[]> {
  // When no separator fits every line, DuckDB takes each line for one value.
  if (described.length === 1 && /[,;\t`]/.test(described[0]!.name))
    throw source.refuse(
      "its lines differ in their number of values. Put quotes around a value that holds a separator.",
    );
  const columns = await pMap(described, ({ name }, position) => csvColumn(source, name, position), { concurrency: 1 });
  return columns.filter((column) => column !== undefined);
}

function withLowerHex(column: Column): Column {
  const { type, sql } = column;
  if (type !== "VARCHAR") return column;
  return { ...column, sql: `if(regexp_full_match(${sql}, '0x[0-9a-fA-F]+'), lower(${sql}), ${sql})` };
}

/** Lines of one cell above two lines of several. A spreadsheet pads them with separators, and DuckDB then takes one for the header. */
const CELL = String.raw`(?:"[^"]*"|[^,;\t|"\n]+)`;
const TITLE = new RegExp(String.raw`^(?:${CELL}?[,;\t|]*\n){1,10}(?=${CELL}([,;\t|])${CELL}.*\n${CELL}?\1)`);

/** DuckDB takes neither mixed line ends nor lines of spaces. */
function csvReader(workshop: Workshop, text: string): string {
  const path = workshop.scratch.path("csv");
  const lines = text.replace(/\r\n?/g, "\n").replace(/("[^"]*")|^[ \t]*\n/gm, "$1");
  // Where the next line is data, the "title" was the header of a single column.
  const [title = ""] = TITLE.exec(lines) ?? [];
  writeFileSync(
    path,
    /^"?[-+$\d]/.test(lines.slice(title.length, title.length + 2)) ? lines : lines.slice(title.length),
  );
  return `read_csv(${pathLiteral(path)}, hive_partitioning = false, all_varchar = true, header = true)`;
}

/**
 * A user's Parquet file, or the text of a CSV file, as a table. Its checksum covers its rows, so saving it another way
 * rebuilds nothing.
 */
export async function loadSeed(workshop: Workshop, name: string, path: string, csv?: string): Promise<Seed> {
  const isCsv = csv !== undefined;
  const from = isCsv ? csvReader(workshop, csv) : readParquet([path]);
  const refuse = (cause: string): Error => new UsageError(`${path}: ${cause}`);
  try {
    const rows = await workshop.engine.rows<{ column_name: string; column_type: string }>(`DESCRIBE FROM ${from}`);
    const described = rows.map(({ column_name: name, column_type: type }) => ({ name, type, sql: identifier(name) }));
    const found = isCsv ? await csvColumns({ workshop, from, refuse }, described) : described;
    if (found.length === 0) throw refuse("the file is empty. Its first line must name the columns.");
    const columns: Record<string, string> = {};
    for (const [position, { name, type }] of found.entries()) {
      const tidy = snakeCase(name) || `column${position}`;
      if (Object.hasOwn(columns, tidy)) throw refuse(`two columns are named ${tidy}. Rename one.`);
      columns[tidy] = type;
    }
    const values = found.map((column) => withLowerHex(column).sql);
    const select = `SELECT ${values.join(", ")} FROM ${from} WHERE ${values.map((value) => `${value} IS NOT NULL`).join(" OR ")}`;
    return {
      name,
      columns,
      file: await writeParquet(
        workshop,
        layoutOfSchema(name, columns),
        await workshop.spool(select, { hasText: true }),
      ),
    };
  } catch (error) {
    if (error instanceof UsageError || !/^[\w ]+ Error: /.test(messageOf(error))) throw error;
    const cause = messageOf(error)
      .split(/\n+(?:Possible|The search space|LINE)/)[0]!
      .replace(/\s*\n\s*/g, " ")
      .slice(0, 400);
    throw refuse(`${cause} Save it as ${isCsv ? "CSV with one header row" : "Parquet"}.`);
  }
}
