import { createRequire } from "node:module";

// The package's main file holds every algorithm, and each worker would load it.
const { createKeccak }: typeof import("hash-wasm") = createRequire(import.meta.url)("hash-wasm/dist/keccak.umd.min.js");

const hasher = await createKeccak(256);
export const keccak = (data: Uint8Array): Uint8Array => hasher.init().update(data).digest("binary");

/** The byte for each pair of lowercase hex digits, read as one 16-bit number; -1 for any other pair. */
const BYTES = new Int16Array(1 << 16).fill(-1);
const encoder = new TextEncoder();
let characters = new Uint8Array(1 << 12);
let pairs = new Uint16Array(characters.buffer);
for (let byte = 0; byte < 256; byte++) {
  encoder.encodeInto(byte.toString(16).padStart(2, "0"), characters);
  BYTES[pairs[0]!] = byte;
}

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
    const start = this.length;
    for (let rest = size < 56 ? 0 : size; rest > 0; rest >>>= 8) this.byte(rest & 255);
    this.byte(base + (size < 56 ? size : 55 + this.length - start));
  }

  /** `0x` text as it is, with no prefix. Buffer's own hex reader would take capitals too, and stop in silence at anything else. */
  digits(text: string): void {
    if (text.length > characters.length) {
      characters = new Uint8Array(2 * text.length);
      pairs = new Uint16Array(characters.buffer);
    }
    const end = text.length >> 1;
    let seen = encoder.encodeInto(text, characters).written === 2 * end ? 0 : -1;
    let at = this.#claim(Math.max(0, end - 1));
    const buffer = this.#buffer;
    const source = pairs;
    for (let index = 1; index < end; index++) {
      const byte = BYTES[source[index]!]!;
      seen |= byte;
      buffer[at++] = byte;
    }
    if (seen < 0) throw new MalformedError(`${JSON.stringify(text.slice(0, 80))} is not lowercase hex`);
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
    if (text !== null) this.digits(text);
    this.string(start);
  }

  /** A number, or decimal or `0x` text; null is zero. */
  integer(value: number | string | null): void {
    const start = this.length;
    if (typeof value !== "string" || value.length < 15) {
      for (let rest = Number(value), higher = 0; rest > 0; rest = higher) {
        higher = Math.floor(rest / 256);
        this.byte(rest - 256 * higher);
      }
    } else {
      const text = value[1] === "x" ? value : `0x${BigInt(value).toString(16)}`;
      this.digits(text.length % 2 ? `0x0${text.slice(2)}` : text);
      while (this.length > start && this.#buffer[this.#buffer.length - this.length] === 0) this.length--;
    }
    this.string(start);
  }

  /** Whether what was written since `position` has this hash, in lowercase hex. */
  hashesTo(position: number, expected: string): boolean {
    const digest = keccak(this.since(position));
    let same = expected.length === 66 && encoder.encodeInto(expected, characters).written === 66;
    for (let index = 0; index < 32; index++) same &&= BYTES[pairs[index + 1]!] === digest[index];
    return same;
  }
}
