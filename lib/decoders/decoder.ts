import type { Dataset, Row } from "../../schemas/dataset.ts";
import {
  type BlockRow,
  type LogRow,
  rawBlocks,
  rawLogs,
  rawTraces,
  rawTransactions,
  type TraceRow,
  type TransactionRow,
} from "../../schemas/raw.ts";
import { digest } from "../digest.ts";
import type { Contract } from "../lake/records.ts";

/**
 * Raise it in a release that changes what any decoder or built-in model gives, and give that number to the decoder as
 * its `generation`. A lake records the highest that it has seen, and an older release then leaves the building alone.
 */
export const DECODER_GENERATION = 2;

const pick = <Columns extends object, Name extends keyof Columns>(
  columns: Columns,
  ...names: Name[]
): Pick<Columns, Name> => Object.fromEntries(names.map((name) => [name, columns[name]])) as Pick<Columns, Name>;

/** The raw columns that decoders may use. The builder reads no others. */
export const DECODER_COLUMNS = {
  blocks: pick(rawBlocks.columns, "block_number", "block_timestamp", "base_fee_per_gas", "trace_count"),
  transactions: pick(
    rawTransactions.columns,
    "block_number",
    "transaction_index",
    "transaction_hash",
    "from_addr",
    "to_addr",
    "status",
    "gas_used",
    "gas_price",
    "blob_gas_used",
    "blob_gas_price",
    "l1_fee",
    "contract_address",
    "extra",
  ),
  logs: pick(
    rawLogs.columns,
    "block_number",
    "transaction_index",
    "log_index",
    "address",
    "topic0",
    "topic1",
    "topic2",
    "topic3",
    "data",
  ),
  traces: pick(
    rawTraces.columns,
    "block_number",
    "transaction_index",
    "trace_index",
    "trace_type",
    "from_addr",
    "to_addr",
    "status",
  ),
};

export type Header = Pick<BlockRow, keyof typeof DECODER_COLUMNS.blocks>;
export type Transaction = Pick<TransactionRow, keyof typeof DECODER_COLUMNS.transactions>;
export type Log = Pick<LogRow, keyof typeof DECODER_COLUMNS.logs>;
export type Trace = Pick<TraceRow, keyof typeof DECODER_COLUMNS.traces>;

export interface Source {
  header: Header;
  transactions: readonly Transaction[];
  logs: readonly Log[];
  traces: readonly Trace[];
  /** Whether the lake has kept the traces that the header may count. */
  hasTraces: boolean;
}

export interface Output {
  row<D extends Dataset>(dataset: D, row: Row<D>): void;
  /** A log that is this decoder's to decode, and does not. It stays in raw and is counted. */
  undecoded(log: Log): void;
}

/** Turns blocks into rows, the same for the lake, the served tier and `varve tail`. */
export interface Decoder {
  id: string;
  version: string;
  outputs: { dataset: Dataset; version: string }[];
  /** The raw tables that its rows depend on. */
  inputs: string[];
  /** SQL that is true of every log and trace that it needs, so that the others need not be read. */
  logFilter?: string;
  traceFilter?: string;
  /** The configured contract whose events these are. It is given that contract's logs alone. */
  contract?: Contract;
  /** For a configured contract: names its addresses up to a block. */
  addressesBy?(through: number): string;
  decode(block: Source, output: Output): void;
}

/** The identity of a decoder with one table. `settings` is whatever else decides its rows. */
export function builtIn(
  dataset: Dataset,
  generation: number,
  settings?: unknown,
): Pick<Decoder, "id" | "version" | "outputs"> {
  const columns = Object.entries(dataset.columns).map(([name, { kind }]) => [name, kind]);
  const version = `${generation}-${digest([columns, settings]).slice(0, 8)}`;
  return { id: dataset.name, version, outputs: [{ dataset, version }] };
}

export const LOG_INPUTS = [rawTransactions.name, rawLogs.name];

/** A scoped block holds only some of its transactions, so a position may not be an index. */
export function transactionAt({ transactions }: Source, position: number): Transaction {
  const atIndex = transactions[position];
  return atIndex?.transaction_index === position
    ? atIndex
    : transactions.find((row) => row.transaction_index === position)!;
}

export const placeOf = ({ header }: Source, { transaction_index, transaction_hash }: Transaction) => ({
  block_number: header.block_number,
  block_timestamp: header.block_timestamp,
  transaction_index,
  transaction_hash,
});
