import type { BlockRef } from "../chain/node.ts";
import type { Codec } from "../topics/codec.ts";
import { blockOf, type Entry, readEntries } from "../topics/entries.ts";
import type { Topic } from "../topics/topic.ts";
import { type Cursor, type CursorEvent, DroppedBlockError } from "./cursor.ts";

export interface TopicSource {
  topic: Topic;
  codec: Codec;
  isFinal: boolean;
  signal: AbortSignal;
}

/** Where a consumer stands. Whatever gives it an event keeps this up to date. */
export interface Place {
  /** The block that it wants next. Without one, it takes the first that comes. */
  next?: number;
  /** The block before that, if it holds one. */
  last?: Cursor;
  /** The highest block that it has been told is final. */
  safe: number;
}

type BlockEntry = Entry & { kind: "block" };

const cursorAfter = ({ number, hash }: BlockRef, { next, time }: Entry): Cursor => ({
  number,
  hash,
  offset: next,
  time,
});

/**
 * Passes over what the consumer has had, and over branches that do not grow from its last block. It ends with the entry
 * of the first block that links to what the consumer holds, or that lies beyond the wanted one.
 */
async function* approach(
  entries: AsyncIterator<Entry | undefined>,
  { isFinal }: TopicSource,
  place: Place,
): AsyncGenerator<CursorEvent | undefined, BlockEntry> {
  const { last, next = 0 } = place;
  let isOnOtherBranch = false;
  for (;;) {
    const entry: Entry | undefined = (await entries.next()).value;
    if (!entry) {
      yield undefined;
    } else if (entry.kind === "block" && entry.header.block_number >= next) {
      const { block_number, parent_hash } = entry.header;
      if (!last) return entry;
      if (block_number === next) isOnOtherBranch = parent_hash !== last.hash;
      if (!isOnOtherBranch) return entry;
      if (isFinal) throw new DroppedBlockError(last);
    } else if (entry.kind === "safe" && last && entry.block.number >= last.number) {
      // The consumer's own branch may yet come back, until another is final.
      const isOwnHeight = entry.block.number === last.number;
      if (isOwnHeight ? entry.block.hash !== last.hash : isOnOtherBranch) throw new DroppedBlockError(last);
      if (isOwnHeight) yield* announce(entry.block, place);
    }
  }
}

/** safeHeight never falls, though the lake may have been ahead of the topic. */
export function* announce(safe: BlockRef | undefined, place: Place): Generator<CursorEvent> {
  if (!safe || !place.last || safe.number <= place.safe) return;
  place.safe = safe.number;
  yield { kind: "safe", block: safe, cursor: place.last };
}

/**
 * The topic's events from an offset. `isJoined` says that the consumer has had everything before that offset, and
 * nothing after it. It ends at a gap, with the number of the block on its far side.
 */
export async function* topicEvents(
  source: TopicSource,
  from: number,
  place: Place,
  isJoined: boolean,
): AsyncGenerator<CursorEvent | undefined, number> {
  const { topic, codec, isFinal, signal } = source;
  /** A consumer that chose its first block gets nothing from below it. */
  const floor = place.last ? 0 : (place.next ?? 0);
  /** A reorg waits for the new branch's first block, since only that names the ancestor's hash. */
  let retracted: (Entry & { kind: "retract" })[] = [];
  let delayedSafe: BlockRef | undefined;

  function* eventsOfBlock(entry: BlockEntry): Generator<CursorEvent> {
    const block = { number: entry.header.block_number, hash: entry.header.block_hash };
    const ancestor = { number: block.number - 1, hash: entry.header.parent_hash };
    if (retracted.length > 0) {
      place.last = cursorAfter(ancestor, retracted.at(-1)!);
      yield { kind: "reorg", ancestor, orphans: retracted.map((each) => each.block), cursor: place.last };
      retracted = [];
    }
    if (place.last && place.last.hash !== ancestor.hash) throw new DroppedBlockError(place.last);
    [place.last, place.next] = [cursorAfter(block, entry), block.number + 1];
    yield { kind: "block", block: blockOf(topic, codec, entry), cursor: place.last };
    yield* announce(isFinal ? block : delayedSafe, place);
  }

  const entries = readEntries(topic, codec, { from, signal });
  const isBeyond = ({ header }: BlockEntry): boolean => header.block_number > (place.next ?? header.block_number);
  if (!isJoined) {
    const first = yield* approach(entries, source, place);
    if (isBeyond(first)) return first.header.block_number;
    yield* eventsOfBlock(first);
  }
  for await (const entry of entries) {
    if (!entry) yield undefined;
    else if (entry.kind === "block") {
      if (isBeyond(entry)) return entry.header.block_number;
      if (entry.header.block_number >= floor) yield* eventsOfBlock(entry);
    } else if (entry.block.number < floor) continue;
    else if (entry.kind === "retract") retracted.push(entry);
    else if (retracted.length > 0) delayedSafe = entry.block;
    else {
      place.last = cursorAfter(place.last!, entry);
      yield* announce(entry.block, place);
    }
  }
  throw new Error("a reading with no end has ended");
}
