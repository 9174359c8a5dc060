import { locate } from "../lake/plan.ts";
import { storedHash } from "../lake/source-check.ts";
import type { Span } from "../spans.ts";
import { firstBlock, seek } from "../topics/tail.ts";
import { type Cursor, type CursorEvent, DroppedBlockError } from "./cursor.ts";
import { type History, lakeEvents } from "./history.ts";
import { backfillAdvice, checkOffset, firstBlockOn, notKept, type Start } from "./start.ts";
import { announce, type Place, type TopicSource, topicEvents } from "./topic-events.ts";

export interface EventSource extends TopicSource {
  history?: History;
  /** With this, the lake is read as far as it goes, and blocks that neither it nor the topic has are passed over. */
  onSkip?(gap: Span): void;
}

type Events<Result = void> = AsyncGenerator<CursorEvent | undefined, Result>;

/** Whether the cursor's offset is still in the topic, and the topic is still the one that it came from. */
async function isStillAt({ topic }: EventSource, { offset, time }: Cursor): Promise<boolean> {
  const { low, high } = await topic.offsets();
  if (offset === undefined || offset <= low || offset > high) return false;
  for await (const [record] of topic.read({ from: offset - 1, to: offset, fetchBytes: 1 }))
    if (record) return record.time === time;
  return false;
}

async function* fromLake({ history, signal }: EventSource, place: Place, before?: number): Events {
  if (!history) return;
  const { last, next = 0 } = place;
  await history.lake.refresh();
  const stored = last && (await storedHash(history.lake, last.number));
  if (last && stored) {
    if (stored !== last.hash) throw new DroppedBlockError(last);
    yield* announce(last, place);
  }
  for await (const event of lakeEvents(history, next, signal, before)) {
    Object.assign(place, { last: event.cursor, next: event.cursor.number + 1, safe: event.cursor.number });
    yield event;
  }
}

/** Ends with the next block that the topic has after a gap, or that a backfill has stored while the topic was silent. */
async function* fromTopic(source: EventSource, place: Place): Events<number> {
  const { topic, codec, history, onSkip } = source;
  const { next = 0 } = place;
  const events = topicEvents(source, await seek(topic, codec, ({ number }) => number < next), place, false);
  for (;;) {
    const step = await events.next();
    if (step.done) return step.value;
    yield step.value;
    const isWaiting = !step.value && place.next === next;
    if (isWaiting && onSkip && history && locate(history.lake.plan, next)) return next;
  }
}

/** Sets `place` to where `start` says, and reads on from there if that is an offset. */
async function* begin(source: EventSource, place: Place, start?: Start | { after: Cursor }): Events {
  const { topic, codec, history } = source;
  if (!start) yield* topicEvents(source, (await topic.offsets()).low, place, false);
  else if ("block" in start) place.next = start.block;
  else if ("date" in start) place.next = await firstBlockOn(topic, codec, start.date, history?.lake);
  else if ("offset" in start) {
    await checkOffset(topic, codec, start.offset);
    yield* topicEvents(source, start.offset, place, false);
  } else {
    [place.last, place.next] = [start.after, start.after.number + 1];
    if (await isStillAt(source, start.after)) yield* topicEvents(source, start.after.offset!, place, true);
  }
}

/**
 * Whole blocks, reorgs and safe heights, from the lake and then the topic, with no gap and no block twice. `undefined`
 * says that it has caught up.
 */
export async function* chainEvents(source: EventSource, start?: Start | { after: Cursor }): Events {
  const { topic, codec, history, onSkip } = source;
  const place: Place = { safe: -1 };
  yield* begin(source, place, start);
  for (;;) {
    const { low, high } = await topic.offsets();
    const oldest = (await firstBlock(topic, codec, low, high))?.header.block_number ?? Number.POSITIVE_INFINITY;
    yield* fromLake(source, place, onSkip ? undefined : oldest);
    // Past a hole in the lake, the lake itself may go on sooner than the topic begins.
    const laterInLake = history?.lake.plan.held.find(({ from }) => from > place.next!)?.from ?? oldest;
    const available = onSkip && laterInLake < oldest ? laterInLake : yield* fromTopic(source, place);

    const wanted = place.next!;
    yield* fromLake(source, place, available);
    if (place.next !== wanted || available === wanted) continue;
    if (!onSkip) {
      const advice = `${backfillAdvice(wanted, available)}${history ? "" : ", and give this consumer the lake"}.`;
      throw await notKept(topic, codec, `Block ${wanted}`, () => advice);
    }
    onSkip({ from: wanted, to: available - 1 });
    [place.last, place.next] = [undefined, available];
  }
}
