import { createHash } from "node:crypto";

export type Random = ReturnType<typeof seeded>;

/** A repeatable `Math.random`, with a few ways to draw from it. */
export function seeded(seed: number | string) {
  let pool = Buffer.alloc(0);
  let refills = 0;
  function take(count: number) {
    if (pool.length < count) {
      pool = createHash("shake128", { outputLength: count + 1024 })
        .update(`${seed}/${refills++}`)
        .digest();
    }
    const taken = pool.subarray(0, count);
    pool = pool.subarray(count);
    return taken;
  }
  const random = () => take(4).readUInt32BE() / 2 ** 32;
  /** From 0 up to, and not including, `limit`. */
  const int = (limit: number) => Math.floor(random() * limit);
  const hex = (bytes: number) => `0x${take(bytes).toString("hex")}`;
  const pick = <Item>(items: readonly Item[]) => items[int(items.length)]!;
  return Object.assign(random, { int, hex, pick });
}
