import { type Column, dataset, optional, required, searchable, twinned } from "./dataset.ts";
import { blockNumber, blockTimestamp, logIndex, rawTransactions, transactionHash, transactionIndex } from "./raw.ts";

const { status, gas_used, gas_price } = rawTransactions.columns;

/** Marks a 256-bit column that can be negative, for engines whose wide integers are either signed or not. */
export const signed = <C extends Column>(column: C): C => ({ ...column, isSigned: true });
export const isSigned = (column: Column): boolean => "isSigned" in column;

const inTransaction = {
  block_number: blockNumber,
  block_timestamp: blockTimestamp,
  transaction_index: transactionIndex,
  transaction_hash: transactionHash,
};

export const decodedTransfers = dataset({
  name: "decoded_transfers",
  doc: "One row per token transfer, told by the contract's entry or else by the shape of its log. Any contract can emit one.",
  key: ["block_number", "log_index", "batch_index"],
  columns: {
    ...inTransaction,
    log_index: logIndex,
    batch_index: required("int", "Position in an ERC-1155 batch or an ERC-2309 range; otherwise 0."),
    standard: optional(
      "text",
      "`erc20`, `erc721`, `erc1155` or `erc6909`; null when a log with nothing indexed does not tell.",
    ),
    contract: required("hex", "The token."),
    from_addr: searchable(required("hex", "Sender; the zero address for a mint.")),
    to_addr: searchable(required("hex", "Receiver; the zero address for a burn.")),
    amount: twinned(optional("bigint", "In the token's smallest unit; 1 for ERC-721.")),
    token_id: optional("bigint", "Null for ERC-20. When `standard` is null, the log's number."),
    gas_used: required("int", "Gas of the whole transaction. Sum fees from `decoded_transaction_fees`, not from here."),
    gas_price,
  },
});

export const decodedTransactionFees = dataset({
  name: "decoded_transaction_fees",
  doc: "One row per transaction, failed ones too, with what its sender paid, in wei.",
  key: ["block_number", "transaction_index"],
  columns: {
    ...inTransaction,
    from_addr: required("hex", "The sender, who pays."),
    to_addr: optional("hex", "The receiver; null for a creation."),
    status,
    gas_used,
    gas_price,
    execution_fee: required("wei", "`gas_used` × `gas_price`, which is `base_fee` + `tip`."),
    base_fee: required("wei", "The part at the block's base fee: burnt on Ethereum, paid to a vault on most rollups."),
    tip: required("wei", "The part above the base fee."),
    blob_fee: required("wei", "For blobs, in type 3."),
    l1_fee: required("wei", "A rollup's charge for its parent chain. Arbitrum's is already inside `gas_used`."),
    operator_fee: required("wei", "The OP stack's operator fee, from Isthmus on."),
    total_fee: required("wei", "`execution_fee` + `blob_fee` + `l1_fee` + `operator_fee`."),
  },
});

export const decodedContractCreations = dataset({
  name: "decoded_contract_creations",
  doc: "One row per contract created. Without traces, contracts that other contracts create are not seen.",
  key: ["block_number", "transaction_index", "trace_index"],
  columns: {
    ...inTransaction,
    trace_index: optional("int", "The frame that created it; null when the row comes from a receipt."),
    contract: required("hex", "The new contract."),
    creator: optional("hex", "The account or contract that created it."),
  },
});

export const decodedUserOperations = dataset({
  name: "decoded_user_operations",
  doc: "One row per ERC-4337 operation that a canonical EntryPoint ran.",
  key: ["block_number", "log_index"],
  columns: {
    ...inTransaction,
    log_index: logIndex,
    entry_point: required("hex", "The EntryPoint."),
    entry_point_version: required("text", "`0.6` to `0.9`."),
    user_op_hash: required("hex", "Hash of the operation."),
    sender: required("hex", "The smart account."),
    paymaster: optional("hex", "Who paid, when not the account."),
    bundler: required("hex", "Sender of the transaction."),
    nonce: required("bigint", "The account's nonce, with its key."),
    success: required("bool", "Whether the operation's call succeeded."),
    actual_gas_cost: required("bigint", "Wei that the account or paymaster paid."),
    actual_gas_used: required("bigint", "Gas that it was charged for."),
  },
});

export const decodedDexSwaps = dataset({
  name: "decoded_dex_swaps",
  doc: "One row per Swap event of Uniswap v2 or v3, or of a clone. Any contract can emit one.",
  key: ["block_number", "log_index"],
  columns: {
    ...inTransaction,
    log_index: logIndex,
    protocol: required("text", "`uniswap_v2` or `uniswap_v3`: the shape of the event."),
    pool: required("hex", "The pool."),
    sender: required("hex", "Who called the pool, often a router."),
    recipient: required("hex", "Who got the output."),
    amount0: signed(required("bigint", "The pool's gain of token 0; negative when it paid out.")),
    amount1: signed(required("bigint", "The pool's gain of token 1.")),
    sqrt_price_x96: optional("bigint", "The price after the swap, in v3."),
    tick: optional("int", "The tick after the swap, in v3."),
  },
});

/** The columns that each `decoded_<contract>_<event>` table has before the event's parameters. */
export const eventColumns = {
  block_number: blockNumber,
  block_timestamp: blockTimestamp,
  transaction_hash: transactionHash,
  log_index: logIndex,
  contract: required("hex", "The contract that logged."),
  signature: required("text", "The event's signature, which tells overloads and upgrades apart."),
};

export const DECODED_DATASETS = [
  decodedTransfers,
  decodedTransactionFees,
  decodedContractCreations,
  decodedUserOperations,
  decodedDexSwaps,
];
