// What a hard fork adds that this release does not know, proved all the same.
import type { BlockRow } from "../../schemas/raw.ts";
import type { Family } from "./families.ts";
import { ETHEREUM_LAYOUTS } from "./layouts.ts";
import { hasHash } from "./proofs.ts";
import { address, decimal, hex, type Json, list, type Reply, uint64, wei, word } from "./reply.ts";
import { LATER_HEADER_FIELDS, ZERO_ADDRESS } from "./rows.ts";

const KNOWN_HEADER_KEYS = new Set([
  ..."number hash parentHash timestamp miner difficulty totalDifficulty nonce mixHash extraData size".split(" "),
  ..."sha3Uncles uncles logsBloom stateRoot transactionsRoot receiptsRoot transactions gasUsed gasLimit".split(" "),
  ..."baseFeePerGas withdrawalsRoot withdrawals blobGasUsed excessBlobGas parentBeaconBlockRoot".split(" "),
  ...["requestsHash", ...LATER_HEADER_FIELDS],
]);
/** The search through a header's unknown fields is bounded at about 2,000 hashes. */
const MOST = { candidates: 8, inAnyOrder: 4 };
const LONDON_FIELDS = 16;
/** EIP-2718. A higher number would not fit the byte that the receipts root covers. */
const LAST_TYPE = 0x7f;

type Field = [name: string, value: string];

const isHex = (value: unknown): value is string => typeof value === "string" && /^0x[0-9a-f]*$/i.test(value);

export const unknownHeaderKeys = (block: Json): string[] =>
  Object.keys(block).filter((key) => !KNOWN_HEADER_KEYS.has(key) && /^[a-z]\w{0,39}$/i.test(key));

function* arrangements(fields: readonly Field[], length: number): Generator<Field[]> {
  if (length === 0) yield [];
  for (const [at, first] of length > 0 ? fields.entries() : [])
    for (const rest of arrangements(fields.toSpliced(at, 1), length - 1)) yield [first, ...rest];
}

/** What may follow the known fields. Nodes add fields that are not hashed, and geth sorts them all by name. */
function* tailsOf({ block, headerItems }: Reply, known: object): Generator<Field[]> {
  const fields = unknownHeaderKeys(block)
    .filter((key) => isHex(block[key]) && !(key in known))
    .map((key): Field => [key, block[key].toLowerCase()]);
  yield fields;
  for (let length = 1; length <= MOST.inAnyOrder; length++)
    yield* arrangements(fields.slice(0, MOST.candidates), length);

  const bytesOf = (value: string): string =>
    value.length % 2 ? `0x0${value.slice(2)}`.replace(/^0x00$/, "0x") : value;
  for (let first = LONDON_FIELDS; headerItems && first < headerItems.length; first++) {
    const unused = new Set(fields);
    yield headerItems.slice(first).map((item, at): Field => {
      const same = [...unused].find(([, value]) => bytesOf(value) === item);
      return same && unused.delete(same) ? same : [`field${first + at + 1}`, item];
    });
  }
}

/**
 * Adds to `extra` the unknown fields with which the header has its hash. They may only follow a full set of known ones,
 * or a node could hide a known field, and the check that goes with it, under another name.
 */
export function extendHeader(header: BlockRow, reply: Reply, family: Family): boolean {
  const { withdrawals_root, blob_gas_used, excess_blob_gas, parent_beacon_block_root, requests_hash } = header;
  const later = [withdrawals_root, blob_gas_used, excess_blob_gas, parent_beacon_block_root, requests_hash];
  const required = [header.mix_hash, header.nonce, header.base_fee_per_gas, ...(family.hasShortHeader ? [] : later)];
  const known = JSON.parse(header.extra ?? "{}");
  for (const tail of required.includes(null) ? [] : tailsOf(reply, known)) {
    const extra = JSON.stringify({ ...known, ...Object.fromEntries(tail) });
    if (hasHash({ ...header, extra })) return Boolean(Object.assign(header, { extra }));
  }
  return false;
}

/** A block's transactions of types that have no layout here. */
export function unknownTransactions(block: Json, family: Family): Json[] {
  return list(block.transactions).filter((transaction) => {
    const type = Number(transaction?.type ?? 0);
    return type <= LAST_TYPE && !ETHEREUM_LAYOUTS[type] && !family.layouts?.[type] && type !== family.opaqueType;
  });
}

const signature = (value: Json): string => word(value, hex);
const READERS = {
  ...{ from: address, to: address, value: decimal, input: hex, nonce: uint64, gas: uint64, chainId: uint64 },
  ...{ gasPrice: wei, maxFeePerGas: wei, maxPriorityFeePerGas: wei, v: uint64, r: signature, s: signature },
};

/** A transaction of an unknown type with only those fields that fit their columns, since it may give any a new meaning. */
export function fitted(transaction: Json): Json {
  const fitting = Object.entries(READERS).flatMap(([name, read]) => {
    try {
      return read(transaction[name]) ? [[name, transaction[name]]] : [];
    } catch {
      return [];
    }
  });
  const { type, hash } = transaction;
  return { type, hash, from: ZERO_ADDRESS, input: "0x", gas: 0, ...Object.fromEntries(fitting) };
}
