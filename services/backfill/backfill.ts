import { dateOf, laterOf } from "../../lib/dates.ts";
import { VarveError } from "../../lib/errors.ts";
import { type ChainLake, newId } from "../../lib/lake/chain-lake.ts";
import { cutByBatch } from "../../lib/lake/grid.ts";
import { locate } from "../../lib/lake/plan.ts";
import { isFileGone } from "../../lib/lake/read.ts";
import type { Extent } from "../../lib/lake/records.ts";
import type { Run } from "../../lib/lake/runs.ts";
import { BrokenLinkError, type Storable, store } from "../../lib/lake/store.ts";
import type { Writer } from "../../lib/lake/writer.ts";
import { contains, type Span, subtract, union } from "../../lib/spans.ts";
import { Anchor } from "./anchor.ts";
import { scanFactories } from "./factories.ts";
import { LogSearch } from "./logs.ts";
import { askOrigins } from "./origins.ts";
import { scoped } from "./scoped.ts";
import { type Source, wholeChain } from "./whole-chain.ts";

const MOST_PASSES = 8;

export interface Shard {
  index: number;
  count: number;
}

export interface BackfillOptions extends Source {
  range: Span;
  shard?: Shard;
  /** To fetch the range again though the lake holds it. */
  repairs?: boolean;
  /** The run is no longer needed after this. */
  onStored?(run: Run): void;
}

/** The blocks of the range that are this shard's and that the lake lacks, or holds under other settings. */
export function missingSpans(lake: ChainLake, range: Span, shard?: Shard): Span[] {
  const missing = subtract(range, lake.plan.current);
  if (!shard) return missing;
  return union(
    missing.flatMap((span) =>
      [...cutByBatch(lake.settings.batches, span)].filter(({ index }) => index % shard.count === shard.index),
    ),
  );
}

/** Looks beside a range whose end blocks were stored by a stream, or before the next block was final. */
async function closeEnds(lake: ChainLake, { node, safe, range }: BackfillOptions): Promise<void> {
  for (const [end, beside, field] of [
    [range.from, range.from - 1, "dateBefore"],
    [range.to, range.to + 1, "dateAfter"],
  ] as const) {
    const found = locate(lake.plan, end);
    if (
      !found ||
      found.segment.piece[field] ||
      !contains({ from: 0, to: safe.number }, beside) ||
      locate(lake.plan, beside)
    )
      continue;
    const { piece } = found.segment;
    const header = await node.find(beside);
    if (!header || (field === "dateAfter" ? header.parentHash !== piece.hash : header.hash !== piece.parentHash))
      continue;
    const date = laterOf(dateOf(header.timestamp), field === "dateAfter" ? found.dt : undefined);
    const mark = <Marked extends Extent>(slice: Marked): Marked =>
      slice.id === piece.id ? { ...slice, id: newId(), [field]: date } : slice;
    await lake.commit(found.dt, (day) =>
      day.slices.some(({ id }) => id === piece.id) ? { ...day, slices: day.slices.map(mark) } : undefined,
    );
  }
}

/** Stores final history, straight from the node. It does only what is missing, and ends when nothing is. */
export async function backfill(writer: Writer, options: BackfillOptions): Promise<void> {
  const { lake } = writer;
  const { range, shard, repairs = false, onStored } = options;
  const search = new LogSearch(options.node);
  const anchor = new Anchor(options.node, options.safe);
  const isScoped = lake.settings.scope === "contracts";
  await scanFactories(lake, options.node, range.to, { search, coming: isScoped ? [] : [range] });

  async function* reported(source: AsyncIterable<Storable>): AsyncGenerator<Storable> {
    for await (const item of source) {
      yield item;
      if (item && "tables" in item) onStored?.(item);
    }
  }

  for (let pass = 1, spans = repairs ? [range] : missingSpans(lake, range, shard); spans.length > 0; pass++) {
    if (pass > MOST_PASSES)
      throw new VarveError("The lake's settings keep changing under this backfill. Run it again.");
    try {
      const source = isScoped
        ? scoped(lake, options, anchor, search, spans, repairs)
        : wholeChain(options, anchor, spans);
      await store(reported(source), writer, repairs ? "repair" : undefined);
    } catch (error) {
      const isBroken = error instanceof BrokenLinkError;
      // A scoped pass reads what the lake holds, which a live writer may merge away under it.
      if (!(isBroken || isFileGone(error)) || pass === MOST_PASSES) throw error;
      if (isBroken) options.node.rpc.setAside(options.node.rpc.current, "its blocks do not link");
      if (repairs) continue;
    }
    spans = missingSpans(await lake.refresh(), range, shard);
    if (isScoped !== (lake.settings.scope === "contracts"))
      throw new VarveError("The lake's scope changed under this backfill. Run it again.");
  }
  await writer.idle();
  await closeEnds(lake, options);
  await askOrigins(lake, options.node, search);
}
