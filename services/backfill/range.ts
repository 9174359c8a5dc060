import { firstBlockAt } from "../../lib/chain/connect.ts";
import type { ChainNode, Header } from "../../lib/chain/node.ts";
import { dateOf, midnightOf } from "../../lib/dates.ts";
import { UsageError, VarveError } from "../../lib/errors.ts";
import { log } from "../../lib/log.ts";
import type { Span } from "../../lib/spans.ts";

/** As the user gave it: the end is excluded, and either may be open. */
export interface Range<End> {
  start?: End;
  end?: End;
}

export function finalBlocks({ start = 0, end }: Range<number>, safe: Header): Span {
  if (start > safe.number) {
    throw new UsageError(
      `Block ${start} is not final yet: safeHeight is ${safe.number}. Choose an earlier range, or follow the head with varve run.`,
    );
  }
  if (end !== undefined && end - 1 > safe.number)
    log.warn(`The range is cut at safeHeight, block ${safe.number}: only final blocks are stored.`);
  return { from: start, to: Math.min((end ?? Number.POSITIVE_INFINITY) - 1, safe.number) };
}

export async function blocksOfDates(node: ChainNode, { start, end }: Range<string>, safe: Header): Promise<Span> {
  const today = dateOf(safe.timestamp);
  if (start !== undefined && start > today) {
    throw new UsageError(
      `${start} has no final block yet: safeHeight is block ${safe.number}, on ${today}. Choose an earlier date.`,
    );
  }
  const genesis = await node.find(0);
  if (!genesis)
    throw new VarveError(
      `${node.rpc.current.label} has no block 0, from which dates are searched. Give the range with --blocks.`,
    );
  async function firstBlockOn(date: string): Promise<number> {
    const midnight = midnightOf(date);
    if (midnight <= genesis!.timestamp) return 0;
    // A genesis in 1970 would throw off every guess by proportion.
    const low = genesis!.timestamp < midnightOf("2015-01-01") ? (await node.headers([1]))[0]! : genesis!;
    return midnight <= low.timestamp ? low.number : (await firstBlockAt(node, midnight, low, safe))[1].number;
  }
  const isCut = end === undefined || end > today;
  if (isCut && end !== undefined)
    log.warn(`The range is cut at safeHeight, block ${safe.number} on ${today}: only final blocks are stored.`);
  const [from, next] = await Promise.all([
    start === undefined ? 0 : firstBlockOn(start),
    isCut ? safe.number + 1 : firstBlockOn(end),
  ]);
  if (next === 0)
    throw new UsageError(
      `The chain has no block before ${end}: it starts on ${dateOf(genesis.timestamp)}. Choose later dates.`,
    );
  // Dates with no block are published by the block that follows them.
  return { from, to: Math.max(from, next - 1) };
}
