import type { ChainEvent, Emitted, Position } from "../../lib/chain/events.ts";
import { emittedOf } from "../../lib/chain/events.ts";
import type { BlockRef, Finality } from "../../lib/chain/node.ts";
import type { Block } from "../../schemas/raw.ts";

export type FollowerEvent = ChainEvent<Block, Emitted>;

/** Enough final hashes to say where a failure of finality began, nearly always. */
const REMEMBERED_FINALS = 4096;

/** What the follower has said so far. Each method changes it and gives the event that tells consumers the same. */
export class EmittedChain {
  readonly finality: Finality;
  readonly #unsafe: Emitted[];
  #finals: BlockRef[];
  #first: number;

  constructor({ first, safe, unsafe }: Position, finality: Finality) {
    this.finality = finality;
    this.#first = first;
    this.#finals = safe ? [safe] : [];
    this.#unsafe = [...unsafe];
  }

  get safe(): BlockRef | undefined {
    return this.#finals.at(-1);
  }

  get tip(): number {
    return this.#first + this.#unsafe.length - 1;
  }

  /** The lowest block whose hash is known. */
  get floor(): number {
    return this.#finals[0]?.number ?? this.#first;
  }

  hashAt(number: number): string | undefined {
    return (number < this.#first ? this.#finals[number - this.floor] : this.#unsafe[number - this.#first])?.hash;
  }

  contradicts({ number, hash }: BlockRef): boolean {
    return (this.hashAt(number) ?? hash) !== hash;
  }

  add(block: Block): FollowerEvent {
    this.#unsafe.push(emittedOf(block.header));
    return { kind: "block", block };
  }

  retractAbove(ancestor: BlockRef): FollowerEvent {
    return { kind: "reorg", ancestor, orphans: this.#unsafe.splice(ancestor.number + 1 - this.#first).reverse() };
  }

  /** Gives no event when safeHeight would not rise. */
  *finalize(number: number): Generator<FollowerEvent> {
    if (number < this.#first || number > this.tip) return;
    this.#finals = this.#finals.concat(this.#unsafe.splice(0, number + 1 - this.#first));
    if (this.#finals.length > 2 * REMEMBERED_FINALS) this.#finals = this.#finals.slice(-REMEMBERED_FINALS);
    this.#first = number + 1;
    yield { kind: "safe", block: { number, hash: this.safe!.hash } };
  }
}
