import fc from "fast-check";
import { expect, test } from "vitest";
import { parseBlocks, parseDates, parseMemory, parseShard } from "../cli/values.ts";
import { parseModel } from "../lib/catalog/model.ts";
import { UsageError } from "../lib/errors.ts";
import { batchOf, cutByBatch } from "../lib/lake/grid.ts";
import { numbersIn, subtract } from "../lib/spans.ts";
import { keysOf, parseKey } from "../lib/topics/keys.ts";

const SEEDED = { seed: 1, numRuns: 2000 };
const textOf = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 12 }).map((some) => some.join(""));

/** What a parser gives, or nothing when it refuses in the proper way. */
function tried<Value>(parse: () => Value) {
  try {
    return parse();
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
  }
}

test("amounts of memory as people write them", () => {
  expect(["500", "500MB", "1.5 gb", "2G", "512Mi", "1GiB"].map(parseMemory)).toEqual([500, 500, 1500, 2000, 537, 1074]);
  for (const text of ["", "2", "1TB", "-1GB", "50%"]) expect(tried(() => parseMemory(text))).toBeUndefined();
});

test("ranges as people write them", () => {
  expect(parseBlocks("18M:+1000")).toEqual({ start: 18_000_000, end: 18_001_000 });
  expect(parseBlocks("18_000_000:")).toEqual({ start: 18_000_000 });
  expect(parseBlocks(":1.5k")).toEqual({ end: 1500 });
  expect(parseBlocks("0x10")).toEqual({ start: 16, end: 17 });
  expect(parseBlocks("1,000:16.001m")).toEqual({ start: 1000, end: 16_001_000 });
  expect(parseDates("2024-02-28:+2")).toEqual({ start: "2024-02-28", end: "2024-03-01" });
  expect(parseDates("2024/1/5:2024-03")).toEqual({ start: "2024-01-05", end: "2024-03-01" });
  expect(parseShard("2/3")).toEqual({ index: 2, count: 3 });
});

test("fuzz: a range is refused, or is whole numbers or real dates in order", () => {
  fc.assert(
    fc.property(textOf("0", "1", "9", "99999999", ":", "+", "-", "_", ",", ".", "M", "k", "0x", " ", "e"), (text) => {
      const { start = 0, end = Number.MAX_SAFE_INTEGER } = tried(() => parseBlocks(text)) ?? {};
      return Number.isSafeInteger(start) && Number.isSafeInteger(end) && start >= 0 && start < end;
    }),
    SEEDED,
  );
  fc.assert(
    fc.property(textOf("2024", "2023-02-", "2024-02-29", "-", "/", "01", "13", "29", ":", "+", "9999999"), (text) => {
      const dates = Object.values(tried(() => parseDates(text)) ?? {}).filter(Boolean);
      return dates.every((date) => new Date(date).toISOString().startsWith(date));
    }),
    SEEDED,
  );
});

test("fuzz: a key is read back as it was written, and nothing else is read", () => {
  const hash = `0x${"ab".repeat(32)}`;
  const keys = keysOf({ number: 7, hash, transactions: 1, logs: 2, traces: 0 });
  expect(keys).toEqual([`transaction/7/${hash}/0`, `log/7/${hash}/0`, `log/7/${hash}/1`, `block/7/${hash}`]);
  fc.assert(
    fc.property(fc.constantFrom(...keys), fc.nat(90), fc.nat(2), fc.string({ maxLength: 2 }), (key, at, cut, added) => {
      const text = key.slice(0, at) + added + key.slice(at + cut);
      const parsed = parseKey(text);
      return !parsed || text.split("/").slice(0, 3).join() === [parsed.kind, parsed.number, parsed.hash].join();
    }),
    SEEDED,
  );
});

test("fuzz: a model's header is read, or refused with its file and line", () => {
  const lines = [
    "-- inputs: raw_logs",
    "-- key: a, b",
    "-- KIND: view",
    "-- kind:",
    "-- audit x: SELECT 1",
    "--   more",
    "-- audit:",
    "--",
    "",
    "SELECT 1",
    "'",
    "/*",
    ";",
  ];
  fc.assert(
    fc.property(fc.array(fc.constantFrom(...lines), { maxLength: 8 }), fc.constantFrom("\n", "\r\n"), (some, end) => {
      try {
        expect(parseModel("m.sql", some.join(end)).inputs).toContain("raw_logs");
      } catch (error) {
        expect((error as Error).message).toMatch(/^m\.sql:\d+: /);
      }
    }),
    SEEDED,
  );
});

test("spans subtract as sets do, and batches tile the chain", () => {
  const span = fc.tuple(fc.nat(60), fc.nat(15)).map(([from, size]) => ({ from, to: from + size }));
  fc.assert(
    fc.property(span, fc.array(span, { maxLength: 5 }), (whole, held) => {
      const taken = new Set(numbersIn(held));
      expect([...numbersIn(subtract(whole, held))]).toEqual(
        [...numbersIn([whole])].filter((number) => !taken.has(number)),
      );
    }),
    SEEDED,
  );
  const grid = [
    { from: 0, size: 10 },
    { from: 25, size: 4 },
  ];
  expect([...cutByBatch(grid, { from: 8, to: 30 })].map(Object.values)).toEqual([
    [8, 9, 0],
    [10, 19, 1],
    [20, 24, 2],
    [25, 28, 3],
    [29, 30, 4],
  ]);
  expect(batchOf(grid, 30)).toEqual({ from: 29, to: 32, index: 4 });
});
