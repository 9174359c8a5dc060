import type { BlockRef } from "../chain/node.ts";
import { storedHash } from "../lake/source-check.ts";
import type { Span } from "../spans.ts";
import type { Codec } from "../topics/codec.ts";
import { blockOf, readEntries } from "../topics/entries.ts";
import { firstBlock, seek } from "../topics/tail.ts";
import type { Topic } from "../topics/topic.ts";
import { type Cursor, type CursorEvent, DroppedBlockError } from "./cursor.ts";
import { type History, lakeEvents } from "./history.ts";
import { backfillAdvice, checkOffset, firstBlockOn, notKept, type Start } from "./start.ts";

export interface EventSource {
  topic: Topic;
  codec: Codec;
  isFinal: boolean;
  history?: History;
  /** With this, the lake is read as far as it goes, and blocks that neither it nor the topic has are passed over. */
  onSkip?(gap: Span): void;
  signal: AbortSignal;
}

/** Where a reading stands: the next block that is wanted, and the block before it if the consumer has that. */
interface Place {
  next?: number;
  last?: Cursor;
}

async function isStillAt({ topic }: EventSource, { offset, time }: Cursor): Promise<boolean> {
  const { low, high } = await topic.offsets();
  if (offset === undefined || offset <= low || offset > high) return false;
  for await (const [record] of topic.read({ from: offset - 1, to: offset, fetchBytes: 1 }))
    if (record) return record.time === time;
  return false;
}

/**
 * The topic's events from an offset. Until the reading `isJoined` to what the consumer holds, records that it has had
 * or must not get are passed over. It ends, with the topic's next block, if that lies beyond the wanted one.
 */
async function* topicEvents(
  source: EventSource,
  from: number,
  place: Place,
  isJoined: boolean,
): AsyncGenerator<CursorEvent | undefined, number> {
  const { topic, codec, isFinal, signal } = source;
  /** Nothing below a consumer's first block is ever given to it. */
  const floor = place.last ? 0 : (place.next ?? 0);
  let orphans: BlockRef[] = [];
  let delayedSafe: BlockRef | undefined;
  let isOnOtherBranch = false;

  for await (const entry of readEntries(topic, codec, { from, signal })) {
    if (!entry) {
      yield undefined;
      continue;
    }
    const at = (block: BlockRef): Cursor =>
      (place.last = { number: block.number, hash: block.hash, offset: entry.next, time: entry.time });
    if (entry.kind === "retract") {
      if (isJoined && entry.block.number >= floor && entry.block.number <= place.last!.number)
        orphans.push(entry.block);
    } else if (entry.kind === "safe") {
      const { number, hash } = entry.block;
      const { last } = place;
      if (!isJoined && last && (number === last.number ? hash !== last.hash : number > last.number && isOnOtherBranch))
        throw new DroppedBlockError(last);
      if (orphans.length > 0) delayedSafe = entry.block;
      else if (last && number >= floor && (isJoined || number === last.number))
        yield { kind: "safe", block: entry.block, cursor: isJoined ? at(last) : last };
    } else {
      const { block_number: number, block_hash: hash, parent_hash } = entry.header;
      const parent = { number: number - 1, hash: parent_hash };
      if (number < (isJoined ? floor : (place.next ?? 0))) continue;
      if (orphans.length > 0) {
        // It has no offset: a consumer that resumes from it finds the branch that stands by its hash.
        place.last = parent;
        yield { kind: "reorg", ancestor: parent, orphans, cursor: parent };
        orphans = [];
      } else if (place.next !== undefined && number > place.next && !isOnOtherBranch) return number;
      else if (place.last && parent_hash !== place.last.hash) {
        if (isJoined || isFinal) throw new DroppedBlockError(place.last);
        isOnOtherBranch = true;
        continue;
      }
      [isJoined, isOnOtherBranch, place.next] = [true, false, number + 1];
      const cursor = at({ number, hash });
      yield { kind: "block", block: blockOf(topic, codec, entry), cursor };
      const safe = isFinal ? { number, hash } : delayedSafe;
      if (safe) yield { kind: "safe", block: safe, cursor };
      delayedSafe = undefined;
    }
  }
  throw new Error("a reading with no end has ended");
}

async function* fromLake(history: History, place: Place, before?: number): AsyncGenerator<CursorEvent> {
  const { last } = place;
  await history.lake.refresh();
  if (last && ((await storedHash(history.lake, last.number)) ?? last.hash) !== last.hash)
    throw new DroppedBlockError(last);
  for await (const event of lakeEvents(history, place.next!, before)) {
    [place.last, place.next] = [event.cursor, event.cursor.number + 1];
    yield event;
  }
}

/** Whole blocks, reorgs and safe heights, from the lake and then the topic, with no gap and nothing twice. `undefined` says that it has caught up. */
export async function* chainEvents(
  source: EventSource,
  start?: Start | { after: Cursor },
): AsyncGenerator<CursorEvent | undefined> {
  const { topic, codec, history } = source;
  const takesWhatThereIs = source.onSkip !== undefined;
  const place: Place = {};
  if (!start || "offset" in start) {
    if (start) await checkOffset(topic, codec, start.offset);
    yield* topicEvents(source, start?.offset ?? (await topic.offsets()).low, place, false);
  } else if ("after" in start) {
    [place.last, place.next] = [start.after, start.after.number + 1];
    if (await isStillAt(source, start.after)) yield* topicEvents(source, start.after.offset!, place, true);
  } else place.next = "block" in start ? start.block : await firstBlockOn(topic, codec, start.date, history?.lake);

  for (;;) {
    const { low, high } = await topic.offsets();
    const oldest = (await firstBlock(topic, codec, low, high))?.header.block_number;
    if (history) yield* fromLake(history, place, takesWhatThereIs ? undefined : oldest);
    const nextStored = history?.lake.plan.held.find(({ from }) => from > place.next!)?.from;
    let available =
      takesWhatThereIs && !(oldest! <= place.next!) && nextStored! < (oldest ?? Number.POSITIVE_INFINITY)
        ? nextStored!
        : undefined;
    available ??= yield* topicEvents(
      source,
      await seek(topic, codec, ({ number }) => number < place.next!),
      place,
      false,
    );

    const wanted = place.next!;
    if (history) yield* fromLake(history, place, available);
    if (place.next! > wanted) continue;
    if (!takesWhatThereIs) {
      throw await notKept(
        topic,
        codec,
        `Block ${wanted}`,
        () => `${backfillAdvice(wanted, available)}${history ? "" : ", and give this consumer the lake"}.`,
      );
    }
    source.onSkip!({ from: wanted, to: available - 1 });
    [place.last, place.next] = [undefined, available];
  }
}
