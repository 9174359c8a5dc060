import { MalformedError } from "./rlp.ts";

/** A JSON-RPC object. Each field is checked where it is read. */
// biome-ignore lint/suspicious/noExplicitAny: nothing is known of a node's reply
export type Json = any;

/** A block as a node serves it, with the frames of `trace_block` or of the call tracer when traces are on. */
export interface Reply {
  block: Json;
  receipts: Json;
  traceBlock?: Json;
  callTraces?: Json;
  /** On a fork that this release does not know: the header's RLP items, and by hash the bytes of each unknown transaction. */
  headerItems?: string[];
  rawTransactions?: Map<string, unknown>;
}

const DIGITS = Float64Array.from({ length: 128 }, (_, code) => Number.parseInt(String.fromCharCode(code), 16));

function refuse(value: unknown, wanted: string): never {
  throw new MalformedError(`${JSON.stringify(value)?.slice(0, 80) ?? "a missing field"} is not ${wanted}`);
}

/** `Number` calls into the runtime for each hex string, which a loop over a few digits beats severalfold. */
function fromHex(text: string): number {
  let number = text.length > 2 && text.charCodeAt(0) === 48 && text.charCodeAt(1) === 120 ? 0 : Number.NaN;
  for (let index = 2; index < text.length; index++)
    number = 16 * number + (DIGITS[text.charCodeAt(index)] ?? Number.NaN);
  return number;
}

export function int(value: Json): number {
  const number = typeof value === "string" ? fromHex(value) : value;
  return Number.isSafeInteger(number) && number >= 0 ? number : refuse(value, "a whole number below 2^53");
}

/** A quantity as decimal text of at most `digits` digits. */
export function decimal(value: Json, digits = 78): string {
  if (typeof value !== "string" || value.length < 16) return `${int(value)}`;
  const text = /^0x[0-9a-f]{1,64}$/i.test(value) ? `${BigInt(value)}` : refuse(value, "a quantity");
  return text.length <= digits ? text : refuse(value, `a number of at most ${digits} digits`);
}

export const wei = (value: Json): string => decimal(value, 38);

export function uint64(value: Json): string {
  const text = decimal(value, 20);
  return text.length < 20 || BigInt(text) < 2n ** 64n ? text : refuse(value, "a 64-bit number");
}

const LOWERCASE = /^0x[0-9a-f]*$/;

export function hex(value: Json): string {
  if (typeof value !== "string" || value.length % 2) return refuse(value, "hex");
  if (LOWERCASE.test(value)) return value;
  return LOWERCASE.test(value.toLowerCase()) ? value.toLowerCase() : refuse(value, "hex");
}

/** For a field that a proof is about to read: the proof refuses anything but lowercase hex, so one pass is saved. */
export const provedHex = (value: Json): string =>
  typeof value === "string" && value[0] === "0" && value[1] === "x" ? value : refuse(value, "hex");

export const address = (value: Json): string => (value?.length === 42 ? hex(value) : refuse(value, "an address"));

/** A quantity in 32 bytes, since nodes differ on leading zeros. */
export const word = (value: Json, read: typeof hex): string =>
  read(value?.length === 66 ? value : `0x${provedHex(value).slice(2).padStart(64, "0")}`);

export const list = (value: Json): Json[] => (Array.isArray(value) ? value : refuse(value, "a list"));

export const maybe = <Value>(value: Json, read: (value: Json) => Value): Value | null =>
  value === undefined || value === null ? null : read(value);

export const quantity = (value: number): string => `0x${value.toString(16)}`;
