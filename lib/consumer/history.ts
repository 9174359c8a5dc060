import { isDeepStrictEqual } from "node:util";
import type { ChainLake } from "../lake/chain-lake.ts";
import { locate } from "../lake/plan.ts";
import { readBlocks, type Selections } from "../lake/read.ts";
import type { CursorEvent } from "./cursor.ts";

export interface History {
  lake: ChainLake;
  selections?: Selections;
}

/** The lake's blocks from `first` on, as far as it has them without a gap, each followed by word that it is safe. */
export async function* lakeEvents(
  { lake, selections }: History,
  first: number,
  signal: AbortSignal,
  before = Number.POSITIVE_INFINITY,
): AsyncGenerator<CursorEvent> {
  let next = first;
  while (next < before) {
    const found = locate(lake.plan, next);
    if (!found) return;
    const { piece } = found.segment;
    // A scoped piece is read to its end, since only there is a hash sure to be known.
    const to = piece.holds ? found.segment.to : Math.min(found.segment.to, before - 1);
    try {
      for await (const block of readBlocks(lake, { piece, from: next, to }, selections)) {
        signal.throwIfAborted();
        const cursor = { number: block.header.block_number, hash: block.header.block_hash };
        yield { kind: "block", block, cursor };
        yield { kind: "safe", block: cursor, cursor };
        next = cursor.number + 1;
      }
    } catch (error) {
      signal.throwIfAborted();
      // A writer may have merged the slice away.
      if (isDeepStrictEqual(locate((await lake.refresh()).plan, next)?.segment.piece, piece)) throw error;
      continue;
    }
    const end = { number: to, hash: piece.hash };
    if (next <= to && to === piece.to) yield { kind: "safe", block: end, cursor: end };
    next = to + 1;
  }
}
