import type { ChainEvent } from "../chain/events.ts";
import type { BlockRef } from "../chain/node.ts";
import { UsageError, VarveError } from "../errors.ts";

/** The last block that a consumer holds, and where it got that far in a topic. */
export interface Cursor extends BlockRef {
  /** The offset to read next, and the time of the record before it, by which a topic that was made anew is told apart. */
  offset?: number;
  time?: string;
}

export type CursorEvent = ChainEvent & { cursor: Cursor };

/** The consumer holds a block that is not on the chain, and the tombstones that would have said so are gone. */
export class DroppedBlockError extends VarveError {
  constructor({ number, hash }: BlockRef) {
    super(
      `This consumer holds block ${number} (${hash}), which is no longer on the chain: varve rewind dropped it, or its ` +
        "retraction has aged out. Undo what came from the dropped blocks, and start again from a block that stands, in a new group.",
    );
  }
}

export const cursorText = ({ number, hash, offset, time }: Cursor): string =>
  [number, hash, ...(time ? [offset, time] : [])].join("/");

export function parseCursor(text: string): Cursor {
  const [, number, hash, offset, time] = /^(\d+)\/(0x[0-9a-f]{64})(?:\/(\d+)\/(\d+))?$/.exec(text) ?? [];
  if (!hash) throw new UsageError("That is not a varve cursor. Pass back an event's cursor exactly as it came.");
  return { number: Number(number), hash, offset: time ? Number(offset) : undefined, time };
}
