import type { RlpWriter } from "./rlp.ts";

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

/** Whether `root` is that of the Merkle-Patricia trie from RLP(index) to what `writeValue(index)` writes. */
export function hasRoot(rlp: RlpWriter, root: string, count: number, writeValue: (index: number) => void): boolean {
  // In key order, index 0 (0x80) comes after 1 to 127 and before 128 (0x8180).
  const rankOfZero = Math.min(count - 1, 127);
  const indexAt = (rank: number): number => (rank < rankOfZero ? rank + 1 : rank === rankOfZero ? 0 : rank);

  function writePath(nibbles: string, flag: number): void {
    rlp.bytes(nibbles.length % 2 ? `0x${flag + 1}${nibbles}` : `0x${flag}0${nibbles}`);
  }

  function writeChild(first: number, end: number, depth: number): void {
    const start = rlp.length;
    writeNode(first, end, depth);
    if (rlp.length - start >= 32) rlp.hash(start);
  }

  function writeBranch(first: number, end: number, depth: number): void {
    rlp.bytes(null);
    for (let nibble = 15, upper = end; nibble >= 0; nibble--) {
      let lower = upper;
      while (lower > first && keyOf(indexAt(lower - 1))[depth] === "0123456789abcdef"[nibble]) lower--;
      if (lower < upper) writeChild(lower, upper, depth + 1);
      else rlp.bytes(null);
      upper = lower;
    }
  }

  function writeNode(first: number, end: number, depth: number): void {
    const start = rlp.length;
    const lowest = keyOf(indexAt(first));
    if (end - first === 1) {
      writeValue(indexAt(first));
      rlp.string(start);
      writePath(lowest.slice(depth), 2);
    } else {
      const highest = keyOf(indexAt(end - 1));
      let shared = depth;
      while (lowest[shared] === highest[shared]) shared++;
      if (shared === depth) writeBranch(first, end, depth);
      else {
        writeChild(first, end, shared);
        writePath(lowest.slice(depth, shared), 0);
      }
    }
    rlp.list(start);
  }

  rlp.length = 0;
  if (count === 0) rlp.bytes(null);
  else writeNode(0, count, 0);
  return rlp.hashesTo(0, root);
}
