import { createHash } from "node:crypto";
import { closeSync, openSync, writeFileSync } from "node:fs";
import type { Column, Dataset } from "../../schemas/dataset.ts";
import { chunksOf } from "../files.ts";
import { memoized } from "../memoized.ts";
import { identifier } from "../sql.ts";
import { LineBuffer } from "./lines.ts";

export interface Spooled {
  path: string;
  rows: number;
  checksum: string;
}

/** The select list that gives back the canonical values from a Parquet file. */
export const canonicalColumns = (columns: Record<string, Column>, blanked?: string): string =>
  Object.entries(columns)
    .map(([name, { kind }]) =>
      name === blanked ? "NULL" : kind === "timestamp" ? `epoch_ms(${identifier(name)}) // 1000` : identifier(name),
    )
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

const parserOf = memoized(compileParser<unknown>);

export async function* readLines<Row>(path: string, columns: Record<string, Column>): AsyncGenerator<Row[]> {
  let rest = "";
  for await (const bytes of chunksOf(path)) {
    const chunk = bytes.toString("latin1");
    const cut = chunk.lastIndexOf("\n") + 1;
    if (cut > 0) yield parserOf(columns)(rest + chunk.slice(0, cut)) as Row[];
    rest = cut > 0 ? chunk.slice(cut) : rest + chunk;
  }
}

/** Canonical lines on their way to a temporary file, so that memory does not grow with a part. */
export class Spool {
  readonly #path: string;
  readonly #hasher = createHash("sha256");
  #descriptor?: number;
  #lines?: LineBuffer;
  #rows = 0;

  constructor(path: string) {
    this.#path = path;
  }

  append(lines: Uint8Array, rows: number): void {
    this.#rows += rows;
    if (lines.length === 0) return;
    this.#descriptor ??= openSync(this.#path, "a");
    this.#hasher.update(lines);
    writeFileSync(this.#descriptor, lines);
  }

  /** Gives the bytes that the row takes. */
  add(dataset: Dataset, row: object): number {
    this.#lines ??= new LineBuffer();
    const before = this.#lines.length;
    this.#lines.add(dataset, [row]);
    const added = this.#lines.length - before;
    if (this.#lines.length > 1 << 18) {
      this.#drain();
      this.#closeFile();
    }
    return added;
  }

  #drain(): void {
    const taken = this.#lines?.take();
    if (taken) this.append(taken.bytes, taken.rows);
  }

  #closeFile(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  /** Gives up its buffer and its open file, of which a process cannot keep one for each of thousands of tables. */
  release(): void {
    this.#drain();
    this.#closeFile();
    this.#lines = undefined;
  }

  close(): Spooled {
    this.release();
    return { path: this.#path, rows: this.#rows, checksum: this.#hasher.digest("hex") };
  }
}
