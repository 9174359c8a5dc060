import { ZeroHash } from "ethers";
import { type Log, type Mined, makeBlock } from "./blocks.ts";
import { type Random, seeded } from "./random.ts";

export { type Log, type Mined, quantity, TRANSFER, transferLog } from "./blocks.ts";

export interface ChainOptions {
  seed?: number | string;
  chainId?: number;
  /** Block 0 lies at the start of this UTC date. */
  start?: string;
  blocksPerDay?: number;
  /** A block's time in seconds, in place of `start` and `blocksPerDay`. */
  timestampOf?(number: number): number;
  /** About how many random transactions a block has. One block in seven has none. */
  transactions?: number;
  /** Plants a transaction for each list of logs. Asked whenever a block above 0 is mined, so again after a reorg. */
  logsOf?(number: number, random: Random): Log[][] | undefined;
}

/** A simulated Prague chain. The same options and the same steps give the same blocks. */
export class Chain {
  readonly chainId: number;
  readonly random: Random;
  readonly users: string[];
  readonly tokens: string[];
  /** The canonical chain, by number. */
  readonly blocks: Mined[] = [];
  /** Every block ever mined, the displaced ones too. */
  readonly byHash = new Map<string, Mined>();
  /** Nothing stops a reorg from reaching below it: that is how a test makes finality fail. */
  finalized = 0;
  readonly #options: ChainOptions;

  constructor(options: ChainOptions = {}) {
    this.#options = options;
    this.chainId = options.chainId ?? 31339;
    this.random = seeded(options.seed ?? 1);
    this.users = Array.from({ length: 12 }, () => this.random.hex(20));
    this.tokens = Array.from({ length: 3 }, () => this.random.hex(20));
    this.mine();
  }

  /** The number of the last block. */
  get head() {
    return this.blocks.length - 1;
  }

  mine(count = 1) {
    const { transactions = 3, logsOf } = this.#options;
    for (let mined = 0; mined < count; mined++) {
      const number = this.blocks.length;
      const quiet = number === 0 || transactions === 0 || this.random.int(7) === 0;
      const next = makeBlock(this, {
        number,
        parentHash: this.blocks.at(-1)?.block.hash ?? ZeroHash,
        timestamp: this.#timestampOf(number),
        transactions: quiet ? 0 : 1 + this.random.int(2 * transactions),
        planted: number === 0 ? [] : (logsOf?.(number, this.random) ?? []),
      });
      this.blocks.push(next);
      this.byHash.set(next.block.hash, next);
    }
    return this;
  }

  finalize() {
    this.finalized = this.head;
    return this;
  }

  /** Replaces the top `depth` blocks with `length` new ones, and returns the displaced blocks, oldest first. */
  reorg(depth: number, length = depth) {
    if (depth > this.head) throw new RangeError(`A reorg of depth ${depth} would displace block 0.`);
    const displaced = this.blocks.splice(this.blocks.length - depth);
    this.mine(length);
    return displaced;
  }

  /** Makes a displaced branch canonical again, with any ancestors displaced since, and returns what it displaces. */
  restore(displaced: readonly Mined[]) {
    if (displaced.length === 0) return [];
    const branch: Mined[] = [];
    let cursor = displaced.at(-1)!;
    while (!this.isCanonical(cursor)) {
      branch.unshift(cursor);
      cursor = this.byHash.get(cursor.block.parentHash)!;
    }
    return this.blocks.splice(Number(cursor.block.number) + 1, Infinity, ...branch);
  }

  isCanonical({ block }: Mined) {
    return this.blocks[Number(block.number)]?.block.hash === block.hash;
  }

  #timestampOf(number: number) {
    const { timestampOf, start = "2024-01-01", blocksPerDay = 20 } = this.#options;
    return timestampOf?.(number) ?? Date.parse(start) / 1000 + Math.floor((number * 86_400) / blocksPerDay);
  }
}
