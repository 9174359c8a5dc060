import { keccak256 } from "ethers/crypto";
import { UsageError } from "../errors.ts";
import { abiEntries, fieldsOf } from "./artifacts.ts";
import { type Declaration, EXAMPLE, readDeclarations } from "./declarations.ts";
import { type AbiEvent, distinct, MAX_DEPTH, type Parameter, topicCount } from "./event.ts";
import { fixedPointOf } from "./words.ts";

const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;
const ALIASES = new Map(
  Object.entries({
    uint: "uint256",
    int: "int256",
    byte: "bytes1",
    fixed: "fixed128x18",
    ufixed: "ufixed128x18",
    decimal: "fixed168x10",
  }),
);
const SIZES = Array.from({ length: 32 }, (_, i) => i + 1);
const TYPES = new Set([
  ...["address", "bool", "bytes", "string", "function", "tuple"],
  ...SIZES.flatMap((size) => [`uint${8 * size}`, `int${8 * size}`, `bytes${size}`]),
]);
const RECOMPILE = "Take the ABI from the compiler's output again.";

/**
 * The events of an ABI file: a JSON array, a tool's artifact, an explorer's reply or `event …` lines.
 * `source` names the file in the UsageError for anything else.
 */
export function parseAbi(text: string, source: string): AbiEvent[] {
  const entries = abiEntries(text, source);
  const declarations = entries
    ? declarationsIn(entries, source)
    : readDeclarations(text, (line) => `${source}, line ${line}`);
  if (declarations.length === 0) {
    throw new UsageError(`${source}: the ABI has no events. If the contract is a proxy, use its implementation's ABI.`);
  }
  return distinct(declarations.map(eventOf));
}

/** One human-readable declaration: `parseEvent("event Sync(uint112, uint112)", "varve.yaml")`. */
export function parseEvent(line: string, source: string): AbiEvent {
  const declarations = readDeclarations(line, () => source);
  if (declarations.length === 1) return eventOf(declarations[0]!);
  throw new UsageError(`${source}: found ${declarations.length} events. Write exactly one, like this: ${EXAMPLE}`);
}

const declarationsIn = (entries: readonly unknown[], source: string): Declaration[] =>
  entries.flatMap((entry, i) => {
    const where = `${source}, entry ${i + 1}`;
    if (typeof entry === "string") return readDeclarations(entry, () => where);
    return fieldsOf(entry).type === "event" ? [{ where, entry: fieldsOf(entry) }] : [];
  });

function eventOf({ where, entry: { name, inputs: declared = [], anonymous } }: Declaration): AbiEvent {
  if (typeof name !== "string" || !IDENTIFIER.test(name)) {
    throw new UsageError(`${where}: ${JSON.stringify(name ?? "")} is not a name for an event. ${RECOMPILE}`);
  }
  const refuse = (problem: string) => new UsageError(`${where}: event ${name} ${problem}`);
  const inputs = parametersOf(declared, 0, refuse);
  const signature = name + typeList(inputs);
  const event = { name, signature, topic0: anonymous ? null : keccak256(Buffer.from(signature)), inputs };
  if (topicCount(event) <= 4) return event;
  throw refuse(`has more than ${anonymous ? 4 : 3} indexed parameters. Mark only those that the contract indexes.`);
}

function parametersOf(list: unknown, depth: number, refuse: (problem: string) => Error): Parameter[] {
  if (!Array.isArray(list)) throw refuse(`lacks its list of ${depth ? "tuple components" : "inputs"}. ${RECOMPILE}`);
  return list.map(fieldsOf).map(({ name: given, type, indexed, components }) => {
    const name = given ?? "";
    if (typeof name !== "string" || (name !== "" && !IDENTIFIER.test(name))) {
      throw refuse(`has a parameter called ${JSON.stringify(name)}. Use letters, digits, "_" and "$".`);
    }
    const [, written = "", brackets = ""] = /^(\w+)((?:\[(?:0|[1-9]\d*)?\])*)$/.exec(String(type)) ?? [];
    const base = ALIASES.get(written) ?? written;
    if (!TYPES.has(fixedPointOf(base)?.integer ?? base)) {
      throw refuse(
        `has the unknown type ${JSON.stringify(type ?? "")}. Use an ABI type: ` +
          "address for a contract, uint8 for an enum, (type, type) for a struct.",
      );
    }
    const inner = depth + brackets.split("[").length - (base === "tuple" ? 0 : 1);
    if (inner > MAX_DEPTH) throw refuse(`nests arrays and tuples deeper than ${MAX_DEPTH}. Remove this event.`);

    const parameter: Parameter = { name, type: base + brackets };
    if (indexed && depth === 0) parameter.indexed = true;
    if (base === "tuple") parameter.components = parametersOf(components, inner, refuse);
    // Any number of such values fits in no bytes, so the size of a log would not bound its decoding.
    if (brackets.includes("[0]") || parameter.components?.length === 0) {
      throw refuse(`has the zero-size type ${typeOf(parameter)}. Correct the type, or remove this event.`);
    }
    return parameter;
  });
}

const typeOf = ({ type, components }: Parameter): string =>
  components ? type.replace("tuple", typeList(components)) : type;

const typeList = (parameters: Parameter[]): string => `(${parameters.map(typeOf).join(",")})`;
