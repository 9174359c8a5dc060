import { LINKS_FOR_CERTAINTY } from "../../lib/chain/events.ts";
import type { ChainNode, Header } from "../../lib/chain/node.ts";
import { prefetch } from "../../lib/chain/prefetch.ts";
import type { Run } from "../../lib/lake/runs.ts";
import { BrokenLinkError, type Storable } from "../../lib/lake/store.ts";
import { numbersIn, type Span } from "../../lib/spans.ts";
import { handled } from "../../lib/waiting.ts";
import type { Fetched } from "./fetch-runs.ts";

const IN_FLIGHT_BYTES = 96 * 2 ** 20;
const HELD_BACK_BYTES = 32 * 2 ** 20;

export interface Source {
  node: ChainNode;
  safe: Header;
  concurrency: number;
  fetch(numbers: number[]): Promise<Fetched>;
}

/** The headers on either side of a span. One that is not final could still change its date, so it is not asked for. */
export function neighboursOf(
  { node, safe }: Pick<Source, "node" | "safe">,
  span: Span,
): Promise<(Header | undefined)[]> {
  return Promise.all(
    [span.from - 1, span.to + 1].map((number) =>
      number >= 0 && number <= safe.number ? node.find(number) : undefined,
    ),
  );
}

const bytesOf = ({ tables }: Run): number => Object.values(tables).reduce((sum, { bytes }) => sum + bytes.length, 0);

function checkLink(number: number, hash: string | undefined, parentHash: string | undefined): void {
  if (hash === undefined || parentHash === undefined || hash === parentHash) return;
  throw new BrokenLinkError(
    `The node gives block ${number} as ${hash}, and also as ${parentHash}: its backends are on different forks. Use another node with --rpc.`,
  );
}

/** Every block of `spans`, between its neighbours. A run is held back until its descendants show that it is on no fork. */
export async function* wholeChain(source: Source, spans: readonly Span[]): AsyncGenerator<Storable> {
  const { node, safe, concurrency, fetch } = source;
  const limits = { concurrency, maxBytes: IN_FLIGHT_BYTES, blocksPerRequest: () => node.blocksPerRequest };
  const held: Run[] = [];
  let at = 0;
  let neighbours = handled(neighboursOf(source, spans[0]!));
  try {
    for await (const { runs } of prefetch(numbersIn(spans), fetch, limits)) {
      for (const run of runs) {
        const [before, after] = await neighbours;
        const isFirst = run.from === spans[at]!.from;
        checkLink(run.from - 1, isFirst ? before?.hash : held.at(-1)!.hash, run.parentHash);
        if (isFirst && before) yield before;
        held.push(run);
        if (run.to === spans[at]!.to) {
          checkLink(run.to, run.hash, run.to === safe.number ? safe.hash : after?.parentHash);
          if (++at < spans.length) neighbours = handled(neighboursOf(source, spans[at]!));
          yield* held.splice(0);
          if (after) yield after;
        }
        const isTooMuch = (): boolean => held.reduce((sum, kept) => sum + bytesOf(kept), 0) > HELD_BACK_BYTES;
        while (held.length > 1 && (run.to - held[0]!.to >= LINKS_FOR_CERTAINTY || isTooMuch())) yield held.shift();
      }
    }
  } catch (error) {
    // When a backfill is stopped, one descendant has to do.
    if (!(error instanceof BrokenLinkError)) yield* held.slice(0, -1);
    throw error;
  }
}
