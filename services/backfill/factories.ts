import type { ChainNode } from "../../lib/chain/node.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { type Child, MOST_AT_ONCE } from "../../lib/lake/children.ts";
import type { KnownFactory } from "../../lib/lake/contracts.ts";
import { discoverStored } from "../../lib/lake/discover.ts";
import type { Birth } from "../../lib/lake/records.ts";
import { knowsEmitters } from "../../lib/lake/scanning.ts";
import { isDue, log } from "../../lib/log.ts";
import { type Span, subtract } from "../../lib/spans.ts";
import { LogSearch } from "./logs.ts";

function* emittersOf({ children }: ChainLake, { addresses, parents = [] }: Birth, through: number): Generator<string> {
  yield* addresses;
  for (const parent of parents)
    for (const [address, block] of children.created(parent)) if (block <= through) yield address;
}

async function scan(lake: ChainLake, search: LogSearch, factory: KnownFactory, span: Span): Promise<void> {
  await search.calibrate(span);
  // In steps, so that a long search keeps its progress.
  for (let from = span.from; from <= span.to; ) {
    const step = { from, to: Math.min(span.to, from + 50 * search.range - 1) };
    if (isDue(`children ${lake.chainId}`, 10_000))
      log.info(
        { chain: lake.chainId },
        `Looking for the children of ${factory.contract.name}, from block ${from} to ${span.to}.`,
      );
    const found: Child[] = [];
    for (const birth of factory.births) {
      for await (const logs of search.find(step, emittersOf(lake, birth, step.to), birth.event.topic0!)) {
        for (const child of lake.catalog.contracts.childrenIn(logs))
          if (child.factory === factory.key) found.push(child);
        // A child that two events name counts from the earlier.
        if (found.length >= MOST_AT_ONCE && factory.births.length === 1) await lake.addChildren(found.splice(0));
      }
    }
    await lake.addChildren(found, { factories: [factory.key], span: step });
    from = step.to + 1;
  }
}

/**
 * Finds the children that were created up to `through`, where nobody has looked yet: in the lake's blocks, or else by
 * asking the node. The `coming` blocks are about to be stored whole, and will tell by themselves.
 */
export async function scanFactories(
  lake: ChainLake,
  node: ChainNode,
  through: number,
  { search = new LogSearch(node), coming = [] as Span[] } = {},
): Promise<void> {
  const { catalog } = lake;
  for (const factory of catalog.contracts.factories) {
    // Again for each, since a piece can be looked through only once the factory's own emitters are known.
    await discoverStored(lake);
    for (const span of catalog.coverage.gapsOf(factory.contract, through).flatMap((gap) => subtract(gap, coming)))
      if (knowsEmitters(catalog, factory, span.to)) await scan(lake, search, factory, span);
  }
}
