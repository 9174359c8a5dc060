import type { BlockRow, LogRow, TransactionRow } from "../../schemas/raw.ts";
import type { Family } from "./families.ts";
import { type AccessEntry, ARBITRUM, type Authorization, accessList, type Extra, PROTOCOL_TYPE } from "./layouts.ts";
import { PRESETS } from "./presets.ts";
import { address, decimal, hex, int, type Json, list, maybe, uint64, wei, word } from "./reply.ts";
import { keccak, MalformedError, RlpWriter } from "./rlp.ts";

export const ZERO_ADDRESS = `0x${"0".repeat(40)}`;
/** Header fields after `requestsHash`, in the order in which they are hashed. */
export const LATER_HEADER_FIELDS = ["blockAccessListHash", "slotNumber"];
const LAST_SECOND_OF_9999 = 253_402_300_799;
const GAS_PER_BLOB = 131_072;

const jsonList = <Item>(items: Json, read: (item: Json) => Item): string =>
  list(items).length ? JSON.stringify(items.map(read)) : "[]";

function copyExtras(extra: Extra, source: Json, names: readonly (string | undefined)[]): Extra {
  for (const name of names) {
    const value = name && source[name];
    // Nodes differ on whether they send a false flag and a zero `mint`.
    if (!value || (name === "mint" && value === "0x0")) continue;
    if (value !== true && !/^[\w.]+$/.test(value)) throw new MalformedError(`${name} is neither hex nor a number`);
    extra[name!] = value === true || String(value).toLowerCase();
  }
  return extra;
}

const extraColumn = (extra: Extra): string | null => (Object.keys(extra).length ? JSON.stringify(extra) : null);

export function timestampOf(block: Json): number {
  const timestamp = int(block.timestamp);
  if (timestamp > LAST_SECOND_OF_9999) throw new MalformedError(`timestamp ${timestamp} is not in seconds`);
  return timestamp;
}

/** `hashed` reads the fields that the block's hash covers. */
export function headerRow(block: Json, family: Family, hashed: typeof hex): BlockRow {
  return {
    block_number: int(block.number),
    block_hash: hashed(block.hash),
    block_timestamp: timestampOf(block),
    parent_hash: hashed(block.parentHash),
    transaction_count: list(block.transactions).length,
    log_count: 0,
    trace_count: null,
    gas_used: int(block.gasUsed),
    gas_limit: uint64(block.gasLimit),
    base_fee_per_gas: maybe(block.baseFeePerGas, wei),
    miner: address(block.miner),
    difficulty: decimal(block.difficulty ?? 0),
    nonce: maybe(block.nonce, hashed),
    mix_hash: maybe(block.mixHash, hashed),
    extra_data: hashed(block.extraData),
    logs_bloom: hashed(block.logsBloom),
    sha3_uncles: hashed(block.sha3Uncles),
    uncles: jsonList(block.uncles ?? [], hex),
    state_root: hashed(block.stateRoot),
    transactions_root: hashed(block.transactionsRoot),
    receipts_root: hashed(block.receiptsRoot),
    withdrawals_root: maybe(block.withdrawalsRoot, hashed),
    withdrawals: maybe(block.withdrawalsRoot, () =>
      jsonList(block.withdrawals ?? [], (item) => ({
        index: uint64(item.index),
        validator_index: uint64(item.validatorIndex),
        address: address(item.address),
        amount: decimal(item.amount),
      })),
    ),
    blob_gas_used: maybe(block.blobGasUsed, int),
    excess_blob_gas: maybe(block.excessBlobGas, uint64),
    parent_beacon_block_root: maybe(block.parentBeaconBlockRoot, hashed),
    requests_hash: maybe(block.requestsHash, hashed),
    extra: extraColumn(copyExtras({}, block, [...(family.headerFields ?? []), ...LATER_HEADER_FIELDS])),
    checks: "[]",
  };
}

const accessEntry = (entry: Json): AccessEntry => ({
  address: address(entry.address),
  storage_keys: list(entry.storageKeys).map(hex),
});

const authorization = (entry: Json): Authorization => ({
  chain_id: decimal(entry.chainId),
  address: address(entry.address),
  nonce: decimal(entry.nonce),
  y_parity: decimal(entry.yParity ?? entry.v),
  r: word(entry.r, hex),
  s: word(entry.s, hex),
});

/** For a receipt from before `effectiveGasPrice`. */
function priceOf(transaction: Json, header: BlockRow): string {
  if (int(transaction.type ?? 0) < 2) return wei(transaction.gasPrice);
  const cap = BigInt(wei(transaction.maxFeePerGas));
  const bid = BigInt(header.base_fee_per_gas ?? 0) + BigInt(wei(transaction.maxPriorityFeePerGas));
  return `${bid < cap ? bid : cap}`;
}

/** Some clients leave the address out of a failed creation's receipt. */
function createdAddress(row: TransactionRow): string {
  const rlp = new RlpWriter();
  rlp.integer(row.nonce);
  rlp.bytes(row.from_addr);
  rlp.list(0);
  return `0x${Buffer.from(keccak(rlp.since(0))).toString("hex", 12)}`;
}

export interface Reading {
  family: Family;
  chainId: number;
  header: BlockRow;
  /** Reads the fields that a transaction's hash covers. */
  transactionHex: typeof hex;
}

