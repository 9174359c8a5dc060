import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { identifier, literal } from "../sql.ts";
import type { DataFile } from "./records.ts";
import { type Layout, QUOTE, type Spooled } from "./tsv.ts";
import type { Workshop } from "./workshop.ts";

export const MAX_ROW_BYTES = 32 * 2 ** 20;

/** Every option here shapes the bytes. Row groups are small so that a writer holds little, and block ranges prune. */
const PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 16384, WRITE_BLOOM_FILTER false";
const LINES =
  `delim = '\t', quote = '${QUOTE}', escape = '${QUOTE}', new_line = '\\n', header = false, auto_detect = false, ` +
  `allow_quoted_nulls = false, hive_partitioning = false, max_line_size = ${MAX_ROW_BYTES}, buffer_size = ${MAX_ROW_BYTES}`;

interface Footer {
  num_rows: { valueOf(): number };
  schema: { name: string; num_children: number | null }[];
}

const require = createRequire(import.meta.url);

/** A second library reads the footer, so that a fault in the writer cannot vouch for itself. */
async function checkFooter(path: string, layout: Layout, rows: number): Promise<void> {
  const reader = await require("parquetjs-lite/lib/reader.js").ParquetEnvelopeReader.openFile(path);
  const footer: Footer = await reader.readFooter().finally(() => reader.close());
  const names = new Set(footer.schema.map(({ name }) => name));
  if (Number(footer.num_rows) !== rows || Object.keys(layout.stored).some((name) => !names.has(name))) {
    throw new Error(`the footer of a new ${layout.name} file does not show its ${rows} rows and its columns`);
  }
}

/** Quiet dates have many empty files, and those of one table are all alike. */
const emptyFiles = new Map<string, Buffer>();

/** The only Parquet writer: the same lines give the same bytes. It consumes the spool. */
export async function seal(workshop: Workshop, layout: Layout, spooled: Spooled): Promise<DataFile> {
  const { rows, checksum } = spooled;
  const path = workshop.scratch.path("parquet");
  const select = Object.entries(layout.stored)
    .map(([name, { sql }]) => `${sql} AS ${identifier(name)}`)
    .join(", ");
  const types = Object.entries(layout.spooled);
  const source = rows
    ? `read_csv(${literal(spooled.path)}, columns = {${types.map(([name, type]) => `${literal(name)}: ${literal(type)}`)}}, ${LINES})`
    : `(SELECT ${types.map(([name, type]) => `NULL::${type} AS ${identifier(name)}`)} LIMIT 0)`;
  const statement = `SELECT ${select} FROM ${source}`;
  try {
    const known = emptyFiles.get(statement);
    if (known) writeFileSync(path, known);
    else {
      await workshop.engine.copy(statement, path, PARQUET);
      await checkFooter(path, layout, rows);
      if (rows === 0) emptyFiles.set(statement, readFileSync(path));
    }
    return { ...(await workshop.describe(path)), rows, checksum };
  } finally {
    rmSync(spooled.path, { force: true });
  }
}
