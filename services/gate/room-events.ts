import type { BlockRef } from "../../lib/chain/node.ts";
import { type Cursor, type CursorEvent, DroppedBlockError } from "../../lib/consumer/cursor.ts";
import { type History, lakeEvents } from "../../lib/consumer/history.ts";
import { storedHash } from "../../lib/lake/source-check.ts";
import type { Span } from "../../lib/spans.ts";
import type { WaitingRoom } from "./waiting-room.ts";

/** Each step compares what a reader holds with the lake and the room as they are now, so it cannot miss an event. */
class Reader {
  next: number;
  /** Consecutive blocks, through the reader's last. Only the first can be known to be final. */
  #held: BlockRef[];
  #safe = -1;
  readonly #history: History;
  readonly #room?: WaitingRoom;

  constructor(history: History, room: WaitingRoom | undefined, after: Cursor | undefined) {
    this.#history = history;
    this.#room = room;
    this.#held = after ? [after] : [];
    this.next = after ? after.number + 1 : 0;
  }

  async #hashAt(number: number): Promise<string | undefined> {
    return this.#room?.hashAt(number) ?? storedHash(this.#history.lake, number);
  }

  /** After a restart the stream climbs from the lake again. A block that it has yet to reach is given the benefit. */
  async #isGone({ number, hash }: BlockRef): Promise<boolean> {
    if (number <= this.#safe) return false;
    const standing = await this.#hashAt(number);
    return standing ? standing !== hash : (this.#room?.wasRetracted(number) ?? false);
  }

  async *retract(): AsyncGenerator<CursorEvent> {
    const orphans: BlockRef[] = [];
    while (this.#held.length > 0 && (await this.#isGone(this.#held.at(-1)!))) orphans.push(this.#held.pop()!);
    if (orphans.length === 0) return;
    const ancestor = this.#held.at(-1);
    if (!ancestor) throw new DroppedBlockError(orphans[0]!);
    this.next = ancestor.number + 1;
    yield { kind: "reorg", ancestor, orphans, cursor: ancestor };
  }

  /** The room's next block, or else as many as the lake has. */
  async *advance(signal: AbortSignal): AsyncGenerator<CursorEvent> {
    const block = this.#room?.blockAt(this.next);
    if (block) {
      const last = this.#held.at(-1);
      if (last && last.hash !== block.header.parent_hash) {
        // A reorg since the last look is for the next one to undo.
        if (await this.#isGone(last)) return;
        throw new DroppedBlockError(last);
      }
      const cursor = { number: this.next++, hash: block.header.block_hash };
      this.#held.push(cursor);
      yield { kind: "block", block, cursor };
      return;
    }
    for await (const event of lakeEvents(this.#history, this.next, signal)) {
      const last = this.#held.at(-1);
      const follows = last && event.kind === "block" && event.cursor.number === last.number + 1;
      if (follows && event.block.header.parent_hash !== last.hash) throw new DroppedBlockError(last);
      [this.#held, this.next, this.#safe] = [[event.cursor], event.cursor.number + 1, event.cursor.number];
      yield event;
    }
  }

  async *finalize(): AsyncGenerator<CursorEvent> {
    const height = Math.max(this.#room?.safe?.number ?? -1, this.#history.lake.plan.held.at(-1)?.to ?? -1);
    const at = this.#held.findLastIndex(({ number }) => number <= height);
    const final = this.#held[at];
    if (!final || final.number <= this.#safe || (await this.#hashAt(final.number)) !== final.hash) return;
    [this.#held, this.#safe] = [this.#held.slice(at), final.number];
    yield { kind: "safe", block: final, cursor: this.#held.at(-1)! };
  }

  /** Passes over blocks that neither the lake nor the stream has, if later ones are at hand. */
  skip(): Span | undefined {
    const first = this.#room?.first ?? Number.POSITIVE_INFINITY;
    const later = Math.min(first, this.#history.lake.plan.held.find(({ from }) => from > this.next)?.from ?? first);
    if (later <= this.next || !Number.isFinite(later)) return undefined;
    const gap = { from: this.next, to: later - 1 };
    [this.#held, this.next] = [[], later];
    return gap;
  }
}

/**
 * What `chainEvents` is when there is no broker: the lake, then the blocks that wait at the gate. It reads at its own
 * pace, so a slow or absent reader holds nothing up. With no room it ends where the lake does.
 */
export async function* roomEvents(
  history: History,
  room: WaitingRoom | undefined,
  after: Cursor | undefined,
  onSkip: (gap: Span) => void,
  signal: AbortSignal,
): AsyncGenerator<CursorEvent | undefined> {
  const reader = new Reader(history, room, after);
  for (; ; signal.throwIfAborted()) {
    const changes = room?.changes ?? 0;
    yield* reader.retract();
    const wanted = reader.next;
    yield* reader.advance(signal);
    yield* reader.finalize();
    if (reader.next > wanted || (room && room.changes !== changes)) continue;
    const gap = reader.skip();
    if (gap) {
      onSkip(gap);
      continue;
    }
    yield undefined;
    if (!room || (room.hasEnded && room.changes === changes)) return;
    await room.changed(changes);
  }
}
