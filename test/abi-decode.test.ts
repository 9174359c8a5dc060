import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { AbiCoder, EventFragment, Interface } from "ethers/abi";
import { id } from "ethers/hash";
import fc from "fast-check";
import { expect, test } from "vitest";
import { compileEvent } from "../lib/abi/decode.ts";
import { parseAbi, parseEvent } from "../lib/abi/load.ts";
import { eventTables } from "../lib/abi/tables.ts";
import { transfersOf } from "../lib/abi/transfers.ts";
import { describeWith, SHARED } from "./support/needs.ts";

const ALICE = `0x${"a1".repeat(20)}`;
const MAX = 2n ** 256n - 1n;
const word = (value) => BigInt.asUintN(256, BigInt(value)).toString(16).padStart(64, "0");
const words = (...values) => `0x${values.map(word).join("")}`;

function logOf({ topics, data = "0x", address = ALICE }) {
  const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = topics;
  return { block_number: 0, address, topic0, topic1, topic2, topic3, data };
}

/** ethers reads `anonymous` from JSON only. */
function interfaceOf(line) {
  const entry = JSON.parse(EventFragment.from(line.replace(/ anonymous$/, "")).format("json"));
  return new Interface([{ ...entry, anonymous: line.endsWith(" anonymous") }]);
}

/** The log that a contract would emit, encoded by ethers. */
function emit(line, values) {
  const abi = interfaceOf(line);
  return logOf(abi.encodeEventLog(abi.fragments[0], values));
}

/** A value as ethers decodes it, in varve's representation. */
function plain(type, value) {
  if (value.hash && type.indexed) return value.hash;
  if (type.isArray()) return [...value].map((element) => plain(type.arrayChildren, element));
  if (type.isTuple()) return Object.fromEntries(type.components.map((c, i) => [c.name || i, plain(c, value[i])]));
  if (typeof value === "bigint") return Number(type.type.replace(/\D/g, "")) <= 48 ? Number(value) : String(value);
  return type.type === "address" ? value.toLowerCase() : value;
}

const seed = Number(process.env.SEED ?? 1);
const coder = AbiCoder.defaultAbiCoder();

function decode(parameters, data, ...topics) {
  const event = parseEvent(`event E(${parameters})`, "test");
  return compileEvent(event)(logOf({ topics: [event.topic0, ...topics], data }));
}

test("D1, D8: topic0 and the topic count select the event, and trailing data is ignored", () => {
  expect(decode("uint8 indexed, uint8", `${words(2, 3)}ff`, words(1))).toEqual([1, 2]);
  expect(decode("uint8 indexed, uint8", words(2))).toBeUndefined();
  expect(decode("uint8 indexed, uint8", words(2), words(1), words(1))).toBeUndefined();
  expect(compileEvent(parseEvent("event A()", "test"))(emit("event B()", []))).toBeUndefined();
});

test.each([
  ["uint", "0x"],
  ["uint", words(1).slice(0, -2)],
  ["uint[2]", words(1)],
  ["bytes", words(32)],
  ["bytes", `${words(32, 2)}ff`],
  ["(uint, string)", words(32, 1)],
])("D6: short data for %s (case %#) is a failure", (type, data) => {
  expect(decode(type, data)).toBeUndefined();
});

test("D7: follows offsets and lengths that are no multiples of 32", () => {
  expect(decode("bytes, string", `${words(64, 99, 3)}abcdef${word(2)}6869`)).toEqual(["0xabcdef", "hi"]);
});

