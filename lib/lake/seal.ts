import { closeSync, fstatSync, openSync, readSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { messageOf, VarveError } from "../errors.ts";
import { identifier, literal, pathLiteral } from "../sql.ts";
import { type Layout, PARQUET } from "./layout.ts";
import { QUOTE } from "./lines.ts";
import type { DataFile } from "./records.ts";
import type { Spooled } from "./tsv.ts";
import type { Workshop } from "./workshop.ts";

const MAX_ROW_BYTES = 32 * 2 ** 20;

const LINES =
  `delim = '\t', quote = '${QUOTE}', escape = '${QUOTE}', new_line = '\\n', header = false, auto_detect = false, ` +
  "allow_quoted_nulls = false, hive_partitioning = false";
/** The reader's buffer must hold a whole line. Nearly every file does with the small one, which costs far less memory. */
const SMALL_BUFFER_BYTES = 2 * 2 ** 20;

interface Footer {
  num_rows: { valueOf(): number };
  schema: { name: string; num_children: number | null }[];
}

const require = createRequire(import.meta.url);

/** A second library reads the footer, so that a fault in the writer cannot vouch for itself. */
async function checkFooter(path: string, layout: Layout, rows: number): Promise<void> {
  const { ParquetEnvelopeReader } = require("parquetjs-lite/lib/reader.js");
  const descriptor = openSync(path, "r");
  async function read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.alloc(length);
    return bytes.subarray(0, readSync(descriptor, bytes, { position }));
  }
  const reader = new ParquetEnvelopeReader(read, () => closeSync(descriptor), fstatSync(descriptor).size);
  const footer: Footer = await reader.readFooter().finally(() => reader.close());
  const names = new Set(footer.schema.map(({ name }) => name));
  if (Number(footer.num_rows) !== rows || Object.keys(layout.stored).some((name) => !names.has(name))) {
    throw new Error(`the footer of a new ${layout.name} file does not show its ${rows} rows and its columns`);
  }
}

function selectOf(layout: Layout, { path, rows }: Spooled, bufferBytes: number): string {
  const select = Object.entries(layout.stored).map(([name, sql]) => `${sql} AS ${identifier(name)}`);
  const types = Object.entries(layout.spooled);
  if (rows === 0)
    return `SELECT ${select} FROM (SELECT ${types.map(([name, type]) => `NULL::${type} AS ${identifier(name)}`)} LIMIT 0)`;
  const columns = types.map(([name, type]) => `${literal(name)}: ${literal(type)}`);
  return `SELECT ${select} FROM read_csv(${pathLiteral(path)}, columns = {${columns}}, ${LINES}, max_line_size = ${bufferBytes}, buffer_size = ${bufferBytes})`;
}

/** The only Parquet writer: the same lines give the same bytes. It consumes the spool. */
export async function writeParquet(workshop: Workshop, layout: Layout, spooled: Spooled): Promise<DataFile> {
  const { rows, checksum } = spooled;
  const path = workshop.scratch.path("parquet");
  const write = async (bufferBytes: number): Promise<void> => {
    await workshop.engine.copy(selectOf(layout, spooled, bufferBytes), path, PARQUET);
    await checkFooter(path, layout, rows);
  };
  try {
    await write(SMALL_BUFFER_BYTES).catch((error) =>
      /^IO Error/.test(messageOf(error)) ? Promise.reject(error) : write(MAX_ROW_BYTES),
    );
    return { ...(await workshop.describe(path)), rows, checksum, layout: layout.fingerprint };
  } catch (error) {
    if (!/maximum line size/i.test(messageOf(error))) throw error;
    throw new VarveError(`A row of ${layout.name} is over ${MAX_ROW_BYTES / 2 ** 20} MB, which is the limit.`);
  } finally {
    rmSync(spooled.path, { force: true });
  }
}

/** A table's file. For no rows nothing is written, and the key is empty. */
export async function seal(workshop: Workshop, layout: Layout, spooled: Spooled): Promise<DataFile> {
  if (spooled.rows > 0) return writeParquet(workshop, layout, spooled);
  rmSync(spooled.path, { force: true });
  return { key: "", rows: 0, bytes: 0, sha256: "", checksum: spooled.checksum };
}
