import { ConflictError } from "../../lib/chain/events.ts";
import type { Header } from "../../lib/chain/node.ts";
import { UsageError, VarveError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { headerOf } from "../../lib/lake/runs.ts";
import { storedHash } from "../../lib/lake/source-check.ts";
import { store } from "../../lib/lake/store.ts";
import type { Writer } from "../../lib/lake/writer.ts";
import { log } from "../../lib/log.ts";
import { contains, rangeText, subtract } from "../../lib/spans.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import { type BlockEntry, blockOf, readEntries } from "../../lib/topics/entries.ts";
import type { Tenure } from "../../lib/topics/membership.ts";
import { firstBlock, lastBlock, seek } from "../../lib/topics/tail.ts";
import { untilAborted } from "../../lib/waiting.ts";
import type { Block } from "../../schemas/raw.ts";
import { keep } from "./keep.ts";

export interface SinkOptions {
  until?: number;
  /** For a replay: the offsets to read, and the first block to take. Its blocks are stored though the lake has them. */
  replay?: { from: number; to: number; firstBlock: number };
  onStart?(next?: number): void;
  onBlock(block: Header): void;
}

/** The lake says where to resume: after the blocks that it holds from the topic's first on. */
async function nextBlock({ final, codec }: ChainTopics, lake: ChainLake, until?: number): Promise<number | undefined> {
  const { low, high } = await final.offsets();
  const oldest = (await firstBlock(final, codec, low, high))?.header.block_number;
  const first = Math.min(oldest ?? Number.POSITIVE_INFINITY, until ?? Number.POSITIVE_INFINITY);
  const last = (await lake.refresh()).plan.current.find((span) => contains(span, first))?.to;
  if (last === undefined) return oldest;
  const newest = await lastBlock(final, codec);
  const stored = newest && (await storedHash(lake, newest.number));
  if (stored && stored !== newest.hash)
    throw new ConflictError({ number: newest.number, hash: stored }, newest.hash, lake.storage.location);
  return last + 1;
}

/** Whether the lake has all that the topic has, or had, through `until`. */
export async function isSunk(topics: ChainTopics, lake: ChainLake, until: number): Promise<boolean> {
  const next = await nextBlock(topics, lake, until);
  return next !== undefined && next > until && lake.plan.held.some((span) => contains(span, until));
}

async function resume(topics: ChainTopics, lake: ChainLake): Promise<{ from: number; firstBlock?: number }> {
  const next = await nextBlock(topics, lake);
  return { from: await seek(topics.final, topics.codec, ({ number }) => number < (next ?? 0) - 1), firstBlock: next };
}

/** A topic may begin anywhere. Any other gap between it and the lake means that blocks were lost. */
async function checkGap({ final }: ChainTopics, writer: Writer, entry: BlockEntry, previous?: number): Promise<void> {
  const number = entry.header.block_number;
  const { held } = (await writer.lake.refresh()).plan;
  const before = previous ?? held.findLast(({ from }) => from < number)?.to;
  const [gap] = before === undefined ? [] : subtract({ from: before + 1, to: number - 1 }, held);
  if (!gap) return;
  const span = { from: gap.from, to: number - 1 };
  const missing = `Blocks ${span.from} to ${span.to} are in neither the lake nor ${final.name}`;
  const repair = `Run varve backfill --blocks ${rangeText(span)}`;
  if (previous === undefined && (await final.offsets()).low === 0)
    log.warn(`${missing}, which begins after them. ${repair}`);
  else throw new VarveError(`${missing}, which has lost them. ${repair}, then start the sink again.`);
}

/** Stores one chain's final topic in the lake. */
export async function sink(topics: ChainTopics, writer: Writer, tenure: Tenure, options: SinkOptions): Promise<void> {
  const { final, codec } = topics;
  const { until = Number.POSITIVE_INFINITY, replay } = options;
  const start = replay ?? (await resume(topics, writer.lake));
  options.onStart?.(start.firstBlock);
  /** The offset after each block that is not yet known to be durable. */
  const unstored: { number: number; next: number }[] = [];

  function commitStored(): void {
    const oldest = unstored[0];
    const held = oldest && writer.lake.plan.held.find((span) => contains(span, oldest.number));
    const count = held ? unstored.findLastIndex(({ number }) => number <= held.to) + 1 : 0;
    if (count > 0) tenure.commit(unstored.splice(0, count).at(-1)!.next);
  }

  async function* blocks(): AsyncGenerator<Block | undefined> {
    // The block before a sink's first is read too, so that its hash is checked against the lake's.
    const firstToRead = (start.firstBlock ?? 0) - (replay ? 0 : 1);
    let previous: number | undefined;
    for await (const entry of readEntries(final, codec, { ...start, signal: tenure.signal })) {
      commitStored();
      if (!entry) {
        yield undefined;
        continue;
      }
      if (entry.kind !== "block")
        throw new VarveError(
          `${final.name} holds a ${entry.kind} record at offset ${entry.next - 1}, which the gate never writes.`,
        );
      const number = entry.header.block_number;
      const expected = previous === undefined ? undefined : previous + 1;
      if (number < (expected ?? firstToRead)) continue;
      if (number > until && previous === undefined)
        throw new UsageError(
          `--until ${until} is before block ${number}, where the stream starts. Use varve backfill for earlier blocks.`,
        );
      if (number !== expected && !replay) await checkGap(topics, writer, entry, previous);
      // `until` lay in a gap, which the lake has.
      if (number > until) return;
      previous = number;
      unstored.push({ number, next: entry.next });
      options.onBlock(headerOf(entry));
      yield blockOf(final, codec, entry);
      if (number === until) return;
    }
  }

  try {
    const source = keep(untilAborted(blocks(), tenure.signal), writer, replay !== undefined);
    await store(source, writer, replay && "replace");
  } finally {
    commitStored();
  }
  tenure.signal.throwIfAborted();
}
