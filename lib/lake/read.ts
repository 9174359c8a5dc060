import { rmSync } from "node:fs";
import type { Column, Dataset } from "../../schemas/dataset.ts";
import { type Block, type BlockRow, rawBlocks, rawLogs, rawTraces, rawTransactions } from "../../schemas/raw.ts";
import { codeOf, messageOf } from "../errors.ts";
import type { Span } from "../spans.ts";
import { readParquet } from "../sql.ts";
import type { ChainLake } from "./chain-lake.ts";
import type { Segment } from "./cover.ts";
import { canonicalColumns, readLines } from "./tsv.ts";

/** Which of a table's columns and rows to read. */
export interface Selection {
  columns: Record<string, Column>;
  where?: string;
  /** A column to give as null. */
  blanked?: string;
}

export type Selections = Partial<Record<"blocks" | "transactions" | "logs" | "traces", Selection>>;

const EVERYTHING: Selections = { blocks: rawBlocks, transactions: rawTransactions, logs: rawLogs, traces: rawTraces };

export const inSpan = (span: Span): string => `block_number BETWEEN ${span.from} AND ${span.to}`;

/** The SQL for a segment's canonical rows, in the file's order. */
export async function selectRows(
  lake: ChainLake,
  segment: Segment,
  table: Dataset,
  { columns, where, blanked }: Selection = table,
): Promise<string> {
  const path = await lake.checkedPath(segment.piece.files[table.name]!);
  return `SELECT ${canonicalColumns(columns, blanked)} FROM ${readParquet([path])} WHERE ${inSpan(segment)} AND (${where ?? "true"})`;
}

/** Hands out sorted rows one block at a time. */
class RowCursor<Row extends { block_number: number }> {
  readonly #batches?: AsyncGenerator<Row[]>;
  #rows: Row[] = [];
  #at = 0;

  constructor(batches?: AsyncGenerator<Row[]>) {
    this.#batches = batches;
  }

  async take(number: number): Promise<Row[]> {
    const taken: Row[] = [];
    for (;;) {
      while (this.#rows[this.#at]?.block_number === number) taken.push(this.#rows[this.#at++]!);
      const step = this.#at < this.#rows.length ? undefined : await this.#batches?.next();
      if (!step || step.done) return taken;
      [this.#rows, this.#at] = [step.value, 0];
    }
  }
}

/** A segment's blocks, in order. Tables that `selections` leaves out come back empty, and other columns absent. */
export async function* readBlocks(lake: ChainLake, segment: Segment, selections = EVERYTHING): AsyncGenerator<Block> {
  const paths: string[] = [];
  const readers: AsyncGenerator<unknown>[] = [];
  async function open<Row>(table: Dataset, selection?: Selection): Promise<AsyncGenerator<Row[]> | undefined> {
    if (!selection || !segment.piece.files[table.name]?.rows) return undefined;
    const { path } = await lake.workshop.export(await selectRows(lake, segment, table, selection));
    const reader = readLines<Row>(path, selection.columns);
    paths.push(path);
    readers.push(reader);
    return reader;
  }
  try {
    const [headers, ...others] = await Promise.all([
      open<BlockRow>(rawBlocks, selections.blocks),
      open<never>(rawTransactions, selections.transactions),
      open<never>(rawLogs, selections.logs),
      open<never>(rawTraces, selections.traces),
    ]);
    const [transactions, logs, traces] = others.map((batches) => new RowCursor(batches));
    for await (const batch of headers ?? []) {
      for (const header of batch) {
        const number = header.block_number;
        yield {
          header,
          transactions: await transactions!.take(number),
          logs: await logs!.take(number),
          traces: await traces!.take(number),
        };
      }
    }
  } finally {
    for (const reader of readers) await reader.return(undefined);
    for (const path of paths) rmSync(path, { force: true });
  }
}

/** A file that a record named is not there, as when another writer has merged or rebuilt its piece since. */
export const isFileGone = (error: unknown): boolean =>
  codeOf(error) === "ENOENT" || /^IO Error: .*(No files found|No such file)/.test(messageOf(error));

/** For work that reads pieces which a live writer may replace, and that can start again. */
export async function rereading<Value>(lake: ChainLake, work: () => Promise<Value>): Promise<Value> {
  for (;;) {
    const { changes } = lake.documents;
    try {
      return await work();
    } catch (error) {
      if (!isFileGone(error) || (await lake.refresh()).documents.changes === changes) throw error;
    }
  }
}
