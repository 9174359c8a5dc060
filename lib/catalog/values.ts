import { appendFileSync } from "node:fs";
import { identifier, literal, pathLiteral } from "../sql.ts";
import { emptyRelation, type Schema } from "./relations.ts";

export type Values = Iterable<Record<string, unknown>>;

const ROWS_AT_ONCE = 2000;

/** Rows as a table. Where there is a `newPath`, many rows go through a file, so that no text has to hold them all. */
export function valuesRelation(schema: Schema, rows: Values, newPath?: () => string): string {
  const names = Object.keys(schema);
  const lines: string[] = [];
  let path: string | undefined;
  for (const row of rows) {
    if (newPath && lines.length === ROWS_AT_ONCE) {
      path ??= newPath();
      appendFileSync(path, `${lines.splice(0).join("\n")}\n`);
    }
    lines.push(JSON.stringify(names.map((name) => row[name] ?? null)));
  }
  if (lines.length === 0) return emptyRelation(schema);
  if (path) appendFileSync(path, `${lines.join("\n")}\n`);
  const columns = Object.entries(schema).map(([name, type], at) => `row[${at + 1}]::${type} AS ${identifier(name)}`);
  // One string parses far faster than thousands of VALUES.
  const source = path
    ? `read_json(${pathLiteral(path)}, format = 'newline_delimited', records = false, columns = {row: 'VARCHAR[]'}, hive_partitioning = false)`
    : `(SELECT unnest(from_json(${literal(`[${lines}]`)}, '[["VARCHAR"]]')) AS row)`;
  return `SELECT ${columns.join(", ")} FROM ${source}`;
}
