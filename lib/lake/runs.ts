import type { Dataset } from "../../schemas/dataset.ts";
import { type Block, rawBlocks, rawLogs, rawTraces, rawTransactions } from "../../schemas/raw.ts";
import type { Header } from "../chain/node.ts";
import type { Delimiter } from "../chain/presets.ts";
import { DAY_SECONDS } from "../dates.ts";
import type { Span } from "../spans.ts";
import { runsOf } from "./cover.ts";
import { batchOf } from "./grid.ts";
import { LineBuffer } from "./lines.ts";

export interface Lines {
  bytes: Uint8Array<ArrayBuffer>;
  rows: number;
}

/** Consecutive blocks of one batch and one date, as canonical lines: cheap to pass between threads and to append. */
export interface Run extends Span {
  parentHash: string;
  hash: string;
  /** Of the last block. */
  timestamp: number;
  /** The proofs that all its stored blocks passed; absent when it stores none. */
  checks?: string[];
  tables: Record<string, Lines>;
  /** The date of an earlier block of the run, where that is known. Its last one may have stepped back over midnight. */
  dt?: string;
  /** In a scoped lake: what was in scope before this run, and at its end. */
  scope?: { before: string[]; holds: string[]; isSearched?: boolean };
}

const lines = new LineBuffer();

/** Buffers of runs that have been stored, for the next runs: fresh memory costs a page fault for every 4 KB. */
export const spareBuffers: ArrayBuffer[] = [];
const SMALLEST_SPARE = 2 ** 16;

/** Never from Node's pool, so that it can be handed to another thread. */
function allocate(size: number): ArrayBuffer {
  if (size < SMALLEST_SPARE) return Buffer.allocUnsafeSlow(size).buffer;
  const at = spareBuffers.findIndex(({ byteLength }) => byteLength >= size);
  // When none is large enough one is dropped all the same, so that small ones cannot pile up.
  const [spare] = spareBuffers.splice(Math.max(0, at), 1);
  return at < 0 ? Buffer.allocUnsafeSlow(Math.ceil(size * 1.5)).buffer : spare!;
}

export const buffersOf = ({ tables }: Run, least = SMALLEST_SPARE): ArrayBuffer[] =>
  Object.values(tables).flatMap(({ bytes: { buffer } }) => (buffer.byteLength >= least ? buffer : []));

export const headerOf = ({ header }: Pick<Block, "header">): Header => ({
  number: header.block_number,
  hash: header.block_hash,
  parentHash: header.parent_hash,
  timestamp: header.block_timestamp,
});

export const commonChecks = (a: string[] | undefined, b: string[] | undefined): string[] | undefined =>
  a && b ? a.filter((check) => b.includes(check)) : (a ?? b);

function linesOf(table: Dataset, blocks: readonly Block[], rowsOf: (block: Block) => object[]): [string, Lines] {
  for (const block of blocks) lines.add(table, rowsOf(block));
  const taken = lines.take();
  const bytes = new Uint8Array(allocate(taken.bytes.length), 0, taken.bytes.length);
  bytes.set(taken.bytes);
  return [table.name, { bytes, rows: taken.rows }];
}

/** A run from `first` to `last` that stores `blocks`: all of them, or in a scoped lake those that matter. */
export function runOf(
  first: Omit<Header, "hash" | "timestamp">,
  last: Omit<Header, "parentHash">,
  blocks: readonly Block[],
  hasTraces: boolean,
): Run {
  const checks = [...new Set(blocks.map(({ header }) => header.checks))].map((json): string[] => JSON.parse(json));
  return {
    from: first.number,
    to: last.number,
    parentHash: first.parentHash,
    hash: last.hash,
    timestamp: last.timestamp,
    checks: checks.reduce(commonChecks, undefined),
    tables: Object.fromEntries([
      linesOf(rawBlocks, blocks, ({ header }) => [
        hasTraces || header.trace_count === null ? header : { ...header, trace_count: null },
      ]),
      linesOf(rawTransactions, blocks, ({ transactions }) => transactions),
      linesOf(rawLogs, blocks, ({ logs }) => logs),
      ...(hasTraces ? [linesOf(rawTraces, blocks, ({ traces }) => traces)] : []),
    ]),
  };
}

/** Whole blocks as runs. A block that does not link starts a new run, so that `store` sees the break. */
export function pack(blocks: readonly Block[], grid: readonly Delimiter[], hasTraces: boolean): Run[] {
  const dayOf = ({ header }: Block): number => Math.floor(header.block_timestamp / DAY_SECONDS);
  const continues = (a: Block, b: Block): boolean =>
    b.header.parent_hash === a.header.block_hash &&
    dayOf(a) === dayOf(b) &&
    b.header.block_number <= batchOf(grid, a.header.block_number).to;
  return runsOf(blocks, continues).map((run) => runOf(headerOf(run[0]!), headerOf(run.at(-1)!), run, hasTraces));
}
