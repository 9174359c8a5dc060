import { dataset, optional, type Row, required, searchable, twinned } from "./dataset.ts";

export const blockNumber = required("int", "Height of the block.");
export const blockTimestamp = required("timestamp", "The block's own time, UTC.");
export const transactionHash = required("hex", "Hash of the transaction.");
export const transactionIndex = required("int", "Position of the transaction in its block.");
export const logIndex = required("int", "Position of the log in its block, counted from the proved receipts.");

const inBlock = {
  block_number: blockNumber,
  block_hash: required("hex", "Hash of the block."),
  block_timestamp: blockTimestamp,
};

export const rawBlocks = dataset({
  name: "raw_blocks",
  doc: "One row per block.",
  key: ["block_number"],
  columns: {
    ...inBlock,
    parent_hash: required("hex", "Hash of the block before."),
    transaction_count: required("int", "Transactions in the whole block."),
    log_count: required("int", "Logs in the whole block."),
    trace_count: optional("int", "Traces in the whole block; null when traces are off."),
    gas_used: required("int", "Gas that the block used."),
    gas_limit: required("uint64", "Gas that the block could have used."),
    base_fee_per_gas: optional("wei", "Base fee; null before London."),
    miner: required("hex", "Receiver of the tips."),
    difficulty: required("bigint", "Proof-of-work difficulty."),
    nonce: optional("hex", "Proof-of-work nonce."),
    mix_hash: optional("hex", "Proof-of-work mix, or the beacon chain's randomness."),
    extra_data: required("hex", "Free bytes of the block's producer."),
    logs_bloom: required("hex", "Bloom filter over the logs' addresses and topics."),
    sha3_uncles: required("hex", "Hash of the uncle headers."),
    uncles: required("json", "Hashes of the uncles."),
    state_root: required("hex", "Root of the state after the block."),
    transactions_root: required("hex", "Root of the transactions."),
    receipts_root: required("hex", "Root of the receipts."),
    withdrawals_root: optional("hex", "Root of the withdrawals; null before Shanghai."),
    withdrawals: optional(
      "json",
      "`{index, validator_index, address, amount}` for each, all as text; `amount` is gwei.",
    ),
    blob_gas_used: optional("int", "Blob gas; null before Cancun. On the OP stack, a data footprint."),
    excess_blob_gas: optional("uint64", "Blob gas above the target so far."),
    parent_beacon_block_root: optional("hex", "Root of the parent beacon block."),
    requests_hash: optional("hex", "Hash of the execution-layer requests; null before Prague."),
    extra: optional("json", "Header fields of later forks and of the chain's family, under their JSON-RPC names."),
    checks: required("json", "The proofs that this block passed."),
  },
});

export const rawTransactions = dataset({
  name: "raw_transactions",
  doc: "One row per transaction, with its receipt.",
  key: ["block_number", "transaction_index"],
  columns: {
    ...inBlock,
    transaction_index: transactionIndex,
    transaction_hash: searchable(transactionHash),
    type: required("int", "Transaction type; 0 for a legacy one."),
    from_addr: searchable(required("hex", "Sender, on the node's word.")),
    to_addr: searchable(optional("hex", "Receiver; null when the transaction creates a contract.")),
    value: twinned(required("bigint", "Wei sent.")),
    input: required("hex", "Call data."),
    nonce: required("uint64", "The sender's count of earlier transactions."),
    gas_limit: required("uint64", "Gas that the sender allowed."),
    status: optional("int", "1 for success, 0 for failure; null before Byzantium."),
    gas_used: required("int", "Gas that the transaction used."),
    cumulative_gas_used: required("int", "Gas used in the block up to and with this transaction."),
    gas_price: required("wei", "The effective price per gas."),
    signed_gas_price: optional("wei", "The price that the sender signed, for types 0 and 1."),
    max_fee_per_gas: optional("wei", "The highest price that the sender accepts."),
    max_priority_fee_per_gas: optional("wei", "The highest tip that the sender accepts."),
    max_fee_per_blob_gas: optional("wei", "The highest blob price that the sender accepts, for type 3."),
    blob_gas_used: optional("int", "Blob gas, for type 3."),
    blob_gas_price: optional("wei", "Price per blob gas, for type 3."),
    l1_fee: optional("wei", "What a rollup charges for its parent chain, on the node's word."),
    contract_address: optional("hex", "Address of the contract that the transaction creates, or tries to."),
    state_root: optional("hex", "State after the transaction, which receipts held before Byzantium."),
    signed_chain_id: optional("uint64", "The chain id inside a typed transaction."),
    access_list: optional("json", "`{address, storage_keys}` for each entry."),
    blob_versioned_hashes: optional("json", "Hashes of the blobs, for type 3."),
    authorization_list: optional("json", "`{chain_id, address, nonce, y_parity, r, s}` for each, for type 4."),
    v: required("uint64", "The signature's `v`; for a typed transaction, its y parity."),
    r: required("hex", "The signature's `r`, in 32 bytes."),
    s: required("hex", "The signature's `s`, in 32 bytes."),
    is_unproved: required(
      "bool",
      "True where no root covers these columns: for a system transaction, and so for its logs; and for a type that this release does not know, whose receipt and logs are proved.",
    ),
    extra: optional(
      "json",
      "Transaction and receipt fields of the chain's family, under their JSON-RPC names. `raw` has the bytes of an unknown type.",
    ),
  },
});

