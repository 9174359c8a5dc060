import { rawBlocks } from "../../schemas/raw.ts";
import { ConflictError } from "../chain/events.ts";
import type { BlockRef, ChainNode } from "../chain/node.ts";
import type { ChainLake } from "./chain-lake.ts";
import type { Segment } from "./cover.ts";
import { locate, recordedHash } from "./plan.ts";
import { readBlocks, rereading } from "./read.ts";

const { block_number, block_hash } = rawBlocks.columns;
const HASHES = { columns: { block_number, block_hash } };

async function blocksOf(lake: ChainLake, segment: Segment): Promise<BlockRef[]> {
  const blocks = [];
  for await (const { header } of readBlocks(lake, segment, { blocks: HASHES }))
    blocks.push({ number: header.block_number, hash: header.block_hash });
  return blocks;
}

/** A block's hash as the lake has it. A scoped lake lacks most. */
export async function storedHash(lake: ChainLake, number: number): Promise<string | undefined> {
  const found = locate(lake.plan, number);
  return (
    recordedHash(lake.plan, number) ??
    (found && (await blocksOf(lake, { ...found.segment, from: number, to: number }))[0]?.hash)
  );
}

/** The index of the first of `blocks` that the node contradicts. Chains that have parted never meet again. */
async function firstContradicted(node: ChainNode, blocks: readonly BlockRef[]): Promise<number> {
  let [low, high] = [0, blocks.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    const header = await node.find(blocks[middle]!.number);
    if (header && header.hash !== blocks[middle]!.hash) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** Where the node's chain and the lake's part, at or below `through`, if they do. */
export async function findConflict(
  lake: ChainLake,
  node: ChainNode,
  through: number,
): Promise<{ error: ConflictError; agreed: number } | undefined> {
  const segments = lake.plan.filled.flatMap((date) => date.segments).filter(({ from }) => from <= through);
  const last = segments.at(-1);
  if (!last) return undefined;
  const ends = segments
    .map(({ piece }) => ({ number: piece.to, hash: piece.hash }))
    .filter(({ number }) => number <= through);
  if (last.piece.to > through) ends.push(...(await blocksOf(lake, { ...last, to: through })).slice(-1));
  const top = ends.at(-1);
  // Asked twice, since one backend of a provider may still be on a fork.
  for (let asked = 0; asked < 2; asked++)
    if (!top || ((await node.find(top.number))?.hash ?? top.hash) === top.hash) return undefined;

  const at = await firstContradicted(node, ends);
  const { segment } = locate(lake.plan, ends[at]!.number)!;
  const blocks = [...(await blocksOf(lake, { ...segment, to: ends[at]!.number - 1 })), ends[at]!];
  const within = await firstContradicted(node, blocks);
  const held = blocks[within]!;
  const agreed = blocks[within - 1]?.number ?? (at > 0 ? ends[at - 1]!.number : segment.from - 1);
  const offered = (await node.find(held.number))?.hash ?? "another";
  return { error: new ConflictError(held, offered, lake.storage.location, agreed), agreed };
}

/** Every writer's first step: another chain under the same id must not be mixed into the lake. Above `safe` a node may be on any fork. */
export async function checkSource(lake: ChainLake, node: ChainNode, safe: number): Promise<void> {
  const conflict = await rereading(lake, () => findConflict(lake, node, safe));
  if (conflict) throw conflict.error;
}