test.each([
  ["address", 2n ** 160n, undefined],
  ["bool", 2, undefined],
  ["bool", 257, undefined],
  ["uint8", 511, undefined],
  ["uint48", 2 ** 48 - 1, 2 ** 48 - 1],
  ["uint56", 2 ** 48, "281474976710656"],
  ["uint128", 2n ** 128n, undefined],
  ["int8", 128, undefined],
  ["int8", -128, -128],
  ["int8", -129, undefined],
  ["int48", -(2 ** 47), -(2 ** 47)],
  ["int128", 2n ** 128n - 1n, undefined],
  ["int256", -1, "-1"],
  ["bytes4", 1, undefined],
  ["function", 2n ** 64n, `0x${"0".repeat(47)}1`],
  ["uint256", MAX, "115792089237316195423570985008687907853269984665640564039457584007913129639935"],
])("D9, D15: %s holding %s reads as %s, in a topic and in data", (type, value, expected) => {
  expect(decode(type, words(value))?.[0]).toBe(expected);
  expect(decode(`${type} indexed`, "0x", words(value))?.[0]).toBe(expected);
});

test("D10: a string keeps NUL and a leading BOM, and bad bytes become U+FFFD", () => {
  expect(decode("string", coder.encode(["bytes"], ["0xefbbbf6100ff62"]))).toEqual(["\ufeffa\0\ufffdb"]);
});

test.each(["string", "bytes", "uint8[]", "uint8[1]", "(bool, bool)"])("D11: an indexed %s is its hash", (type) => {
  expect(decode(`${type} indexed`, "0x", id("x"))).toEqual([id("x")]);
});

test("D12: an anonymous event has 0 to 4 topics", () => {
  for (const values of [[], [1], [1, 2, 3, 4]]) {
    const line = `event E(${[...values.map(() => "uint8 indexed"), "address"]}) anonymous`;
    expect(compileEvent(parseEvent(line, "test"))(emit(line, [...values, ALICE]))).toEqual([...values, ALICE]);
  }
});

test("D14: huge lengths and offsets fail before anything is allocated", () => {
  for (const type of ["bytes", "string", "uint[]", "bytes[]", `uint[${"9".repeat(400)}][]`]) {
    for (const huge of [2 ** 31, 2 ** 48 - 1, 2n ** 64n + 32n, MAX]) {
      expect(decode(type, words(huge, 0))).toBeUndefined();
      expect(decode(type, words(32, huge, 0))).toBeUndefined();
    }
  }
  expect(decode("uint[4000000000]", words(1))).toBeUndefined();
});

test("D14: offsets may overlap, but not to inflate the output", () => {
  expect(decode("string, string", `${words(64, 64, 2)}6869`)).toEqual(["hi", "hi"]);
  // Every element of a level points at the next level: 96 KB that would decode to a billion values.
  const level = [1000, ...Array(1000).fill(32_000)];
  expect(decode("uint[][][]", words(32, ...level, ...level, ...level))).toBeUndefined();
  expect(decode("bytes[]", words(32, ...level, 32_000, ...Array(1000).fill(0)))).toBeUndefined();
});

test("D13, D16: tuple fields that are blank, repeated or called __proto__ all survive", () => {
  const [value] = decode("(uint8, uint8 a, uint8 a, (uint8 b) __proto__)", words(1, 2, 3, 4));
  expect(JSON.stringify(value)).toBe('{"0":1,"1":2,"2":3,"__proto__":{"b":4}}');
  expect(value.b).toBeUndefined();
});

const hex = (size) => fc.uint8Array(size).map((bytes) => `0x${Buffer.from(bytes).toString("hex")}`);
const exactly = (length) => ({ minLength: length, maxLength: length });
const size = fc.integer({ min: 1, max: 32 });
const wordType = fc.oneof(
  fc.constantFrom({ type: "address", value: hex(exactly(20)) }, { type: "bool", value: fc.boolean() }),
  size.map((n) => ({ type: `bytes${n}`, value: hex(exactly(n)) })),
  size.map((n) => ({ type: `uint${8 * n}`, value: fc.bigInt(0n, 256n ** BigInt(n) - 1n) })),
  size.map((n) => ({ type: `int${8 * n}`, value: fc.bigInt(-(256n ** BigInt(n)) / 2n, 256n ** BigInt(n) / 2n - 1n) })),
);
const { anyType } = fc.letrec((tie) => ({
  anyType: fc.oneof(
    { maxDepth: 4 },
    wordType,
    fc.constantFrom({ type: "bytes", value: hex({}) }, { type: "string", value: fc.string({ unit: "binary" }) }),
    fc.tuple(tie("anyType"), fc.constantFrom("", "", 1, 2)).map(([{ type, value }, length]) => ({
      type: `${type}[${length}]`,
      value: fc.array(value, length ? exactly(length) : { maxLength: 3 }),
    })),
    fc.array(tie("anyType"), { minLength: 1, maxLength: 3 }).map((fields) => ({
      type: `(${fields.map(({ type }, i) => (i % 2 ? type : `${type} f${i}`))})`,
      value: fc.tuple(...fields.map(({ value }) => value)),
    })),
  ),
}));
const indexedType = wordType.map(({ type, value }) => ({ type: `${type} indexed`, value }));

