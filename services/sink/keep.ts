import { headerOf, runOf } from "../../lib/lake/runs.ts";
import type { Storable } from "../../lib/lake/store.ts";
import type { Writer } from "../../lib/lake/writer.ts";
import { isDue, log } from "../../lib/log.ts";
import { contains } from "../../lib/spans.ts";
import type { Block } from "../../schemas/raw.ts";

/**
 * What the lake keeps of a stream of whole blocks, by its settings as they are at each block. A block that it holds
 * already is passed on as a header, so that its hash is checked and nothing is stored.
 */
export async function* keep(
  blocks: AsyncIterable<Block | undefined>,
  writer: Writer,
  replaces = false,
): AsyncGenerator<Storable> {
  const { lake } = writer;
  for await (const block of blocks) {
    await writer.catchUp();
    const header = block && headerOf(block);
    if (!header || (!replaces && lake.plan.current.some((span) => contains(span, header.number)))) {
      yield header;
      continue;
    }
    const { scope, traces } = lake.settings;
    const hasTraces = traces && block.header.trace_count !== null;
    if (traces && !hasTraces && isDue("no traces", 600_000)) {
      log.warn(
        "The lake wants traces and the follower sends none, so its dates stay open. Give the follower traces: true, and see varve status.",
      );
    }
    if (scope === "all") {
      yield runOf(header, header, [block], hasTraces);
      continue;
    }
    // A child may log in the very block that creates it.
    await lake.addChildren(lake.catalog.contracts.childrenIn(block.logs));
    const { contracts, coverage } = lake.catalog;
    const kept = contracts.narrow(block);
    yield {
      ...runOf(header, header, kept ? [kept] : [], hasTraces),
      scope: { before: coverage.present(header.number - 1), holds: coverage.present(header.number) },
    };
  }
}