export const rawLogs = dataset({
  name: "raw_logs",
  doc: "One row per log.",
  key: ["block_number", "log_index"],
  columns: {
    ...inBlock,
    transaction_index: transactionIndex,
    transaction_hash: transactionHash,
    log_index: logIndex,
    address: required("hex", "The contract that logged."),
    topic0: optional("hex", "First topic: the event's signature hash, unless the event is anonymous."),
    topic1: optional("hex", "Second topic."),
    topic2: optional("hex", "Third topic."),
    topic3: optional("hex", "Fourth topic."),
    data: required("hex", "The parameters that are not indexed."),
  },
});

export const rawTraces = dataset({
  name: "raw_traces",
  doc: "One row per call frame, with `traces: true`. No root covers traces, and clients differ in gas and error text.",
  key: ["block_number", "trace_index"],
  columns: {
    ...inBlock,
    transaction_index: optional("int", "Position of the transaction in its block; null for a reward."),
    transaction_hash: optional("hex", "Hash of the transaction; null for a reward."),
    trace_index: required("int", "Position of the frame in its block, depth first."),
    trace_address: required("json", "Path of the frame in its transaction's call tree; `[]` for the root."),
    subtraces: required("int", "Frames that this one opened."),
    trace_type: required("text", "`call`, `create`, `suicide` or `reward`."),
    call_type: optional("text", "For a call: `call`, `delegatecall`, `staticcall` or `callcode`."),
    reward_type: optional("text", "For a reward: `block` or `uncle`."),
    from_addr: optional("hex", "Caller, creator, or the contract that ends."),
    to_addr: optional("hex", "Callee, new contract or beneficiary."),
    value: twinned(
      optional(
        "bigint",
        "The frame's `msg.value`. A delegatecall repeats its caller's and a failed frame moves none, so sum `fact_traces.moved`.",
      ),
    ),
    gas: optional("uint64", "Gas given to the frame."),
    gas_used: optional("uint64", "Gas that the frame used."),
    input: optional("hex", "Call data or creation code."),
    output: optional("hex", "Return data or deployed code."),
    error: optional("text", "Why the frame failed, in the client's words."),
    status: required("int", "1 when the frame and all frames above it succeeded, else 0."),
  },
});

export type BlockRow = Row<typeof rawBlocks>;
export type TransactionRow = Row<typeof rawTransactions>;
export type LogRow = Row<typeof rawLogs>;
export type TraceRow = Row<typeof rawTraces>;

/** One block as rows. `traces` is empty when `header.trace_count` is null. */
export interface Block {
  header: BlockRow;
  transactions: TransactionRow[];
  logs: LogRow[];
  traces: TraceRow[];
}

export const RAW_DATASETS = [rawBlocks, rawTransactions, rawLogs, rawTraces];

/** Roughly what a block's rows take in memory. */
export function sizeOfBlock({ transactions, logs, traces }: Block): number {
  let bytes = 2000 + 1000 * transactions.length + 600 * (logs.length + traces.length);
  for (const { input } of transactions) bytes += input.length;
  for (const { data } of logs) bytes += data.length;
  for (const { input, output } of traces) bytes += (input?.length ?? 0) + (output?.length ?? 0);
  return bytes;
}
