import { id } from "ethers/hash";
import { expect, test } from "vitest";
import { parseAbi, parseEvent } from "../lib/abi/load.ts";
import { UsageError } from "../lib/errors.ts";

const LINE = "event Transfer(address indexed from, address indexed to, uint value)";
const inputs = [
  { name: "from", type: "address", indexed: true },
  { name: "to", type: "address", indexed: true },
  { name: "value", type: "uint256" },
];
const TRANSFER = {
  name: "Transfer",
  signature: "Transfer(address,address,uint256)",
  topic0: "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef",
  inputs,
};
const abi = [{ type: "function", name: "f" }, null, { type: "event", name: "Transfer", anonymous: false, inputs }];
const json = JSON.stringify;
const withInput = (input) => json([{ type: "event", name: "E", inputs: [input] }]);

test.each([
  ["a bare array", json(abi)],
  ["an array of declarations", json(["function f(uint a) view returns (bool)", LINE])],
  ["an artifact", json({ abi, bytecode: "0x" })],
  ["an Etherscan reply", json({ status: "1", message: "OK", result: json(abi) })],
  ["one line", LINE],
  ["a repeated event", `${LINE}; event Transfer(address indexed, address indexed, uint256)`],
  [
    "lines with comments and other declarations",
    [
      "# event Old(uint a)",
      "/* event Older(uint a)",
      "*/ constructor(uint a) payable",
      "struct S { uint a; }",
      "function f((uint, bool)[] calldata a)",
      "  external view returns (uint);",
      "",
      "event Transfer(",
      "  address payable indexed from, // the sender (or zero",
      "  address indexed to,",
      "  uint value",
      ");",
      "error Late()",
    ].join("\r\n"),
  ],
])("D17: reads %s", (_, text) => {
  expect(parseAbi(text, "a.abi")).toStrictEqual([TRANSFER]);
});

test("D17: expands tuples and aliases before hashing", () => {
  const event = parseEvent("event E(tuple(uint error, (int, byte)[2] b)[] all, function f)", "x");
  expect(event.signature).toBe("E((uint256,(int256,bytes1)[2])[],function)");
  expect(event.topic0).toBe(id(event.signature));
});

test("D12, D13: another indexed layout is another event, and an anonymous one has no topic0", () => {
  const events = parseAbi("event E(uint a) event E(uint indexed a) event E(uint a) anonymous", "x");
  expect(events.map((event) => event.topic0)).toEqual([id("E(uint256)"), id("E(uint256)"), null]);
});

test.each([
  ["D17: an empty file", "", /^a.abi: the ABI has no events/],
  ["D17: only functions", json(abi.slice(0, 1)), /^a.abi: the ABI has no events/],
  ["D17: Etherscan's failure", json({ status: "0", result: "Invalid API Key" }), /^a.abi: .*Etherscan.*Invalid API/],
  ["D17: other JSON", "{}", /^a.abi: this JSON holds no ABI/],
  ["D17: broken JSON", '[\n{"a": 1,\n}]', /^a.abi, line 3: broken JSON/],
  ["a mistyped keyword", "function f()\nevnt E()", /^a.abi, line 2: expected "event" but found "evnt"/],
  ["an unclosed function", "function f(\nevent E()", /line 2: expected a closing bracket/],
  ["a missing comma", "\nevent E(\nuint a\nuint b)", /line 4: expected "," or "\)" but found "uint"/],
  ["a cut-off line", "event E(uint a,", /line 1: expected a type but found the end/],
  ["an unknown type", "\n\nevent E(IERC20 token)", /^a.abi, line 3: event E has the unknown type "IERC20"/],
  ["an odd width", withInput({ type: "uint7" }), /^a.abi, entry 1: event E has the unknown type "uint7"/],
  ["a parameter that is no object", withInput(null), /unknown type/],
  ["a tuple without components", withInput({ type: "tuple" }), /lacks its list of tuple components/],
  ["a nameless event", json([{ type: "event" }]), /not a name for an event/],
  ["D14: an array of no elements", "event E(uint[0][] a)", /zero-size type uint256\[0\]\[\]/],
  ["D14: an empty tuple", "event E(()[] a)", /zero-size type \(\)\[\]/],
  ["D14: deep arrays", `event E(uint${"[]".repeat(17)})`, /deeper than 16/],
  ["D14: deep tuples", `event E(${"(".repeat(50_000)}`, /deeper than 16/],
  ["four indexed parameters", `event E(${Array(4).fill("uint indexed")})`, /more than 3 indexed/],
  ["D12: five in an anonymous event", `event E(${Array(5).fill("uint indexed")}) anonymous`, /more than 4 indexed/],
])("refuses %s", (_, text, message) => {
  expect(() => parseAbi(text, "a.abi")).toThrow(UsageError);
  expect(() => parseAbi(text, "a.abi")).toThrow(message);
});

test("D14: accepts nesting at the limit", () => {
  const text = `event A(uint${"[]".repeat(16)}) event B(${"(".repeat(16)}uint${")".repeat(16)})`;
  expect(parseAbi(text, "x")).toHaveLength(2);
});

test("parseEvent wants exactly one event", () => {
  expect(parseEvent(LINE, "factory")).toStrictEqual(TRANSFER);
  expect(() => parseEvent("", "factory")).toThrow(/^factory: found 0 events/);
  expect(() => parseEvent("event A() event B()", "factory")).toThrow(/^factory: found 2 events/);
});
