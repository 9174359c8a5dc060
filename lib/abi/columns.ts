import { type Column, type Kind, optional, twinned } from "../../schemas/dataset.ts";
import { signed } from "../../schemas/decoded.ts";
import { type AbiEvent, isHashed, type Parameter } from "./event.ts";
import { fixedPointOf, NUMBER_BITS } from "./words.ts";

const TWINNED = ["value", "amount"];
const RESERVED = new Set([
  ...["chain_id", "dt", "block_number", "block_timestamp", "transaction_hash", "log_index", "contract", "signature"],
  ...TWINNED.map((name) => `${name}_f64`),
]);

/** `sqrtPriceX96` gives `sqrt_price_x96`, `_tokenIDs` gives `token_ids`, and `NFTMinted` gives `nft_minted`. */
export const snakeCase = (name: string): string =>
  name
    .replace(/(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])(?!.s(?![a-z]))/g, "_")
    .toLowerCase()
    .match(/[a-z\d]+/g)
    ?.join("_") ?? "";

export function kindOf(input: Parameter): Kind {
  if (isHashed(input)) return "hex";
  if (/^tuple$|\]$/.test(input.type)) return "json";
  if (input.type === "bool") return "bool";
  if (input.type === "string" || fixedPointOf(input.type)) return "text";
  const bits = /^u?int(\d+)$/.exec(input.type)?.[1];
  if (bits === undefined) return "hex";
  return Number(bits) <= NUMBER_BITS ? "int" : "bigint";
}

const isInteger = ({ type }: Parameter): boolean => /^u?int\d+$/.test(type);

/** A hash is not the value that it stands for, so the two never share a column. */
const suffixOf = (input: Parameter) => input.type.replace(/\[(\d*)\]/g, "_array$1") + (isHashed(input) ? "_hash" : "");

/** Integers of any width share a column, so that a sum over it covers the rows from before and after an upgrade. */
function widest(inputs: readonly Parameter[]): Parameter {
  const bits = Math.max(...inputs.map(({ type }) => Number(type.replace(/\D/g, ""))));
  return { ...inputs[0]!, type: `${inputs.some(({ type }) => type.startsWith("int")) ? "" : "u"}int${bits}` };
}

/** What each parameter would be called if its event had the table to itself. */
function ownNames({ inputs }: AbiEvent): string[] {
  const names = inputs.map((input) => snakeCase(input.name));
  return names.map((name, position) => {
    if (name === "") return `arg_${position}`;
    const own = names.indexOf(name) === names.lastIndexOf(name) ? name : `${name}_${position}`;
    return RESERVED.has(own) || /^\d/.test(own) ? `arg_${own}` : own;
  });
}

function columnOf(name: string, input: Parameter): Column {
  const what = `parameter \`${`${input.type} ${input.name}`.trim()}\``;
  const doc = isHashed(input) ? `The Keccak hash of the indexed ${what}.` : `The ${what}.`;
  const kind = kindOf(input);
  if (kind !== "bigint") return optional(kind, doc);
  const column = input.type.startsWith("int") ? signed(optional(kind, doc)) : optional(kind, doc);
  return TWINNED.includes(name) ? twinned(column) : column;
}

/** The union of the columns of events that share a table, and for each event the column of each of its inputs. */
export function columnsOf(events: AbiEvent[]): { columns: Record<string, Column>; names: string[][] } {
  const named = events.map((event) => ownNames(event).map((own, i) => ({ own, input: event.inputs[i]! })));
  const integersNamed = (name: string): Parameter[] =>
    named.flat().flatMap(({ own, input }) => (own === name && isInteger(input) ? input : []));
  const wishes = named.map((parameters) =>
    parameters.map(({ own, input: given }) => {
      const input = isInteger(given) ? widest(integersNamed(own)) : given;
      return { own, input, suffix: suffixOf(input) };
    }),
  );
  const all = wishes.flat();
  const columns = new Map<string, Column>();
  const owners = new Map<string, string>();
  const names = wishes.map((parameters) => {
    const taken = new Set<string>();
    return parameters.map(({ own, input, suffix }) => {
      const wanted = all.some((other) => other.own === own && other.suffix !== suffix) ? `${own}_${suffix}` : own;
      const owner = `${own} ${suffix}`;
      // A name made up here may be one that another parameter really has.
      let name = wanted;
      for (let n = 2; taken.has(name) || (owners.get(name) ?? owner) !== owner; n++) name = `${wanted}_${n}`;
      taken.add(name);
      owners.set(name, owner);
      if (!columns.has(name)) columns.set(name, columnOf(name, input));
      return name;
    });
  });
  return { columns: Object.fromEntries(columns), names };
}
