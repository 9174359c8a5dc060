import { EventFragment, Interface } from "ethers/abi";
import { expect, test } from "vitest";
import { snakeCase } from "../lib/abi/columns.ts";
import { parseAbi } from "../lib/abi/load.ts";
import { eventTables } from "../lib/abi/tables.ts";

const ALICE = `0x${"a1".repeat(20)}`;
const BOB = `0x${"b0".repeat(20)}`;

/** The log that a contract would emit, encoded by ethers. An anonymous event lacks the first topic. */
function emit(line, values, block_number = 0) {
  const fragment = EventFragment.from(line.replace(/ anonymous$/, ""));
  const { topics, data } = new Interface([]).encodeEventLog(fragment, values);
  const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = topics.slice(line.endsWith(")") ? 0 : 1);
  return { block_number, address: ALICE, topic0, topic1, topic2, topic3, data };
}

/** Each ABI is its text, or `[fromBlock, text]`. */
function vault(...abis) {
  const entries = abis.map((abi) => (Array.isArray(abi) ? abi : [0, abi]));
  return eventTables({
    name: "myVault",
    abis: entries.map(([fromBlock, text]) => ({ fromBlock, events: parseAbi(text, "test") })),
  });
}
const namesOf = (text) => Object.keys(vault(text).tables[0].columns).join(" ");
const versionOf = (...abis) => JSON.stringify(vault(...abis).tables[0].layouts);

test("names are snake_case", () => {
  const names = ["sqrtPriceX96", "amount0In", "_tokenIDs", "NFTMinted", "ERC20Asset", "URI", "a$-b"];
  expect(names.map(snakeCase).join(" ")).toBe("sqrt_price_x96 amount0_in token_ids nft_minted erc20_asset uri a_b");
});

test("D11, D15, D18: column kinds come from the ABI", () => {
  const line =
    "event NewThing(string indexed tag, int48 n, uint56 amount, uint big, bool ok, string s, (uint a)[] list)";
  const { tables, decode } = vault(line);
  expect(tables).toMatchObject([{ name: "decoded_my_vault_new_thing", event: "NewThing" }]);
  const columns = Object.values(tables[0].columns);
  expect(columns.map(({ kind, twin }) => kind + (twin ? "+" : "")).join(" ")).toBe(
    "hex int bigint+ bigint bool text json",
  );
  expect(columns.every((column) => column.nullable)).toBe(true);
  const { values } = decode(emit(line, ["t", -1, 2, 3, false, "", [[4]]]));
  expect(values).toMatchObject({ n: -1, amount: "2", big: "3", ok: false, s: "", list: '[{"a":"4"}]' });
});

test.each([
  ["event E(uint from, uint _to, uint[] values, uint __proto__, uint constructor)", "from to values proto constructor"],
  ["event E(uint blockNumber, uint _contract, uint value_f64)", "arg_block_number arg_contract arg_value_f64"],
  ["event E(uint, uint _, uint _a, uint A, uint _1)", "arg_0 arg_1 a_2 a_3 arg_1_2"],
  ["event E(uint dt, uint argDt)", "arg_dt arg_dt_2"],
  ["event E(uint a, bool b) event E(uint8[2] a, bool b)", "a_uint256 b a_uint8_array2"],
  ["event E(string a) event E(string indexed a)", "a_string a_string_hash"],
  ["event E(uint a) event E(bool a) event E(string a_bool)", "a_uint256 a_bool a_bool_2"],
])("D13, D16: %s has the columns %s", (text, expected) => {
  expect(namesOf(text)).toBe(expected);
});

test("D1, D13: overloads share a table, and the topic count tells layouts apart", () => {
  const erc20 = "event Transfer(address indexed from, address indexed to, uint value)";
  const erc721 = "event Transfer(address indexed from, address indexed to, uint indexed tokenId)";
  const { tables, decode } = vault(erc20, erc721);
  expect(tables).toHaveLength(1);
  expect(decode(emit(erc20, [ALICE, BOB, 5])).values).toEqual({ from: ALICE, to: BOB, value: "5", token_id: null });
  expect(decode(emit(erc721, [ALICE, BOB, 5])).values).toEqual({ from: ALICE, to: BOB, value: null, token_id: "5" });
  expect(decode(emit("event Transfer(address, address, uint)", [ALICE, BOB, 5]))).toBeUndefined();
});

test("D13: of two layouts with one topic count, a log takes the only one that fits", () => {
  const [first, second] = ["event E(bool indexed a, uint8 b)", "event E(bool a, uint8 indexed b)"];
  const { decode } = vault(first, second);
  expect(decode(emit(second, [true, 7])).values).toEqual({ a: true, b: 7 });
  expect(decode(emit(first, [true, 0]))).toBeUndefined();
});

test("a later ABI wins from its block on, and leaves the events that it lacks", () => {
  const { decode } = vault([100, "event E(uint8 b) event New()"], "event E(uint8 a) event Old()", [
    200,
    "event E(uint8 a)",
  ]);
  const values = [99, 100, 199, 200].map((block) => decode(emit("event E(uint8)", [1], block)).values);
  expect(values.map(({ a, b }) => `${a} ${b}`)).toEqual(["1 null", "null 1", "null 1", "1 null"]);
  expect(decode(emit("event Old()", [], 100)).event.name).toBe("Old");
  expect(decode(emit("event New()", [], 99))).toBeUndefined();
});

test("D12: an anonymous event decodes only when no other fits", () => {
  const any = "event Any(bytes32 indexed a, uint8 b) anonymous";
  const flag = "event Flag(bytes32 indexed a, bool b) anonymous";
  const { decode } = vault(any, flag, "event Bare(uint8 a) anonymous event Named(uint8 a)");
  const key = `0x${"11".repeat(32)}`;
  expect(decode(emit(any, [key, 2])).event.name).toBe("Any");
  expect(decode(emit(any, [key, 1]))).toBeUndefined();
  expect(decode(emit("event Bare(uint8) anonymous", [2])).values).toEqual({ a: 2 });
  expect(decode(emit("event Named(uint8)", [2])).event.name).toBe("Named");
});

test("a table's layouts change with what decides its rows, and with nothing else", () => {
  const line = "event E(uint a)";
  expect(versionOf(`${line} event Other(uint a) anonymous`)).toBe(versionOf(line));
  expect(versionOf(line, [100, `${line} event Other()`])).toBe(versionOf(line));
  expect(versionOf("event E(uint b)")).not.toBe(versionOf(line));
  expect(versionOf([1, line])).not.toBe(versionOf(line));
  expect(versionOf(line, [5, "event E(uint b)"])).not.toBe(versionOf(line, [6, "event E(uint b)"]));
});

test("D12: an anonymous table's layouts include the events that can take its logs", () => {
  const [wide, narrow] = ["event E(uint indexed a) anonymous", "event E(address indexed a) anonymous"];
  expect(versionOf(wide, "event Other(bool indexed a) anonymous")).not.toBe(versionOf(wide));
  expect(versionOf(wide, "event Other()")).not.toBe(versionOf(wide));
  expect(versionOf(wide, "event Other(bool indexed a)")).toBe(versionOf(wide));
  expect(versionOf(narrow, "event Other()")).toBe(versionOf(narrow));
});
