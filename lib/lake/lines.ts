import type { Dataset } from "../../schemas/dataset.ts";
import { memoized } from "../memoized.ts";

/**
 * The canonical form of rows, of which a checksum is the SHA-256: one line a row in key order, a tab between values,
 * nothing for null, and times in seconds. Free text is wrapped in U+0001, which neither hex nor JSON can hold.
 */
export const QUOTE = "\x01";

const [TAB, NEWLINE, ZERO] = [9, 10, 48];
/** Below this, a loop is faster than a call into Node. */
const SHORT_TEXT = 24;

type Writer = (row: object, lines: LineBuffer) => void;

/** Compiled for each table, since a loop over column names costs several times as much, on every row. */
const writerOf = memoized((dataset: Dataset): Writer => {
  const methods = { int: "number", timestamp: "number", bool: "flag", text: "text", json: "json" } as Record<
    string,
    string
  >;
  const steps = Object.entries(dataset.columns).map(
    ([name, { kind }]) => `lines.${methods[kind] ?? "ascii"}(row[${JSON.stringify(name)}]);`,
  );
  return new Function("row", "lines", steps.join("")) as Writer;
});

/** Writes rows straight to bytes. Joining strings would leave a kilobyte of rubbish for each row. */
export class LineBuffer {
  rows = 0;
  length = 0;
  #buffer = Buffer.allocUnsafeSlow(1 << 12);

  add(dataset: Dataset, rows: readonly object[]): void {
    const write = writerOf(dataset);
    for (const row of rows) {
      write(row, this);
      this.#buffer[this.length - 1] = NEWLINE;
    }
    this.rows += rows.length;
  }

  /** Empties the buffer. The bytes are good until the next row is added. */
  take(): { bytes: Uint8Array; rows: number } {
    const taken = { bytes: this.#buffer.subarray(0, this.length), rows: this.rows };
    this.length = this.rows = 0;
    return taken;
  }

  #room(bytes: number): Buffer {
    if (this.length + bytes >= this.#buffer.length)
      this.#buffer = Buffer.concat([this.#buffer], 2 * (this.length + bytes));
    return this.#buffer;
  }

  // Each of the rest writes one value and a tab.

  ascii(value: string | null): void {
    const size = value === null ? 0 : value.length;
    const buffer = this.#room(size);
    let at = this.length;
    if (size >= SHORT_TEXT) at += buffer.write(value!, at, size, "latin1");
    else for (let index = 0; index < size; index++) buffer[at++] = value!.charCodeAt(index);
    buffer[at] = TAB;
    this.length = at + 1;
  }

  number(value: number | null): void {
    if (value === null || value < 0 || value > 2 ** 31 - 1) {
      this.ascii(value === null ? null : `${value}`);
      return;
    }
    const buffer = this.#room(10);
    let end = this.length + 1;
    for (let bound = 10; value >= bound; bound *= 10) end++;
    for (let at = end - 1, rest = value; at >= this.length; at--, rest = (rest / 10) | 0)
      buffer[at] = ZERO + (rest % 10);
    buffer[end] = TAB;
    this.length = end + 1;
  }

  flag(value: boolean | null): void {
    this.ascii(value === null ? null : value ? "true" : "false");
  }

  json(value: string | null): void {
    if (value !== null) this.length += this.#room(3 * value.length).write(value, this.length);
    this.ascii(null);
  }

  text(value: string | null): void {
    const needsQuotes = value !== null && /^$|\p{Cc}/u.test(value);
    this.json(needsQuotes ? QUOTE + value.replaceAll(QUOTE, QUOTE + QUOTE) + QUOTE : value);
  }
}
