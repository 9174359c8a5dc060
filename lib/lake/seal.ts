import { closeSync, fstatSync, openSync, readFileSync, readSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { messageOf, VarveError } from "../errors.ts";
import { identifier, literal } from "../sql.ts";
import { QUOTE } from "./lines.ts";
import type { DataFile } from "./records.ts";
import type { Layout, Spooled } from "./tsv.ts";
import type { Workshop } from "./workshop.ts";

const MAX_ROW_BYTES = 32 * 2 ** 20;

/** Every option here shapes the bytes. Row groups are small so that a writer holds little, and block ranges prune. */
const PARQUET = "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 8192, WRITE_BLOOM_FILTER false";
const LINES =
  `delim = '\t', quote = '${QUOTE}', escape = '${QUOTE}', new_line = '\\n', header = false, auto_detect = false, ` +
  "allow_quoted_nulls = false, hive_partitioning = false";
/** The reader's buffer must hold a whole line. Nearly every file does with the small one, which costs far less memory. */
const BUFFER_BYTES = [2 * 2 ** 20, MAX_ROW_BYTES];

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

/** Quiet dates have many empty files, and those of one table are all alike. */
const emptyFiles = new Map<string, Buffer>();

function selectOf(layout: Layout, { path, rows }: Spooled, bufferBytes: number): string {
  const select = Object.entries(layout.stored).map(([name, sql]) => `${sql} AS ${identifier(name)}`);
  const types = Object.entries(layout.spooled);
  if (rows === 0)
    return `SELECT ${select} FROM (SELECT ${types.map(([name, type]) => `NULL::${type} AS ${identifier(name)}`)} LIMIT 0)`;
  const columns = types.map(([name, type]) => `${literal(name)}: ${literal(type)}`);
  return `SELECT ${select} FROM read_csv(${literal(path)}, columns = {${columns}}, ${LINES}, max_line_size = ${bufferBytes}, buffer_size = ${bufferBytes})`;
}

/** The only Parquet writer: the same lines give the same bytes. It consumes the spool. */
export async function seal(workshop: Workshop, layout: Layout, spooled: Spooled): Promise<DataFile> {
  const { rows, checksum } = spooled;
  const path = workshop.scratch.path("parquet");
  const [select, roomySelect] = BUFFER_BYTES.map((bytes) => selectOf(layout, spooled, bytes)) as [string, string];
  const write = async (statement: string): Promise<void> => {
    await workshop.engine.copy(statement, path, PARQUET);
    await checkFooter(path, layout, rows);
  };
  try {
    const known = emptyFiles.get(select);
    if (known) writeFileSync(path, known);
    else
      await write(select).catch((error) =>
        /^IO Error/.test(messageOf(error)) ? Promise.reject(error) : write(roomySelect),
      );
    if (rows === 0 && !known) emptyFiles.set(select, readFileSync(path));
    return { ...(await workshop.describe(path)), rows, checksum };
  } catch (error) {
    if (!/maximum line size/i.test(messageOf(error))) throw error;
    throw new VarveError(`A row of ${layout.name} is over ${MAX_ROW_BYTES / 2 ** 20} MB, which is the limit.`);
  } finally {
    rmSync(spooled.path, { force: true });
  }
}
