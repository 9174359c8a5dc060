import type { Delimiter } from "../chain/presets.ts";
import { intersect, type Span } from "../spans.ts";

export interface Batch extends Span {
  /** Its position on the grid, by which shards share the batches. */
  index: number;
}

/** The batch that holds a block. The last batch before a delimiter may be short. */
export function batchOf(grid: readonly Delimiter[], number: number): Batch {
  let before = 0;
  for (const [at, { from, size }] of grid.entries()) {
    const end = grid[at + 1]?.from ?? Number.POSITIVE_INFINITY;
    if (number < end) {
      const within = Math.floor((number - from) / size);
      return { from: from + within * size, to: Math.min(from + (within + 1) * size, end) - 1, index: before + within };
    }
    before += Math.ceil((end - from) / size);
  }
  throw new Error("the grid has no delimiter");
}

/** A span, cut at the edges of batches. */
export function* cutByBatch(grid: readonly Delimiter[], span: Span): Generator<Batch> {
  for (let from = span.from; from <= span.to; ) {
    const batch = batchOf(grid, from);
    yield { ...intersect(batch, span), index: batch.index };
    from = batch.to + 1;
  }
}

export const partName = (grid: readonly Delimiter[], number: number): string =>
  `${String(batchOf(grid, number).from).padStart(12, "0")}.parquet`;
