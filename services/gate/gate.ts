import { type ChainEvent, ConflictError } from "../../lib/chain/events.ts";
import type { BlockRef, Header } from "../../lib/chain/node.ts";
import { VarveError } from "../../lib/errors.ts";
import type { Span } from "../../lib/spans.ts";

/** Final blocks are missing between the last that was forwarded and the next that the source has. */
export class GapError extends VarveError {
  readonly gap: Span;
  /** The gap's last block, as the block after it names it. */
  readonly end: BlockRef;

  constructor(gap: Span, hash: string) {
    super(`Blocks ${gap.from} to ${gap.to} are missing.`);
    this.gap = gap;
    this.end = { number: gap.to, hash };
  }
}

export interface GateOptions<Waiting> {
  /** The last block that was forwarded. */
  last?: BlockRef;
  until?: number;
  /** Called for each block that will not be forwarded. */
  drop?(block: Waiting): void;
}

/**
 * Forwards exactly the blocks that survive to be at or below safeHeight, once and in order. Number and hash decide, so
 * the events may begin anywhere before them. A `Waiting` block need only say where its rows are.
 */
export async function* gate<Waiting extends Omit<Header, "timestamp">>(
  events: AsyncIterable<ChainEvent<Waiting> | undefined>,
  { last, until = Number.POSITIVE_INFINITY, drop }: GateOptions<Waiting>,
): AsyncGenerator<Waiting | undefined> {
  const waiting: Waiting[] = [];
  const dropFrom = (number: number): void => {
    while (waiting.length > 0 && waiting.at(-1)!.number >= number) {
      const dropped = waiting.pop()!;
      drop?.(dropped);
    }
  };
  if (last && last.number >= until) return;

  for await (const event of events) {
    if (!event) yield undefined;
    else if (event.kind === "reorg") dropFrom(event.ancestor.number + 1);
    else if (event.kind === "block") {
      dropFrom(event.block.number);
      waiting.push(event.block);
    } else {
      const end = waiting.findIndex(({ number }) => number > event.block.number);
      const ready = waiting.splice(0, end < 0 ? waiting.length : end);
      if (ready.length > 0 && ready.at(-1)!.hash !== event.block.hash) {
        throw new ConflictError(ready.at(-1)!, event.block.hash, "the head topic");
      }
      for (const block of ready) {
        if (last && block.number <= last.number) {
          if (block.number === last.number && block.hash !== last.hash)
            throw new ConflictError(last, block.hash, "the final topic");
          drop?.(block);
          continue;
        }
        if (last && block.number > last.number + 1)
          throw new GapError({ from: last.number + 1, to: block.number - 1 }, block.parentHash);
        if (last && block.parentHash !== last.hash) throw new ConflictError(last, block.parentHash, "the final topic");
        if (block.number > until) return;
        yield block;
        last = block;
        if (block.number === until) return;
      }
    }
  }
}
