import type { Position } from "../../lib/chain/events.ts";
import type { Header } from "../../lib/chain/node.ts";
import { DAY_SECONDS } from "../../lib/dates.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { lastPiece, locate, recordedHash } from "../../lib/lake/plan.ts";
import { log } from "../../lib/log.ts";
import { contains, rangeText } from "../../lib/spans.ts";

/** A start at `first`, tied to the lake's block before it where the lake has that. */
export function positionAt(lake: ChainLake, first: number): Position {
  const hash = lake.plan.held.some((span) => span.to === first - 1) ? recordedHash(lake.plan, first - 1) : undefined;
  return { first, safe: hash ? { number: first - 1, hash } : undefined, unsafe: [] };
}

/** Where the lake says that its stream began. A start that led to no stored block yields to `from`, or if it is yet to come. */
export function rememberedStart(lake: ChainLake, safe: Header, from?: number): number | undefined {
  const first = lake.stream.from;
  if (first === undefined || locate(lake.plan, first)) return first;
  return from === undefined && (first <= safe.number + 1 || locate(lake.plan, first - 1)) ? first : undefined;
}

/** Where a stream begins when no topic says where it stopped. */
export function firstBlock(lake: ChainLake, safe: Header, from?: number): number {
  if (from !== undefined) return from;
  // A rewind, or a run with no broker, has left word of where the stream goes on.
  const remembered = rememberedStart(lake, safe);
  if (remembered !== undefined) return positionAfter(lake, remembered).first;
  const last = lastPiece(lake.plan);
  if (last && safe.timestamp - last.timestamp <= DAY_SECONDS) return last.to + 1;
  const gap = { from: last ? last.to + 1 : lake.settings.start, to: safe.number - 1 };
  if (gap.from <= gap.to) log.info(`For the blocks before the stream, run varve backfill --blocks ${rangeText(gap)}`);
  return safe.number;
}

/** With no broker the lake says where the stream stopped: at the end of the blocks that follow its first. */
export const positionAfter = (lake: ChainLake, first: number): Position =>
  positionAt(lake, (lake.plan.held.find((span) => contains(span, first))?.to ?? first - 1) + 1);