/** A random event and a well-formed log of it. */
const emitted = fc
  .tuple(fc.array(indexedType, { maxLength: 3 }), fc.array(anyType, { maxLength: 4 }), fc.boolean())
  .chain(([indexed, others, anonymous]) => {
    const inputs = [...others.slice(0, 1), ...indexed, ...others.slice(1)];
    const line = `event E(${inputs.map(({ type }) => type)})${anonymous ? " anonymous" : ""}`;
    return fc.tuple(...inputs.map(({ value }) => value)).map((values) => ({ line, values, log: emit(line, values) }));
  });

test(`decodes whatever ethers encodes, for random types (SEED=${seed})`, () => {
  const property = fc.property(emitted, ({ line, values, log }) => {
    const event = parseEvent(line, "test");
    expect(parseAbi(interfaceOf(line).formatJson(), "test")).toEqual([event]);
    const expected = interfaceOf(line).fragments[0].inputs.map((input, i) => plain(input, values[i]));
    expect(compileEvent(JSON.parse(JSON.stringify(event)))(log)).toEqual(expected);
  });
  fc.assert(property, { seed, numRuns: 500 });
});

test(`D1, D14: mutated and random data never throws, and the output stays near its size (SEED=${seed})`, () => {
  const noise = fc.oneof(
    fc.nat(20).map((n) => word(32 * n)),
    fc.nat(70).map(word),
    fc.bigInt(0n, MAX).map(word),
    hex({}).map((bytes) => bytes.slice(2)),
  );
  const edits = fc.array(fc.tuple(fc.nat(), noise), { minLength: 1, maxLength: 8 });
  const property = fc.property(emitted, edits, fc.array(noise, { size: "medium" }), ({ line, log }, changes, junk) => {
    const read = compileEvent(parseEvent(line, "test"));
    const parts = log.data.slice(2).match(/.{64}/g) ?? [""];
    const mutants = changes.map(([at, replacement]) =>
      parts.fill(replacement, at % parts.length, (at % parts.length) + 1).join(""),
    );
    for (const data of [...mutants, junk.join("")]) {
      const values = read({ ...log, data: `0x${data}` });
      expect(JSON.stringify(values ?? []).length).toBeLessThan(300 + 16 * data.length);
    }
  });
  fc.assert(property, { seed, numRuns: 500 });
});

