import type { ChainEvent } from "../../lib/chain/events.ts";
import type { BlockRef, Header } from "../../lib/chain/node.ts";
import { VarveError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { headerOf } from "../../lib/lake/runs.ts";
import { log } from "../../lib/log.ts";
import { rangeText, subtract } from "../../lib/spans.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import { type Entry, readEntries } from "../../lib/topics/entries.ts";
import type { Tenure } from "../../lib/topics/membership.ts";
import { lastBlock } from "../../lib/topics/tail.ts";
import type { TopicRecord } from "../../lib/topics/topic.ts";
import { GapError, gate } from "./gate.ts";

/** Past this, a waiting block is remembered by its offsets alone and read again, so a lag of hours costs no memory. */
const MOST_HELD_BYTES = 8 * 2 ** 20;
/** What the objects around one record's bytes take. */
const RECORD_OVERHEAD = 600;

interface Waiting extends Header {
  offset: number;
  next: number;
  records?: TopicRecord[];
  bytes: number;
}

export interface ForwardOptions {
  until?: number;
  /** To learn whether a gap has been backfilled. */
  lake(): Promise<ChainLake>;
  onStart(last?: BlockRef): void;
  onForward(block: Header): void;
}

async function* survivors(
  { head, codec }: ChainTopics,
  offset: number,
  last: BlockRef | undefined,
  signal: AbortSignal,
  until?: number,
): AsyncGenerator<Required<Waiting> | undefined> {
  let heldBytes = 0;
  let again: AsyncGenerator<Entry | undefined> | undefined;
  const release = ({ bytes }: Waiting): void => {
    heldBytes -= bytes;
  };

  async function* events(): AsyncGenerator<ChainEvent<Waiting> | undefined> {
    for await (const entry of readEntries(head, codec, { from: offset, signal })) {
      if (!entry) yield undefined;
      else if (entry.kind === "safe") yield entry;
      else if (entry.kind === "retract")
        yield { kind: "reorg", ancestor: { number: entry.block.number - 1, hash: "" }, orphans: [entry.block] };
      else {
        const size = entry.records.reduce((sum, { value }) => sum + value!.length + RECORD_OVERHEAD, 0);
        const bytes = heldBytes + size <= MOST_HELD_BYTES ? size : 0;
        heldBytes += bytes;
        yield {
          kind: "block",
          block: {
            ...headerOf(entry),
            offset: entry.offset,
            next: entry.next,
            bytes,
            records: bytes ? entry.records : undefined,
          },
        };
      }
    }
  }

  async function reread({ offset, hash }: Waiting): Promise<TopicRecord[]> {
    again ??= readEntries(head, codec, { from: offset, signal });
    for (;;) {
      const entry: Entry | undefined = (await again.next()).value;
      if (entry?.kind === "block" && entry.offset === offset && entry.header.block_hash === hash) return entry.records;
      if (entry && entry.next > offset)
        throw new VarveError(`${head.name} has changed at offset ${offset}. Start the gate again.`);
    }
  }

  for await (const block of gate(events(), { last, until, drop: release })) {
    if (block?.records) again = undefined;
    if (block) release(block);
    yield block && { ...block, records: block.records ?? (await reread(block)) };
  }
}

/** Copies one chain's final blocks from the head topic to the final topic, with their bytes untouched. */
export async function forward(topics: ChainTopics, tenure: Tenure, options: ForwardOptions): Promise<void> {
  const { head, final, codec } = topics;
  const producer = await final.produce("gate");
  try {
    let last: BlockRef | undefined = await lastBlock(final, codec);
    options.onStart(last);
    const { low, high } = await head.offsets();
    const hint = last && (await tenure.committed())?.offset;
    let offset = hint !== undefined && hint >= low && hint <= high ? hint : low;
    let mayGoBack = offset > low;
    for (;;) {
      try {
        for await (const block of survivors(topics, offset, last, tenure.signal, options.until)) {
          if (!block) {
            await producer.flush();
            continue;
          }
          // Nothing says where the stream began, so this cannot be told from a start that was meant.
          if (!last && low > 0) {
            log.warn(
              `Retention has cut ${head.name}, so ${final.name} begins at block ${block.number}. For earlier blocks, run varve backfill --blocks :${block.number}`,
            );
          }
          await producer.append(block.records, () => tenure.commit(block.next));
          options.onForward(block);
          [last, offset, mayGoBack] = [block, block.next, false];
        }
        return await producer.flush();
      } catch (error) {
        if (!(error instanceof GapError)) throw error;
        if (mayGoBack) [offset, mayGoBack] = [low, false];
        else last = bridge(error, head.name, await options.lake());
      }
    }
  } finally {
    await producer.close();
  }
}

/** The final topic may skip only blocks that the lake holds, where its readers can find them. */
function bridge({ gap, end }: GapError, topic: string, lake: ChainLake): BlockRef {
  const gone = `Blocks ${gap.from} to ${gap.to} left ${topic} before the gate forwarded them.`;
  if (subtract(gap, lake.plan.held).length > 0) {
    throw new VarveError(
      `${gone} Run varve backfill --blocks ${rangeText(gap)}, then start the gate again with the same --lake.`,
    );
  }
  log.warn(`${gone} The lake has them, so the final topic goes on after them.`);
  return end;
}
