import type { Block, BlockRow } from "../../schemas/raw.ts";
import { VarveError } from "../errors.ts";
import type { BlockRef } from "./node.ts";

/** A reorg is ordinary data, so it travels in order with the blocks that it undoes. `orphans` are newest first. */
export type ChainEvent<Payload = Block, Orphan extends BlockRef = BlockRef> =
  | { kind: "block"; block: Payload }
  | { kind: "reorg"; ancestor: BlockRef; orphans: readonly Orphan[] }
  | { kind: "safe"; block: BlockRef };

/**
 * A backend that is still on a fork serves blocks by number that prove and link, for a while. A block below the node's
 * safe block is taken as final once it links to that block, or lies this far below it or below its own last descendant.
 */
export const LINKS_FOR_CERTAINTY = 64;

/** All that is needed to retract a block's records. */
export interface Emitted extends BlockRef {
  transactions: number;
  logs: number;
  traces: number;
}

export const emittedOf = (header: BlockRow): Emitted => ({
  number: header.block_number,
  hash: header.block_hash,
  transactions: header.transaction_count,
  logs: header.log_count,
  traces: header.trace_count ?? 0,
});

/** Where a follower stands. */
export interface Position {
  /** The first block above `safe`, emitted or not. */
  first: number;
  safe?: BlockRef;
  /** The emitted blocks from `first` on. */
  unsafe: Emitted[];
}

/** The source contradicts a block that was taken as final. */
export class ConflictError extends VarveError {
  /** `agreed` is the last block on which both agree, where that is known. */
  constructor(held: BlockRef, offered: string, holder: string, agreed?: number) {
    const rewind = `varve rewind --to-block ${Math.max(0, agreed ?? held.number - 1)}`;
    super(
      `Final block ${held.number} is ${held.hash} in ${holder}, but the source now has ${offered}. ` +
        "If the source is another chain under the same id, use the right one, or another --lake and --prefix. " +
        (agreed === -1
          ? "The two have no block in common."
          : `If finality failed, stop the stages and run ${rewind}${agreed === undefined ? ", which says if it must go further back" : ""}.`),
    );
  }
}
