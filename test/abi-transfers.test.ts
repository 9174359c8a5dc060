import { Interface } from "ethers/abi";
import fc from "fast-check";
import { expect, test } from "vitest";
import { TRANSFER_TOPICS, transfersOf, WRAPPER_TOPICS } from "../lib/abi/transfers.ts";

const ALICE = `0x${"a1".repeat(20)}`;
const BOB = `0x${"b0".repeat(20)}`;
const MAX = 2n ** 256n - 1n;
const word = (value) => BigInt.asUintN(256, BigInt(value)).toString(16).padStart(64, "0");
const words = (...values) => `0x${values.map(word).join("")}`;

function logOf({ topics, data = "0x" }) {
  const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = topics;
  return { block_number: 0, address: ALICE, topic0, topic1, topic2, topic3, data };
}

/** The log that a contract would emit, encoded by ethers. */
function emit(line, values) {
  const abi = new Interface([line]);
  return logOf(abi.encodeEventLog(abi.fragments[0], values));
}

const ZERO = `0x${"00".repeat(20)}`;
const ERC20 = "event Transfer(address indexed, address indexed, uint)";
const BATCH = "event TransferBatch(address indexed, address indexed, address indexed, uint[], uint[])";
const SINGLE = "event TransferSingle(address indexed, address indexed, address indexed, uint, uint)";
const logs = {
  erc20: emit(ERC20, [ALICE, BOB, 7]),
  erc721: emit("event Transfer(address indexed, address indexed, uint indexed)", [ALICE, BOB, 7]),
  unindexed: emit("event Transfer(address, address, uint)", [ALICE, BOB, 7]),
  single: emit(SINGLE, [ZERO, ALICE, BOB, 7, 2]),
  batch: emit(BATCH, [ZERO, ALICE, BOB, [7, 8], [2, 3]]),
  deposit: emit("event Deposit(address indexed, uint)", [BOB, 7]),
  withdrawal: emit("event Withdrawal(address indexed, uint)", [ALICE, 7]),
};
const row = (standard, amount, token_id, rest = {}) => ({
  batch_index: 0,
  standard,
  from_addr: ALICE,
  to_addr: BOB,
  amount,
  token_id,
  ...rest,
});

test("D2, D3: the shape of a Transfer decides its standard", () => {
  expect(transfersOf(logs.erc20, {})).toEqual([row("erc20", "7", null)]);
  expect(transfersOf(logs.erc721, {})).toEqual([row("erc721", "1", "7")]);
  expect(transfersOf(logs.unindexed, {})).toEqual([row(null, null, "7")]);
  expect(transfersOf(emit("event Transfer(address indexed, address, uint)", [ALICE, BOB, 7]), {})).toBeUndefined();
});

test("D4: ERC-1155 gives a row for each pair", () => {
  expect(transfersOf(logs.single, {})).toEqual([row("erc1155", "2", "7")]);
  expect(transfersOf(logs.batch, {})).toEqual([row("erc1155", "2", "7"), row("erc1155", "3", "8", { batch_index: 1 })]);
  expect(transfersOf(emit(BATCH, [ZERO, ALICE, BOB, [], []]), {})).toEqual([]);
  expect(transfersOf(emit(BATCH, [ZERO, ALICE, BOB, [1], [1, 2]]), {})).toBeUndefined();
});

test("D5: Deposit and Withdrawal are transfers for a wrapper only", () => {
  expect(transfersOf(logs.deposit, { isWrapper: true })).toEqual([row("erc20", "7", null, { from_addr: ZERO })]);
  expect(transfersOf(logs.withdrawal, { isWrapper: true })).toEqual([row("erc20", "7", null, { to_addr: ZERO })]);
  expect(transfersOf(logs.deposit, {})).toEqual([]);
  expect(transfersOf(logOf({ topics: [] }), { isWrapper: true })).toEqual([]);
});

test.each(Object.entries(logs))("D6, D8, D9: %s needs its exact length and clean addresses", (_, log) => {
  const dirty = words(2n ** 160n);
  const broken = [{ data: `${log.data}00` }, { data: log.data + word(0) }];
  if (log.data !== "0x") broken.push({ data: log.data.slice(0, -2) }, { data: "0x" });
  if (log.topic1 === null) broken.push({ data: dirty + log.data.slice(66) });
  for (const [field, value] of Object.entries(log)) {
    if ([ZERO, ALICE, BOB].some((address) => value === words(address)) && field !== "data")
      broken.push({ [field]: dirty });
  }
  for (const change of broken) expect(transfersOf({ ...log, ...change }, { isWrapper: true })).toBeUndefined();
});

test("D15: amounts are exact at every width", () => {
  for (let bits = 0n; bits <= 256n; bits++) {
    for (const amount of [2n ** bits - 1n, (2n ** bits) & MAX]) {
      expect(transfersOf({ ...logs.erc20, data: words(amount) }, {})[0].amount).toBe(String(amount));
    }
  }
});

test("D1: no bytes under a transfer's topic0 throw", () => {
  const value = fc.oneof(fc.constantFrom(0, 1, 32, 64, 96, 128), fc.bigInt(0n, MAX));
  const topic0 = fc.constantFrom(...TRANSFER_TOPICS, ...WRAPPER_TOPICS);
  const property = fc.property(topic0, fc.array(value, { maxLength: 3 }), fc.array(value), (first, rest, data) => {
    transfersOf(logOf({ topics: [first, ...rest.map((topic) => words(topic))], data: words(...data) }), {
      isWrapper: true,
    });
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});