/** Nitro gives this type only the fields that all transactions have, with its fee cap as the price. */
const arbitrumUnsigned = (transaction: Json, chainId: number): Json => ({
  ...transaction,
  chainId: transaction.chainId ?? chainId,
  maxFeePerGas: transaction.maxFeePerGas ?? transaction.gasPrice,
});

export function transactionRow(given: Json, receipt: Json, index: number, reading: Reading): TransactionRow {
  const { family, chainId, header, transactionHex } = reading;
  const type = int(given.type ?? 0);
  const layout = family.layouts?.[type];
  const transaction = layout && type === ARBITRUM.UNSIGNED ? arbitrumUnsigned(given, chainId) : given;
  const isFree = type === PROTOCOL_TYPE && layout !== undefined;
  const hasCaps = type >= 2 && !isFree && type !== family.opaqueType;
  // An Arbitrum retryable may name any 256-bit cap, since nobody has to be able to pay it.
  const isCapHuge = type > 4 && decimal(transaction.maxFeePerGas ?? 0).length > 38;
  // zkSync sends the block's hash as `root`, beside a real status.
  const isPreByzantium = receipt.root?.length === 66 && receipt.root !== header.block_hash;
  const isEthereumTyped = (type >= 1 && type <= 4) || layout?.includes(accessList);
  const row: TransactionRow = {
    block_number: header.block_number,
    block_hash: header.block_hash,
    block_timestamp: header.block_timestamp,
    transaction_index: index,
    transaction_hash: transactionHex(transaction.hash),
    type,
    from_addr: address(transaction.from),
    to_addr: maybe(transaction.to, address),
    value: decimal(transaction.value ?? 0),
    input: transactionHex(transaction.input),
    nonce: uint64(transaction.nonce ?? 0),
    gas_limit: uint64(transaction.gas),
    status: isPreByzantium ? null : int(receipt.status),
    gas_used: int(receipt.gasUsed),
    cumulative_gas_used: int(receipt.cumulativeGasUsed),
    gas_price: isFree ? "0" : (maybe(receipt.effectiveGasPrice, wei) ?? priceOf(transaction, header)),
    signed_gas_price:
      type < 2 || (hasCaps && transaction.maxFeePerGas == null) ? maybe(transaction.gasPrice, wei) : null,
    max_fee_per_gas: hasCaps && !isCapHuge ? maybe(transaction.maxFeePerGas, wei) : null,
    max_priority_fee_per_gas: hasCaps ? maybe(transaction.maxPriorityFeePerGas, wei) : null,
    max_fee_per_blob_gas: type === 3 ? wei(transaction.maxFeePerBlobGas) : null,
    blob_gas_used: type === 3 ? list(transaction.blobVersionedHashes).length * GAS_PER_BLOB : null,
    blob_gas_price: type === 3 ? wei(receipt.blobGasPrice) : null,
    l1_fee: isFree || header.block_timestamp < (PRESETS[chainId]?.l1FeeSince ?? 0) ? null : maybe(receipt.l1Fee, wei),
    contract_address: receipt.contractAddress === ZERO_ADDRESS ? null : maybe(receipt.contractAddress, address),
    state_root: isPreByzantium ? hex(receipt.root) : null,
    signed_chain_id: type === 0 ? null : maybe(transaction.chainId, uint64),
    access_list: isEthereumTyped ? jsonList(transaction.accessList ?? [], accessEntry) : null,
    blob_versioned_hashes: type === 3 ? jsonList(transaction.blobVersionedHashes, hex) : null,
    authorization_list: type === 4 ? jsonList(transaction.authorizationList, authorization) : null,
    v: uint64((isEthereumTyped ? transaction.yParity : null) ?? transaction.v ?? 0),
    r: word(transaction.r ?? "0x", transactionHex),
    s: word(transaction.s ?? "0x", transactionHex),
    is_unproved: false,
    extra: null,
  };
  if (row.to_addr === null && type <= 4) row.contract_address ??= createdAddress(row);
  if (type > 4 || family.receiptFields) {
    const names = [...(layout ?? []).map((field) => field.extra), isCapHuge ? "maxFeePerGas" : undefined];
    row.extra = extraColumn(copyExtras(copyExtras({}, transaction, names), receipt, family.receiptFields ?? []));
  }
  row.is_unproved = family.isOutsideRoots?.(row, header) ?? false;
  return row;
}

export function logRow(log: Json, transaction: TransactionRow, index: number, read: typeof hex): LogRow {
  const topics = list(log.topics);
  if (topics.length > 4) throw new MalformedError("a log has more than four topics");
  return {
    block_number: transaction.block_number,
    block_hash: transaction.block_hash,
    block_timestamp: transaction.block_timestamp,
    transaction_index: transaction.transaction_index,
    transaction_hash: transaction.transaction_hash,
    log_index: index,
    address: read(log.address).toLowerCase(),
    topic0: topics.length > 0 ? read(topics[0]) : null,
    topic1: topics.length > 1 ? read(topics[1]) : null,
    topic2: topics.length > 2 ? read(topics[2]) : null,
    topic3: topics.length > 3 ? read(topics[3]) : null,
    data: read(log.data),
  };
}
