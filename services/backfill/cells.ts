import { pMapIterable } from "p-map";
import { firstBlockAt } from "../../lib/chain/connect.ts";
import type { ChainNode, Header } from "../../lib/chain/node.ts";
import type { Delimiter } from "../../lib/chain/presets.ts";
import { DAY_SECONDS, dateOf } from "../../lib/dates.ts";
import { cutByBatch } from "../../lib/lake/grid.ts";
import type { Span } from "../../lib/spans.ts";

/** The blocks of one batch on one date, known by their ends alone. */
export interface Cell {
  first: Pick<Header, "number" | "parentHash">;
  last: Omit<Header, "parentHash">;
  dt: string;
}

/** Cuts a span at midnights and batches, with a few header requests for each cut. */
export async function* cellsOf(
  node: ChainNode,
  grid: readonly Delimiter[],
  span: Span,
  concurrency: number,
): AsyncGenerator<Cell> {
  const [start, end] = (await node.headers([span.from, span.to])) as [Header, Header];
  const midnights: number[] = [];
  for (let day = Math.floor(start.timestamp / DAY_SECONDS) + 1; day * DAY_SECONDS <= end.timestamp; day++)
    midnights.push(day * DAY_SECONDS);
  /** The latest cut that was found. It answers for the dates that have no block, and narrows the next searches. */
  let latest: [Header, Header] = [start, start];
  async function search(midnight: number): Promise<[Header, Header]> {
    const [before, after] = latest;
    if (before.timestamp < midnight && midnight <= after.timestamp) return latest;
    const cut = await firstBlockAt(node, midnight, after.timestamp < midnight ? after : start, end);
    if (cut[1].number > latest[1].number) latest = cut;
    return cut;
  }

  let first: Header = start;
  async function* through(last: Header): AsyncGenerator<Cell> {
    const inner = [...cutByBatch(grid, { from: first.number, to: last.number })].slice(0, -1);
    const ends = await node.headers(inner.map(({ to }) => to));
    let from: Cell["first"] = first;
    for (const header of [...ends, last]) {
      yield { first: from, last: header, dt: dateOf(first.timestamp) };
      from = { number: header.number + 1, parentHash: header.hash };
    }
  }
  for await (const [before, after] of pMapIterable(midnights, search, { concurrency })) {
    if (before.number < first.number) continue;
    yield* through(before);
    first = after;
  }
  yield* through(end);
}
