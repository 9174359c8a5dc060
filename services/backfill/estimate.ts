import type { Catalog } from "../../lib/catalog/catalog.ts";
import type { ChainNode } from "../../lib/chain/node.ts";
import { DAY_SECONDS } from "../../lib/dates.ts";
import { type Span, sizeOf } from "../../lib/spans.ts";
import { ADDRESSES_PER_CALL, LogSearch } from "./logs.ts";
import { addressesFor, isCheaperWhole } from "./scoped.ts";

const SAMPLES = 8;
const SAMPLE_BLOCKS = 1000;
const HEADER_CALLS_PER_DATE = 4;
const CALLS_PER_SEARCH = 2;

/** The JSON-RPC calls that a backfill of `spans` would make: exact for whole blocks, from samples for contracts. */
export async function estimateCalls(
  node: ChainNode,
  spans: readonly Span[],
  scope?: Catalog,
  held?: readonly string[],
): Promise<number> {
  const perBlock = node.rules.traces ? 3 : 2;
  const blocks = sizeOf(spans);
  if (!scope || blocks === 0) return blocks * perBlock + 2 * spans.length;

  const whole = { from: spans[0]!.from, to: spans.at(-1)!.to };
  const addresses = [...addressesFor(scope, whole.to, held)];
  const callsPerSearch = CALLS_PER_SEARCH * Math.ceil(addresses.length / ADDRESSES_PER_CALL);
  const [first, last] = await node.headers([Math.max(whole.from, Math.min(1, whole.to)), whole.to]);
  const dates = 1 + ((last!.timestamp - first!.timestamp) / DAY_SECONDS) * (blocks / sizeOf([whole]));
  const lastDate = { from: whole.to - Math.ceil(blocks / dates) + 1, to: whole.to };
  if (isCheaperWhole(scope, lastDate, held)) return Math.ceil(blocks * perBlock + dates * HEADER_CALLS_PER_DATE);
  const search = new LogSearch(node);
  const step = Math.max(SAMPLE_BLOCKS, Math.ceil(sizeOf([whole]) / SAMPLES));
  const hits = new Set<number>();
  let sampled = 0;
  for (let from = whole.from; from <= whole.to; from += step) {
    const sample = { from, to: Math.min(whole.to, from + SAMPLE_BLOCKS - 1) };
    for await (const logs of search.find(sample, addresses)) for (const log of logs) hits.add(log.block_number);
    sampled += sizeOf([sample]);
  }
  // A range that has logs is asked for twice.
  const searches = Math.max(dates, blocks / search.range) * (hits.size ? 2 : 1);
  return Math.ceil(
    (hits.size / sampled) * blocks * perBlock + dates * HEADER_CALLS_PER_DATE + searches * callsPerSearch,
  );
}
