import { plainPath } from "./storage/plain-path.ts";

export const literal = (text: string): string => `'${text.replaceAll("'", "''")}'`;
export const identifier = (name: string): string => `"${name.replaceAll('"', '""')}"`;
export const literals = (texts: Iterable<string>): string => [...texts].map(literal).join(", ");

/** DuckDB reads a path as a pattern. No link can lead to a URL, so that is escaped. */
export const pathLiteral = (path: string): string => literal(plainPath(path).replace(/[[*?]/g, "[$&]"));

export const readParquet = (paths: readonly string[], options = "hive_partitioning = false"): string =>
  `read_parquet([${paths.map(pathLiteral).join(", ")}], ${options})`;

/** `E'…'` with backslash escapes, `'…'`, `"…"` and `$tag$…$tag$`. */
const QUOTED = String.raw`\b[eE]'(?:[^'\\]|\\.)*'|'[^']*'|"[^"]*"|(?<tag>\$(?:[A-Za-z_]\w*)?\$).*?\k<tag>`;
const COMMENT_OR_QUOTED = new RegExp(String.raw`(--[^\n]*|/\*.*?\*/)|${QUOTED}`, "gs");
const SPACE_OR_QUOTED = new RegExp(String.raw`(\s+)|${QUOTED}`, "gs");
const STATEMENT = new RegExp(`(?:${QUOTED}|[^;])+`, "gs");

/** Blanks the comments, and keeps every other character in its place. */
export const codeOnly = (sql: string): string =>
  sql.replace(COMMENT_OR_QUOTED, (text, comment) => (comment ? text.replace(/./g, " ") : text));

/** Blanks the quoted text too. */
export const withoutQuoted = (sql: string): string => sql.replace(COMMENT_OR_QUOTED, (text) => text.replace(/./g, " "));

const LONG_NUMBER_OR_QUOTED = new RegExp(
  String.raw`((?<![\w.$])\d(?:_?\d){38,}(?![\w.]))|--[^\n]*|/\*.*?\*/|${QUOTED}`,
  "gs",
);

/** Stored bytes are lowercase, so a checksummed address or hash must be too. DuckDB would read 39 digits as a float. */
export const withExactLiterals = (sql: string): string =>
  sql
    .replace(/'0x([0-9a-f]{40}|[0-9a-f]{64})'/gi, (text) => text.toLowerCase())
    .replace(LONG_NUMBER_OR_QUOTED, (text, number) => (number ? `'${number.replaceAll("_", "")}'::BIGNUM` : text));

/** A user's statement, ready to stand in parentheses, on the lines that it had. */
export const embeddable = (sql: string): string =>
  withExactLiterals(codeOnly(sql))
    .trimEnd()
    .replace(/;[;\s]*$/, "")
    .trimEnd();

/** The same for statements that differ only in comments and layout. */
export const essenceOf = (sql: string): string =>
  embeddable(sql)
    .trim()
    .replace(SPACE_OR_QUOTED, (text, space) => (space ? " " : text));

export const listsTables = (sql: string): boolean =>
  /\b(show|information_schema|duckdb_\w+|sqlite_\w+|pg_catalog)\b/i.test(sql);

export const wordsIn = (sql: string): Set<string> => new Set(sql.toLowerCase().match(/\w+/g));

/** Cuts at the semicolons that are outside quotes and comments. */
export const statementsIn = (sql: string): string[] =>
  (codeOnly(sql).match(STATEMENT) ?? []).filter((statement) => statement.trim());
