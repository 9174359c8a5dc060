import { dateOf, midnightOf } from "../dates.ts";
import { UsageError } from "../errors.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { locate } from "../lake/plan.ts";
import { headerOf } from "../lake/runs.ts";
import type { Codec } from "../topics/codec.ts";
import { readEntries } from "../topics/entries.ts";
import { firstBlock, lastBlock, seek } from "../topics/tail.ts";
import type { Topic } from "../topics/topic.ts";

export type Start = { offset: number } | { block: number } | { date: string };

export function checkStart(start: Start): void {
  const [[kind, value] = [], ...others] = Object.entries(start);
  const isCount = (kind === "offset" || kind === "block") && Number.isSafeInteger(value) && value >= 0;
  const isDate = kind === "date" && /^\d{4}-\d\d-\d\d$/.test(value) && new Date(value).toJSON()?.startsWith(value);
  if (others.length > 0 || !(isCount || isDate))
    throw new UsageError('from is one of { offset: 0 }, { block: 19000000 } and { date: "2024-03-01" }.');
}

/** Says what a topic keeps, and how to get the rest. */
export async function notKept(
  topic: Topic,
  codec: Codec,
  what: string,
  mend?: (oldest: number) => string,
): Promise<UsageError> {
  const { low, high } = await topic.offsets();
  const [oldest, newest] = [await firstBlock(topic, codec, low, high), await lastBlock(topic, codec)];
  if (!oldest || !newest)
    return new UsageError(`${what} is not in ${topic.name}, which holds no block. For history, use varve backfill.`);
  const first = headerOf(oldest);
  const kept = `offsets ${low} to ${high - 1}, blocks ${first.number} to ${newest.number}, dates ${dateOf(first.timestamp)} to ${dateOf(newest.timestamp)}`;
  return new UsageError(
    `${what} is not in ${topic.name}, which keeps ${kept}. ${mend?.(first.number) ?? "Choose a start in that range, or wait for the stream."}`,
  );
}

export const backfillAdvice = (from: number | string, oldest: number): string =>
  `For the blocks before, run varve backfill --blocks ${from}:${oldest}`;

export async function checkOffset(topic: Topic, codec: Codec, offset: number): Promise<void> {
  const { low, high } = await topic.offsets();
  if (offset < low || offset > high)
    throw await notKept(
      topic,
      codec,
      `Offset ${offset}`,
      offset < low ? (oldest) => backfillAdvice("", oldest) : undefined,
    );
}

/** The lake knows a date's first block only if it also knows that the block before lies on an earlier date. */
function firstStoredOn({ plan }: ChainLake, date: string): number | undefined {
  const first = plan.dates.find(({ dt, segments }) => dt >= date && segments.length > 0)?.segments[0];
  if (!first) return undefined;
  const dateBefore = locate(plan, first.from - 1)?.dt ?? first.piece.dateBefore ?? date;
  return first.from === 0 || dateBefore < date ? first.from : undefined;
}

/** The first block of a date, or of the first later one that has any. */
export async function firstBlockOn(topic: Topic, codec: Codec, date: string, lake?: ChainLake): Promise<number> {
  const stored = lake && firstStoredOn(lake, date);
  if (stored !== undefined) return stored;
  const midnight = midnightOf(date);
  const { high } = await topic.offsets();
  let isAfterEarlier = false;
  for await (const entry of readEntries(topic, codec, {
    from: await seek(topic, codec, ({ timestamp }) => timestamp < midnight),
    to: high,
  })) {
    if (entry?.kind !== "block") continue;
    const { number, timestamp } = headerOf(entry);
    if (timestamp >= midnight && (isAfterEarlier || number === 0 || timestamp === midnight)) return number;
    if (timestamp >= midnight)
      throw await notKept(
        topic,
        codec,
        `The start of ${date}`,
        () => `For the rest, run varve backfill --dates ${date}:`,
      );
    isAfterEarlier = true;
  }
  throw await notKept(topic, codec, date);
}
