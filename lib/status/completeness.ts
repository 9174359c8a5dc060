import type { ChainLake } from "../lake/chain-lake.ts";
import { lastPiece } from "../lake/plan.ts";
import { subtract } from "../spans.ts";

export const ALIVE_MS = 10_000;
/** Finality comes in bursts, of several minutes on Ethereum and its rollups. Further behind than both, a stream lags. */
const IN_FLIGHT = { seconds: 1800, blocks: 256 };

export const isStreaming = ({ stream }: ChainLake): boolean =>
  Date.now() - Date.parse(stream.aliveAt ?? "") < 3 * ALIVE_MS;

/** Whether the lake has reached `safe`, or a live stream is about to bring it there. */
export function isCaughtUp(lake: ChainLake, safe: { number: number; timestamp?: number }): boolean {
  const last = lastPiece(lake.plan);
  if (last && last.to >= safe.number) return true;
  const blocksBehind = safe.number - (last?.to ?? lake.settings.start);
  const secondsBehind = last && safe.timestamp ? safe.timestamp - last.timestamp : Number.POSITIVE_INFINITY;
  return isStreaming(lake) && (blocksBehind <= IN_FLIGHT.blocks || secondsBehind <= IN_FLIGHT.seconds);
}

/** The lake holds every block from the chain's configured start to safeHeight, bar those in flight. */
export function isLakeComplete(lake: ChainLake, safe?: { number: number; timestamp?: number }): boolean {
  const { current, held } = lake.plan;
  const isUnbroken =
    held.length > 0 && subtract({ from: lake.settings.start, to: held.at(-1)!.to }, current).length === 0;
  const knowsChildren = lake.catalog.coverage.unscanned((held[0]?.from ?? 0) - 1).length === 0;
  return isUnbroken && knowsChildren && (!safe || isCaughtUp(lake, safe));
}
