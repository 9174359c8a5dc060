import type { RlpWriter } from "./rlp.ts";

const EMPTY = 0x80;
const keys: string[] = [];

/** The nibbles of RLP(index). */
function keyOf(index: number): string {
  for (let next = keys.length; next <= index; next++) {
    const digits = next.toString(16);
    const bytes = digits.length % 2 ? `0${digits}` : digits;
    keys.push(next === 0 ? "80" : next < 128 ? bytes : `8${bytes.length / 2}${bytes}`);
  }
  return keys[index]!;
}

/** The Merkle-Patricia trie from RLP(index) to what `writeValue(index)` writes. Ranks count its keys in their order. */
class Trie {
  readonly #rlp: RlpWriter;
  readonly #writeValue: (index: number) => void;
  readonly #rankOfZero: number;

  constructor(rlp: RlpWriter, count: number, writeValue: (index: number) => void) {
    this.#rlp = rlp;
    this.#writeValue = writeValue;
    // Index 0 (0x80) comes after 1 to 127 and before 128 (0x8180).
    this.#rankOfZero = Math.min(count - 1, 127);
  }

  #indexAt(rank: number): number {
    return rank < this.#rankOfZero ? rank + 1 : rank === this.#rankOfZero ? 0 : rank;
  }

  #writePath(nibbles: string, flag: number): void {
    this.#rlp.bytes(nibbles.length % 2 ? `0x${flag + 1}${nibbles}` : `0x${flag}0${nibbles}`);
  }

  #writeBranch(first: number, end: number, depth: number): void {
    this.#rlp.byte(EMPTY);
    for (let nibble = 15, upper = end; nibble >= 0; nibble--) {
      let lower = upper;
      while (lower > first && keyOf(this.#indexAt(lower - 1))[depth] === "0123456789abcdef"[nibble]) lower--;
      if (lower < upper) this.write(lower, upper, depth + 1);
      else this.#rlp.byte(EMPTY);
      upper = lower;
    }
  }

  /** Writes the node over ranks `first` to `end`, or below the root its hash, unless it is shorter than one. */
  write(first: number, end: number, depth: number): void {
    const rlp = this.#rlp;
    const start = rlp.length;
    const lowest = keyOf(this.#indexAt(first));
    if (end - first === 1) {
      this.#writeValue(this.#indexAt(first));
      rlp.string(start);
      this.#writePath(lowest.slice(depth), 2);
    } else {
      const highest = keyOf(this.#indexAt(end - 1));
      let shared = depth;
      while (lowest[shared] === highest[shared]) shared++;
      if (shared === depth) this.#writeBranch(first, end, depth);
      else {
        this.write(first, end, shared);
        this.#writePath(lowest.slice(depth, shared), 0);
      }
    }
    rlp.list(start);
    if (depth > 0 && rlp.length - start >= 32) rlp.hash(start);
  }
}

export function hasRoot(rlp: RlpWriter, root: string, count: number, writeValue: (index: number) => void): boolean {
  rlp.length = 0;
  if (count === 0) rlp.byte(EMPTY);
  else new Trie(rlp, count, writeValue).write(0, count, 0);
  return rlp.hashesTo(0, root);
}
