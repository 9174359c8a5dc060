import type { BlockRef } from "../../lib/chain/node.ts";
import { type Cursor, type CursorEvent, DroppedBlockError } from "../../lib/consumer/cursor.ts";
import { type History, lakeEvents } from "../../lib/consumer/history.ts";
import { storedHash } from "../../lib/lake/source-check.ts";
import type { Span } from "../../lib/spans.ts";
import type { WaitingRoom } from "./waiting-room.ts";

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
  const { lake } = history;
  /** What the reader holds that is not known to be final, or else its last block. */
  let held: BlockRef[] = after ? [after] : [];
  let next = after ? after.number + 1 : 0;
  let safe = -1;
  const hashOf = async (number: number): Promise<string | undefined> =>
    room?.hashAt(number) ?? (await storedHash(lake, number));

  for (; ; signal.throwIfAborted()) {
    const changes = room?.changes;
    const wanted = next;
    const orphans: BlockRef[] = [];
    const isRetracted = async ({ number, hash }: BlockRef): Promise<boolean> =>
      number > safe && ((await hashOf(number)) ?? (room?.wasRetracted(number) ? "" : hash)) !== hash;
    while (held.length > 0 && (await isRetracted(held.at(-1)!))) orphans.push(held.pop()!);
    if (orphans.length > 0) {
      const ancestor = held.at(-1);
      if (!ancestor) throw new DroppedBlockError(orphans[0]!);
      next = ancestor.number + 1;
      yield { kind: "reorg", ancestor, orphans, cursor: ancestor };
      continue;
    }

    for await (const event of room?.hashAt(next) ? [] : lakeEvents(history, next)) {
      [held, next, safe] = [[event.cursor], event.cursor.number + 1, event.cursor.number];
      yield event;
    }
    const block = room?.blockAt(next);
    if (block && block.header.parent_hash === (held.at(-1)?.hash ?? block.header.parent_hash)) {
      const cursor = { number: next++, hash: block.header.block_hash };
      held.push(cursor);
      yield { kind: "block", block, cursor };
    } else if (block && room!.changes === changes) throw new DroppedBlockError(held.at(-1)!);

    const final = held[Math.min(room?.safe?.number ?? -1, next - 1) - held[0]?.number!];
    if (final && final.number > safe && (await hashOf(final.number)) === final.hash) {
      [held, safe] = [held.slice(held.indexOf(final)), final.number];
      yield { kind: "safe", block: final, cursor: held.at(-1)! };
    }
    if (next > wanted) continue;

    const later = Math.min(
      lake.plan.held.find(({ from }) => from > next)?.from ?? Number.POSITIVE_INFINITY,
      room?.first ?? Number.POSITIVE_INFINITY,
    );
    if (later > next && Number.isFinite(later)) {
      onSkip({ from: next, to: later - 1 });
      [held, next] = [[], later];
      continue;
    }
    yield undefined;
    if (!room || (room.hasEnded && room.changes === changes)) return;
    await room.changed(changes!);
  }
}
