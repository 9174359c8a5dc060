import { createKeccak } from "hash-wasm";

const hasher = await createKeccak(256);
export const keccak = (data: Uint8Array): Uint8Array => hasher.init().update(data).digest("binary");

/** Anything but a lowercase hex digit maps to a value that no byte has. */
const DIGITS = new Int16Array(128).fill(-1);
for (let digit = 0; digit < 16; digit++) DIGITS[digit.toString(16).charCodeAt(0)] = digit;

export class MalformedError extends Error {}

/**
 * Writes RLP from the last item to the first, so that a list's length is known when its prefix is due and nothing
 * is copied. A position is the `length` at some earlier moment.
 */
export class RlpWriter {
  #buffer = Buffer.allocUnsafeSlow(1 << 16);
  length = 0;

  /** Makes room at the front, and gives its offset. */
  #claim(size: number): number {
    if (this.length + size > this.#buffer.length) {
      const larger = Buffer.allocUnsafeSlow(2 * (this.length + size));
      larger.set(this.since(0), larger.length - this.length);
      this.#buffer = larger;
    }
    this.length += size;
    return this.#buffer.length - this.length;
  }

  #prefix(base: number, size: number): void {
    if (size < 56) return this.byte(base + size);
    const start = this.length;
    for (let rest = size; rest > 0; rest >>>= 8) this.byte(rest & 255);
    this.byte(base + 55 + this.length - start);
  }

  #digits(text: string): void {
    let at = this.#claim(Math.max(0, text.length - 2) >> 1);
    const buffer = this.#buffer;
    let seen = text.length & 1 ? -1 : 0;
    for (let index = 2; index < text.length - 1; index += 2) {
      const high = text.charCodeAt(index);
      const low = text.charCodeAt(index + 1);
      const byte = (DIGITS[high & 127]! << 4) | DIGITS[low & 127]!;
      seen |= byte | ((high | low) << 1);
      buffer[at++] = byte;
    }
    if (seen & ~255) throw new MalformedError(`${JSON.stringify(text.slice(0, 80))} is not lowercase hex`);
  }

  /** What was written since `position`. The view is good until the next write. */
  since(position: number): Uint8Array {
    const buffer = this.#buffer;
    return new Uint8Array(buffer.buffer, buffer.length - this.length, this.length - position);
  }

  byte(value: number): void {
    const at = this.#claim(1);
    this.#buffer[at] = value;
  }

  /** Turns what was written since `position` into one string. */
  string(position: number): void {
    const size = this.length - position;
    if (size !== 1 || this.#buffer[this.#buffer.length - this.length]! >= 0x80) this.#prefix(0x80, size);
  }

  /** Turns what was written since `position` into one list. */
  list(position: number): void {
    this.#prefix(0xc0, this.length - position);
  }

  each<Item>(items: readonly Item[], write: (item: Item) => void): void {
    const start = this.length;
    for (let index = items.length - 1; index >= 0; index--) write(items[index]!);
    this.list(start);
  }

  /** Replaces what was written since `position` with its hash, as a string. */
  hash(position: number): void {
    const digest = keccak(this.since(position));
    this.length = position;
    const at = this.#claim(32);
    this.#buffer.set(digest, at);
    this.byte(0xa0);
  }

  /** `0x` text; null is the empty string. */
  bytes(text: string | null): void {
    const start = this.length;
    if (text !== null) this.#digits(text);
    this.string(start);
  }

  /** A number, or decimal or `0x` text; null is zero. */
  integer(value: number | string | null): void {
    const start = this.length;
    if (typeof value !== "string" || value.length < 15) {
      for (let rest = Number(value); rest > 0; rest = Math.floor(rest / 256)) this.byte(rest % 256);
    } else {
      const text = value[1] === "x" ? value : `0x${BigInt(value).toString(16)}`;
      this.#digits(text.length % 2 ? `0x0${text.slice(2)}` : text);
      while (this.length > start && this.#buffer[this.#buffer.length - this.length] === 0) this.length--;
    }
    this.string(start);
  }

  /** Whether what was written since `position` has this hash. */
  hashesTo(position: number, expected: string): boolean {
    return hasher.init().update(this.since(position)).digest("hex") === expected.slice(2);
  }
}
