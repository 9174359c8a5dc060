import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import type { ChainEvent } from "../../lib/chain/events.ts";
import type { BlockRef, Header } from "../../lib/chain/node.ts";
import { headerOf } from "../../lib/lake/runs.ts";
import type { Scratch } from "../../lib/storage/scratch.ts";
import { type Block, sizeOfBlock } from "../../schemas/raw.ts";
import { gate } from "./gate.ts";

const MOST_HELD_BYTES = 48 * 2 ** 20;

interface Waiting extends Header {
  /** In memory, or the path of a temporary file. */
  rows: Block | string;
  bytes: number;
}

/**
 * What the head topic is to the gate when there is no broker: the emitted blocks that are not in the lake yet. They
 * go to temporary files once memory has its share, so a lag of hours costs disk alone.
 */
export class WaitingRoom {
  safe?: BlockRef;
  /** The first block that the stream has emitted, and the last. */
  first?: number;
  tip = -1;
  /** Counts the events, and the moments at which the stream was idle. */
  changes = 0;
  hasEnded = false;
  #wake = (): void => {};
  #highest = -1;
  readonly #scratch: Scratch;
  readonly #blocks = new Map<number, Waiting>();
  #heldBytes = 0;

  constructor(scratch: Scratch) {
    this.#scratch = scratch;
  }

  hashAt(number: number): string | undefined {
    return this.#blocks.get(number)?.hash;
  }

  wasRetracted(number: number): boolean {
    return number > this.tip && number <= this.#highest;
  }

  /** For the one reader beside the gate. */
  async changed(since: number): Promise<void> {
    if (this.changes === since) await new Promise<void>((resolve) => (this.#wake = resolve));
  }

  #note(event?: ChainEvent): void {
    if (event?.kind === "safe") this.safe = event.block;
    else if (event) this.tip = event.kind === "reorg" ? event.ancestor.number : event.block.header.block_number;
    if (event?.kind === "block") this.first ??= this.tip;
    this.#highest = Math.max(this.#highest, this.tip);
    this.changes++;
    this.#wake();
  }

  blockAt(number: number): Block | undefined {
    const rows = this.#blocks.get(number)?.rows;
    return typeof rows === "string" ? deserialize(readFileSync(rows)) : rows;
  }

  #admit(block: Block): Waiting {
    const size = sizeOfBlock(block);
    const fits = this.#heldBytes + size <= MOST_HELD_BYTES;
    const waiting = { ...headerOf(block), rows: fits ? block : this.#scratch.path("block"), bytes: fits ? size : 0 };
    if (typeof waiting.rows === "string") writeFileSync(waiting.rows, serialize(block));
    this.#heldBytes += waiting.bytes;
    this.#blocks.set(waiting.number, waiting);
    return waiting;
  }

  #release({ number, rows, bytes }: Waiting): void {
    if (typeof rows === "string") rmSync(rows);
    this.#heldBytes -= bytes;
    this.#blocks.delete(number);
  }

  /** The final blocks of `events`. Each leaves the room once `isNeeded` says that no other reader wants it. */
  async *gate(
    events: AsyncIterable<ChainEvent | undefined>,
    until?: number,
    isNeeded = (_: number) => false,
  ): AsyncGenerator<Block | undefined> {
    const room = this;
    async function* admitted(): AsyncGenerator<ChainEvent<Waiting> | undefined> {
      for await (const event of events) {
        room.#note(event);
        yield event?.kind === "block" ? { kind: "block", block: room.#admit(event.block) } : event;
      }
    }
    // After an outage the stream starts again from the lake.
    for (const block of this.#blocks.values()) this.#release(block);
    for await (const final of gate(admitted(), { until, drop: (block) => this.#release(block) })) {
      yield final && this.blockAt(final.number);
      if (final) this.#releaseThrough(final.number, isNeeded);
    }
  }

  #releaseThrough(last: number, isNeeded: (number: number) => boolean): void {
    for (const block of this.#blocks.values()) {
      if (block.number > last || isNeeded(block.number)) return;
      this.#release(block);
    }
  }

  end(): void {
    this.hasEnded = true;
    this.#note();
  }
}
