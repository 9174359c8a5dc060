import { createHash } from "node:crypto";
import { closeSync, openSync, writeFileSync } from "node:fs";
import { type Column, type Dataset, SQL_TYPES } from "../../schemas/dataset.ts";
import { chunksOf } from "../files.ts";
import { identifier } from "../sql.ts";
import { LineBuffer } from "./lines.ts";

export interface Spooled {
  path: string;
  rows: number;
  checksum: string;
}

/** How a table's lines become a Parquet file's columns. */
export interface Layout {
  name: string;
  /** SQL type of each value in a line. */
  spooled: Record<string, string>;
  /** Each column of the file, as SQL over the values of a line. */
  stored: Record<string, string>;
}

/** How one column of a file's type is read from a line. */
export function addColumn(layout: Layout, name: string, type: string): void {
  // DuckDB parses text into this decimal a hundred times slower than into the integer.
  layout.spooled[name] = type === SQL_TYPES.wei ? "HUGEINT" : type;
  layout.stored[name] = type === SQL_TYPES.wei ? `${identifier(name)}::${type}` : identifier(name);
}

export function layoutOf({ name, columns }: Dataset): Layout {
  const layout: Layout = { name, spooled: {}, stored: {} };
  for (const [column, { kind, twin, tail }] of Object.entries(columns)) {
    const quoted = identifier(column);
    addColumn(layout, column, kind === "timestamp" ? SQL_TYPES.int : SQL_TYPES[kind]);
    if (kind === "timestamp") layout.stored[column] = `make_timestamp(${quoted} * 1000000)`;
    if (twin) layout.stored[`${column}_f64`] = `${quoted}::DOUBLE`;
    if (tail) layout.stored[`${column}_tail`] = `('0x' || right(${quoted}, 8))::UINTEGER`;
  }
  return layout;
}

/** The select list that gives back the canonical values from a Parquet file. */
export const canonicalColumns = (columns: Record<string, Column>): string =>
  Object.entries(columns)
    .map(([name, { kind }]) => (kind === "timestamp" ? `epoch_ms(${identifier(name)}) // 1000` : identifier(name)))
    .join(", ");

/** For raw tables, whose text is never quoted. Compiled for each selection of columns, for speed. */
function compileParser<Row>(columns: Record<string, Column>): (lines: string) => Row[] {
  const entries = Object.entries(columns);
  const steps = entries.map(([, { kind }], at) => {
    const text = "lines.slice(start, end)";
    const value = kind === "int" || kind === "timestamp" ? `+${text}` : kind === "bool" ? 'lines[start] === "t"' : text;
    const separator = at === entries.length - 1 ? "\\n" : "\\t";
    return `end = lines.indexOf("${separator}", start); const v${at} = end === start ? null : ${value}; start = end + 1;`;
  });
  const row = entries.map(([name], at) => `${JSON.stringify(name)}: v${at}`).join(", ");
  const loop = `for (let start = 0, end; start < lines.length; ) { ${steps.join("\n")} rows.push({ ${row} }); }`;
  return new Function("lines", `const rows = []; ${loop} return rows;`) as (lines: string) => Row[];
}

const parsers = new WeakMap<object, (lines: string) => unknown[]>();

export async function* readLines<Row>(path: string, columns: Record<string, Column>): AsyncGenerator<Row[]> {
  if (!parsers.has(columns)) parsers.set(columns, compileParser(columns));
  let rest = "";
  for await (const bytes of chunksOf(path)) {
    const chunk = bytes.toString("latin1");
    const cut = chunk.lastIndexOf("\n") + 1;
    if (cut > 0) yield parsers.get(columns)!(rest + chunk.slice(0, cut)) as Row[];
    rest = cut > 0 ? chunk.slice(cut) : rest + chunk;
  }
}

/** Canonical lines on their way to a temporary file, so that memory does not grow with a part. */
export class Spool {
  readonly #path: string;
  readonly #hasher = createHash("sha256");
  #descriptor?: number;
  readonly #lines = new LineBuffer();
  #rows = 0;

  constructor(path: string) {
    this.#path = path;
  }

  append(lines: Uint8Array, rows: number): void {
    this.#rows += rows;
    if (lines.length === 0) return;
    this.#descriptor ??= openSync(this.#path, "w");
    this.#hasher.update(lines);
    writeFileSync(this.#descriptor, lines);
  }

  add(dataset: Dataset, row: object): void {
    this.#lines.add(dataset, [row]);
    if (this.#lines.length > 1 << 18) this.#drain();
  }

  #drain(): void {
    const { bytes, rows } = this.#lines.take();
    this.append(bytes, rows);
  }

  close(): Spooled {
    this.#drain();
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    return { path: this.#path, rows: this.#rows, checksum: this.#hasher.digest("hex") };
  }
}