describeWith(["shared"], "real logs and ABIs", () => {
  const [abis, blocks] = [join(SHARED, "corpus/abi"), join(SHARED, "corpus/blocks")];
  const logsIn = (file) =>
    (JSON.parse(gunzipSync(readFileSync(join(blocks, file)))).receipts ?? []).flatMap((receipt) => receipt.logs);
  const real = (block, index) => logOf(logsIn(`${block}.json.gz`)[index]);
  const tablesOf = (events) => eventTables({ name: "real", abis: [{ events, fromBlock: 0 }] });
  const abi = (file) => tablesOf(parseAbi(readFileSync(join(abis, file), "utf8"), file));
  const everyLog = readdirSync(blocks, { recursive: true })
    .filter((file) => file.endsWith(".json.gz"))
    .flatMap(logsIn);

  test.each(readdirSync(abis))("D1, D17: %s loads, and decodes every real log as ethers does", (file) => {
    const text = readFileSync(join(abis, file), "utf8");
    const fragments = new Interface(text).fragments.filter((fragment) => fragment.type === "event");
    const reference = new Interface(fragments);
    const events = parseAbi(text, file);
    expect(events.map((event) => event.topic0)).toEqual(fragments.map((fragment) => fragment.topicHash));
    const { decode } = tablesOf(events);
    for (const [i, event] of events.entries()) {
      const read = compileEvent(event);
      const { inputs } = fragments[i];
      for (const log of everyLog.filter(({ topics }) => topics[0] === event.topic0)) {
        const fits = log.topics.length === 1 + inputs.filter((input) => input.indexed).length;
        const values = fits ? reference.decodeEventLog(fragments[i], log.data, log.topics) : undefined;
        expect(read(logOf(log))).toEqual(values && inputs.map((input, at) => plain(input, values[at])));
        expect(decode(logOf(log))?.event).toBe(values && event);
      }
    }
  });

  test("D2, D3: token ids, CryptoKitties' too, stay out of the amount", () => {
    const token_id = String(0x0a8cbb012e1170a2fb932059f26bc344300166ea1973fef4e9ce96505e9becffn);
    expect(transfersOf(real("ethereum/11098450", 121), {})).toMatchObject([
      { standard: "erc721", amount: "1", token_id },
    ]);
    expect(transfersOf(real("ethereum/7280016", 44), {})).toMatchObject([
      { standard: "erc721", amount: "1", token_id: "554985" },
    ]);
  });

  test("D4, D16: ERC-1155 single and batch", () => {
    expect(transfersOf(real("ethereum/15573637", 302), {})).toMatchObject([{ token_id: "3", amount: "1" }]);
    const log = real("ethereum/11098450", 148);
    expect(transfersOf(log, {}).map((row) => row.token_id)).toEqual(["6", "12", "14", "18", "20"]);
    expect(Object.keys(abi("erc1155.json").decode(log).values)).toEqual(["operator", "from", "to", "ids", "values"]);
  });

  test("D5: WETH9 mints and burns, and another contract's Deposit is no transfer", () => {
    const router = "0x7a250d5630b4cf539739df2c5dacb4c659f2488d";
    expect(transfersOf(real("ethereum/11098450", 22), { isWrapper: true })).toMatchObject([
      { to_addr: router, amount: "610000000000000000" },
    ]);
    expect(transfersOf(real("ethereum/11098450", 86), { isWrapper: true })).toMatchObject([{ from_addr: router }]);
    expect(transfersOf(real("ethereum/19433902", 231), {})).toEqual([]);
  });

  test("D7: an oracle request with unpadded bytes", () => {
    const line =
      "event OracleRequest(bytes32 indexed, address, bytes32, uint, address, bytes4, uint, uint, bytes data)";
    const { values } = tablesOf(parseAbi(line, "test")).decode(real("polygon/38102393", 33));
    expect(values.data).toBe("0x6466726f6d63584d5262746f63555344");
  });

  test("D7, D12: an anonymous note whose first topic is a selector", () => {
    const line =
      "event LogNote(bytes4 indexed sig, address indexed guy, bytes32 indexed, bytes32 indexed, uint, bytes fax) anonymous";
    const { values } = tablesOf([parseEvent(line, "test")]).decode(real("ethereum/4404763", 11));
    expect(values).toMatchObject({ sig: "0xa9059cbb", guy: "0x174443351e21d47ed9ab51517a301107d92ede64" });
    expect(values.fax).toMatch(/^0xa9059cbb[0-9a-f]{128}$/);
  });

  test("D15: an unlimited approval", () => {
    expect(abi("erc20.json").decode(real("ethereum/11098450", 19)).values.value).toBe(String(MAX));
  });
});
