import type { TransactionRow } from "../../schemas/raw.ts";
import type { RlpWriter } from "./rlp.ts";

/** A row's `extra` column, parsed. */
export type Extra = Record<string, string | boolean | undefined>;

/** One item of a transaction's RLP list. `extra` names the JSON-RPC field that it needs beyond the columns. */
export type Field = ((rlp: RlpWriter, row: TransactionRow, extra: Extra) => void) & { extra?: string };
export type Layouts = Record<number, readonly Field[]>;

export interface AccessEntry {
  address: string;
  storage_keys: string[];
}

export type Authorization = Record<"chain_id" | "address" | "nonce" | "y_parity" | "r" | "s", string>;

const fromExtra = (name: string, write: (rlp: RlpWriter, value: string | boolean | undefined) => void): Field =>
  Object.assign((rlp: RlpWriter, _: TransactionRow, extra: Extra) => write(rlp, extra[name]), { extra: name });
const bytes = (name: string): Field => fromExtra(name, (rlp, value) => rlp.bytes((value as string) ?? null));
const integer = (name: string): Field =>
  fromExtra(name, (rlp, value) => rlp.integer(typeof value === "string" ? value : Number(value === true)));

const chainId: Field = (rlp, row) => rlp.integer(row.signed_chain_id);
const nonce: Field = (rlp, row) => rlp.integer(row.nonce);
const gasPrice: Field = (rlp, row) => rlp.integer(row.signed_gas_price);
const maxTip: Field = (rlp, row) => rlp.integer(row.max_priority_fee_per_gas);
const maxFee: Field = (rlp, row, extra) => rlp.integer(row.max_fee_per_gas ?? (extra.maxFeePerGas as string) ?? null);
const maxBlobFee: Field = (rlp, row) => rlp.integer(row.max_fee_per_blob_gas);
const gas: Field = (rlp, row) => rlp.integer(row.gas_limit);
const from: Field = (rlp, row) => rlp.bytes(row.from_addr);
const to: Field = (rlp, row) => rlp.bytes(row.to_addr);
const value: Field = (rlp, row) => rlp.integer(row.value);
const input: Field = (rlp, row) => rlp.bytes(row.input);
const call = [gas, to, value, input];
const signature: Field[] = [
  (rlp, row) => rlp.integer(row.v),
  (rlp, row) => rlp.integer(row.r),
  (rlp, row) => rlp.integer(row.s),
];

export const parseList = <Item>(json: string | null): Item[] =>
  json === null || json === "[]" ? [] : JSON.parse(json);

const blobHashes: Field = (rlp, row) =>
  rlp.each(parseList<string>(row.blob_versioned_hashes), (hash) => rlp.bytes(hash));

export const accessList: Field = (rlp, row) =>
  rlp.each(parseList<AccessEntry>(row.access_list), (entry) => {
    const start = rlp.length;
    rlp.each(entry.storage_keys, (key) => rlp.bytes(key));
    rlp.bytes(entry.address);
    rlp.list(start);
  });

const authorizations: Field = (rlp, row) =>
  rlp.each(parseList<Authorization>(row.authorization_list), (entry) =>
    rlp.each(["chain_id", "address", "nonce", "y_parity", "r", "s"] as const, (name) =>
      name === "address" ? rlp.bytes(entry.address) : rlp.integer(entry[name]),
    ),
  );

const dynamicFee = [chainId, nonce, maxTip, maxFee, ...call, accessList];

export const ETHEREUM_LAYOUTS: Layouts = {
  0: [nonce, gasPrice, ...call, ...signature],
  1: [chainId, nonce, gasPrice, ...call, accessList, ...signature],
  2: [...dynamicFee, ...signature],
  3: [...dynamicFee, maxBlobFee, blobHashes, ...signature],
  4: [...dynamicFee, authorizations, ...signature],
};

/** The type byte of OP deposits, Scroll's L1 messages and Berachain's reward calls: three layouts, all free of charge. */
export const PROTOCOL_TYPE = 0x7e;
/** A transaction from before Nitro, as a Nitro node serves it. It takes no type byte. */
export const ARBITRUM_LEGACY_TYPE = 0x78;

export const OP_LAYOUTS: Layouts = {
  [PROTOCOL_TYPE]: [bytes("sourceHash"), from, to, integer("mint"), value, gas, integer("isSystemTx"), input],
};

/** A last field that is left out of the list when the transaction has none. */
const ifGiven = (name: string): Field =>
  fromExtra(name, (rlp, value) => typeof value === "string" && rlp.integer(value));

export const MANTLE_LAYOUTS: Layouts = {
  [PROTOCOL_TYPE]: [...OP_LAYOUTS[PROTOCOL_TYPE]!.slice(0, -1), integer("ethValue"), input, ifGiven("ethTxValue")],
};

/** Its fee may be paid in a token. */
const CIP_64 = 0x7b;
export const CELO_LAYOUTS: Layouts = { ...OP_LAYOUTS, [CIP_64]: [...dynamicFee, bytes("feeCurrency"), ...signature] };

export const SCROLL_LAYOUTS: Layouts = { [PROTOCOL_TYPE]: [integer("queueIndex"), ...call, bytes("sender")] };

export const BERACHAIN_LAYOUTS: Layouts = {
  [PROTOCOL_TYPE]: [chainId, from, to, nonce, gas, integer("gasPrice"), input],
};

export const ARBITRUM = {
  DEPOSIT: 0x64,
  UNSIGNED: 0x65,
  CONTRACT: 0x66,
  RETRY: 0x68,
  SUBMIT_RETRYABLE: 0x69,
  INTERNAL: 0x6a,
};
const requestId = bytes("requestId");
const refundTo = bytes("refundTo");

export const ARBITRUM_LAYOUTS: Layouts = {
  [ARBITRUM.DEPOSIT]: [chainId, requestId, from, to, value],
  [ARBITRUM.UNSIGNED]: [chainId, from, nonce, maxFee, ...call],
  [ARBITRUM.CONTRACT]: [chainId, requestId, from, maxFee, ...call],
  [ARBITRUM.RETRY]: [
    ...[chainId, nonce, from, maxFee, ...call],
    ...[bytes("ticketId"), refundTo, integer("maxRefund"), integer("submissionFeeRefund")],
  ],
  [ARBITRUM.SUBMIT_RETRYABLE]: [
    ...[chainId, requestId, from, integer("l1BaseFee"), integer("depositValue"), maxFee, gas, bytes("retryTo")],
    ...[integer("retryValue"), bytes("beneficiary"), integer("maxSubmissionFee"), refundTo, bytes("retryData")],
  ],
  [ARBITRUM.INTERNAL]: [chainId, input],
  [ARBITRUM_LEGACY_TYPE]: ETHEREUM_LAYOUTS[0]!,
};
