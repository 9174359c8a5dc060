import type { ChainNode, Header } from "../../lib/chain/node.ts";
import { prefetch } from "../../lib/chain/prefetch.ts";
import type { Run } from "../../lib/lake/runs.ts";
import type { Storable } from "../../lib/lake/store.ts";
import { numbersIn, type Span } from "../../lib/spans.ts";
import { handled } from "../../lib/waiting.ts";
import { type Anchor, checkLink } from "./anchor.ts";
import type { Fetched } from "./fetch-runs.ts";

const IN_FLIGHT_BYTES = 64 * 2 ** 20;

export interface Source {
  node: ChainNode;
  safe: Header;
  concurrency: number;
  fetch(numbers: number[]): Promise<Fetched>;
}

/** The header of a block beside a span. One that is not final could still change its date, so it is not asked for. */
export async function neighbour({ node, safe }: Source, number: number): Promise<Header | undefined> {
  if (number === safe.number) return safe;
  return number >= 0 && number < safe.number ? node.find(number) : undefined;
}

/** Every block of `spans`, between its neighbours. A run is held back until what follows it shows that it is on no fork. */
export async function* wholeChain(source: Source, anchor: Anchor, spans: readonly Span[]): AsyncGenerator<Storable> {
  const { node, concurrency, fetch } = source;
  const limits = { concurrency, maxBytes: IN_FLIGHT_BYTES, blocksPerRequest: () => node.blocksPerRequest };
  const neighboursOf = ({ from, to }: Span) =>
    handled(Promise.all([neighbour(source, from - 1), neighbour(source, to + 1)]));
  const held: Run[] = [];
  let at = 0;
  let neighbours = neighboursOf(spans[0]!);
  for await (const { runs } of prefetch(numbersIn(spans), fetch, limits)) {
    for (const run of runs) {
      const [before, after] = await neighbours;
      checkLink(run.from - 1, (held.at(-1) ?? before)?.hash, run.parentHash);
      if (held.length === 0 && before) yield before;
      while (held.length > 0 && !anchor.isNear(held[0]!.to)) yield held.shift();
      held.push(run);
      if (run.to < spans[at]!.to) continue;
      checkLink(run.to, run.hash, after?.parentHash);
      await anchor.check(after ?? { number: run.to, hash: run.hash });
      if (++at < spans.length) neighbours = neighboursOf(spans[at]!);
      yield* held.splice(0);
      if (after) yield after;
    }
  }
}
