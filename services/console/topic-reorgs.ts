import type { Reorg } from "../../lib/lake/records.ts";
import { REMEMBERED_REORGS } from "../../lib/status/activity.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";

const MOST_RECORDS = 20_000;

/** The reorgs that a follower in another process has written, from the tombstones near the head topic's end. */
export class TopicReorgs {
  /** Newest first. */
  found: Reorg[] = [];
  #next = 0;
  #isRetracting = false;

  /** Reads what is new since the last call. */
  async read({ head, codec }: ChainTopics): Promise<void> {
    const { readEntries } = await import("../../lib/topics/entries.ts");
    const { low, high } = await head.offsets();
    // The topic was made anew.
    if (high < this.#next) this.#next = 0;
    const from = Math.max(low, this.#next, high - MOST_RECORDS);
    if (from > this.#next) this.#isRetracting = false;
    for await (const entry of readEntries(head, codec, { from, to: high })) {
      if (!entry) continue;
      if (entry.kind === "retract") {
        // Tombstones run from the tip down, so each one deepens the reorg that the one before it began.
        const depth = this.#isRetracting ? this.found.shift()!.depth + 1 : 1;
        const { number, hash } = entry.block;
        const at = new Date(Number(entry.time)).toISOString();
        this.found = [{ at, number, hash, depth }, ...this.found].slice(0, REMEMBERED_REORGS);
      }
      this.#isRetracting = entry.kind === "retract";
      this.#next = entry.next;
    }
  }
}
