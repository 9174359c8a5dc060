import { type Emitted, emittedOf, type Position } from "../chain/events.ts";
import type { BlockRef, Header } from "../chain/node.ts";
import { headerOf } from "../lake/runs.ts";
import type { Codec } from "./codec.ts";
import { type BlockEntry, readEntries } from "./entries.ts";
import type { Topic } from "./topic.ts";

const FIRST_WINDOW = 2000;
const PROBE_BYTES = 1;

/** Ever longer stretches at a topic's end, the last being all of it. */
async function* endings(topic: Topic): AsyncGenerator<{ from: number; to: number; isAll: boolean }> {
  const { low, high } = await topic.offsets();
  for (let size = FIRST_WINDOW; ; size *= 4) {
    yield { from: Math.max(low, high - size), to: high, isAll: high - size <= low };
    if (high - size <= low) return;
  }
}

/** Where the head topic leaves off: its last safe block and the blocks that stand above it. */
export async function readTail(topic: Topic, codec: Codec): Promise<Position | undefined> {
  for await (const ending of endings(topic)) {
    let blocks: Emitted[] = [];
    let safe: BlockRef | undefined;
    for await (const entry of readEntries(topic, codec, ending)) {
      if (entry?.kind === "block") blocks.push(emittedOf(entry.header));
      else if (entry?.kind === "retract" && blocks.at(-1)?.hash === entry.block.hash) blocks.pop();
      else if (entry?.kind === "safe") {
        safe = entry.block;
        const below = safe.number - (blocks[0]?.number ?? safe.number);
        if (below > 0) blocks = blocks.slice(below);
      }
    }
    if (safe && blocks[0]?.hash === safe.hash) return { first: safe.number + 1, safe, unsafe: blocks.slice(1) };
    if (!ending.isAll) continue;
    // Retention has taken the safe block's own records, or nothing is safe yet.
    const first = blocks[0]?.number ?? (safe && safe.number + 1);
    if (first !== undefined) return { first, safe: safe?.number === first - 1 ? safe : undefined, unsafe: blocks };
  }
  return undefined;
}

/** The last block that was written, retracted since or not. */
export async function lastBlock(topic: Topic, codec: Codec): Promise<Header | undefined> {
  for await (const ending of endings(topic)) {
    let last: Header | undefined;
    for await (const entry of readEntries(topic, codec, ending)) if (entry?.kind === "block") last = headerOf(entry);
    if (last) return last;
  }
  return undefined;
}

/** The first whole block from an offset on. */
export async function firstBlock(
  topic: Topic,
  codec: Codec,
  from: number,
  to: number,
): Promise<BlockEntry | undefined> {
  for await (const entry of readEntries(topic, codec, { from, to, fetchBytes: PROBE_BYTES }))
    if (entry?.kind === "block") return entry;
  return undefined;
}

/**
 * An offset from which a reading meets the first surviving block that is not `isBefore`, soon. Heights fall back at
 * reorgs, but wherever they rise past the mark, no block that has survived beyond it was written earlier.
 */
export async function seek(topic: Topic, codec: Codec, isBefore: (block: Header) => boolean): Promise<number> {
  let { low, high } = await topic.offsets();
  const end = high;
  while (high - low > FIRST_WINDOW / 4) {
    const middle = Math.floor((low + high) / 2);
    const found = await firstBlock(topic, codec, middle, end);
    if (found && isBefore(headerOf(found))) low = found.offset;
    else high = middle;
  }
  return low;
}
