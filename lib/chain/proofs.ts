import type { Block, BlockRow, LogRow, TransactionRow } from "../../schemas/raw.ts";
import type { Family } from "./families.ts";
import { ARBITRUM_LEGACY_TYPE, ETHEREUM_LAYOUTS, type Extra, parseList } from "./layouts.ts";
import type { Check } from "./presets.ts";
import { keccak, MalformedError, RlpWriter } from "./rlp.ts";
import { hasRoot } from "./trie.ts";

export class ProofError extends Error {
  readonly check: Check;

  constructor(check: Check, detail = `its ${check.replaceAll("_", " ")} does not match`) {
    super(detail);
    this.check = check;
  }
}

type Withdrawal = Record<"index" | "validator_index" | "address" | "amount", string>;

const rlp = new RlpWriter();
const NO_EXTRA: Extra = {};
const extraOf = (row: { extra: string | null }): Extra => (row.extra === null ? NO_EXTRA : JSON.parse(row.extra));

function bloomOf(logs: readonly LogRow[]): string {
  const bloom = Buffer.alloc(256);
  for (const item of logs.flatMap((log) => [log.address, log.topic0, log.topic1, log.topic2, log.topic3])) {
    if (item === null) continue;
    const digest = keccak(Buffer.from(item.slice(2), "hex"));
    for (let at = 0; at < 6; at += 2) {
      const bit = ((digest[at]! << 8) | digest[at + 1]!) & 2047;
      bloom[255 - (bit >> 3)]! |= 1 << (bit & 7);
    }
  }
  return `0x${bloom.toString("hex")}`;
}

/** A field is hashed when the node sent it, whatever the fork schedule says. */
export function hasHash(header: BlockRow): boolean {
  const bytes = (value: string | null): unknown => value !== null && rlp.bytes(value);
  const integer = (value: string | number | null): unknown => value !== null && rlp.integer(value);
  rlp.length = 0;
  for (const [name, value] of Object.entries(extraOf(header)).reverse()) {
    // A quantity with an even number of digits has the same RLP as those bytes.
    (name === "slotNumber" || (value as string).length % 2 ? integer : bytes)(value as string);
  }
  bytes(header.requests_hash);
  bytes(header.parent_beacon_block_root);
  integer(header.excess_blob_gas);
  integer(header.blob_gas_used);
  bytes(header.withdrawals_root);
  integer(header.base_fee_per_gas);
  bytes(header.nonce);
  bytes(header.mix_hash);
  bytes(header.extra_data);
  integer(header.block_timestamp);
  integer(header.gas_used);
  integer(header.gas_limit);
  integer(header.block_number);
  integer(header.difficulty);
  bytes(header.logs_bloom);
  bytes(header.receipts_root);
  bytes(header.transactions_root);
  bytes(header.state_root);
  bytes(header.miner);
  bytes(header.sha3_uncles);
  bytes(header.parent_hash);
  rlp.list(0);
  return rlp.hashesTo(0, header.block_hash);
}

function writeType(type: number, family?: Family): void {
  if (type > 255) throw new MalformedError(`type ${type} is more than a byte`);
  if (type !== 0 && !(type === ARBITRUM_LEGACY_TYPE && family?.layouts?.[type])) rlp.byte(type);
}

function writeTransaction(row: TransactionRow, family: Family, checksHash: boolean): void {
  const layout = ETHEREUM_LAYOUTS[row.type] ?? family.layouts?.[row.type];
  const start = rlp.length;
  const extra = row.type > 4 ? extraOf(row) : NO_EXTRA;
  if (typeof extra.raw === "string") rlp.digits(`0x${extra.raw.slice(4)}`);
  else if (layout) {
    for (let index = layout.length - 1; index >= 0; index--) layout[index]!(rlp, row, extra);
    rlp.list(start);
  } else throw new ProofError("transactions_root", `it holds a transaction of unknown type 0x${row.type.toString(16)}`);
  writeType(row.type, family);
  if (checksHash && !rlp.hashesTo(start, row.transaction_hash)) {
    throw new ProofError("transaction_hashes", `the hash of transaction ${row.transaction_index} does not match`);
  }
}

function writeLog(log: LogRow): void {
  const start = rlp.length;
  rlp.bytes(log.data);
  const topics = rlp.length;
  if (log.topic3 !== null) rlp.bytes(log.topic3);
  if (log.topic2 !== null) rlp.bytes(log.topic2);
  if (log.topic1 !== null) rlp.bytes(log.topic1);
  if (log.topic0 !== null) rlp.bytes(log.topic0);
  rlp.list(topics);
  rlp.bytes(log.address);
  rlp.list(start);
}

function writeReceipt(row: TransactionRow, logs: readonly LogRow[], bloom: string, family?: Family): void {
  const start = rlp.length;
  // An OP deposit's nonce is hashed only from Canyon on, which the version tells.
  const extra = row.type > 4 ? extraOf(row) : NO_EXTRA;
  if (extra.depositReceiptVersion) {
    rlp.integer(extra.depositReceiptVersion as string);
    rlp.integer(extra.depositNonce as string);
  }
  // Celo's, for a fee that was paid in a token.
  if (extra.baseFee) rlp.integer(extra.baseFee as string);
  rlp.each(logs, writeLog);
  rlp.bytes(bloom);
  rlp.integer(row.cumulative_gas_used);
  if (row.state_root === null) rlp.integer(row.status);
  else rlp.bytes(row.state_root);
  rlp.list(start);
  writeType(row.type, family);
}

function logsByTransaction({ transactions, logs }: Block): LogRow[][] {
  const lists = transactions.map((): LogRow[] => []);
  for (const log of logs) lists[log.transaction_index]?.push(log);
  return lists;
}

export const awaitsSettlement = ({ checks }: BlockRow): boolean => checks.includes("settled_receipts_root");

/** Whether the receipts of several blocks, one after another, have this root. */
export function hasReceiptsOf(root: string, blocks: readonly Block[]): boolean {
  const [rows, logs] = [blocks.flatMap(({ transactions }) => transactions), blocks.flatMap(logsByTransaction)];
  return hasRoot(rlp, root, rows.length, (at) => writeReceipt(rows[at]!, logs[at]!, bloomOf(logs[at]!)));
}

function writeWithdrawal(withdrawal: Withdrawal): void {
  const start = rlp.length;
  rlp.integer(withdrawal.amount);
  rlp.bytes(withdrawal.address);
  rlp.integer(withdrawal.validator_index);
  rlp.integer(withdrawal.index);
  rlp.list(start);
}

/**
 * Proves the rows themselves, so that what is stored is what was proved, and the lake can be proved again.
 * `blooms` are the receipts' own: the root vouches for them, so they need not be recomputed.
 */
export function prove(block: Block, family: Family, checks: readonly Check[], blooms?: readonly unknown[]): void {
  const { header } = block;
  const covered = block.transactions.filter((row) => !family.isOutsideRoots?.(row, header));
  const logsOf = logsByTransaction(block);
  const checksHashes = checks.includes("transaction_hashes");
  const computedBloom = (): string => bloomOf(covered.flatMap((row) => logsOf[row.transaction_index]!));

  const passes: Record<Check, () => boolean> = {
    header_hash: () => hasHash(header),
    transactions_root: () =>
      hasRoot(rlp, header.transactions_root, covered.length, (at) =>
        writeTransaction(covered[at]!, family, checksHashes),
      ),
    transaction_hashes() {
      if (checks.includes("transactions_root")) return true;
      for (const row of covered) {
        rlp.length = 0;
        if (row.type !== family.opaqueType) writeTransaction(row, family, true);
      }
      return true;
    },
    receipts_root: () =>
      hasRoot(rlp, header.receipts_root, covered.length, (at) => {
        const row = covered[at]!;
        const logs = logsOf[row.transaction_index]!;
        const bloom = blooms?.[row.transaction_index];
        writeReceipt(row, logs, typeof bloom === "string" ? bloom : bloomOf(logs), family);
      }),
    // It takes a later block, so `settledBlocks` and `verify` make this one.
    settled_receipts_root: () => true,
    withdrawals_root() {
      const withdrawals = parseList<Withdrawal>(header.withdrawals);
      const root = header.withdrawals_root;
      return root === null || hasRoot(rlp, root, withdrawals.length, (at) => writeWithdrawal(withdrawals[at]!));
    },
    // The header's total adds nothing to a receipts root, and not every fork defines it as the receipts' sum.
    gas_used: () =>
      covered.every(
        (row, at) => row.gas_used === row.cumulative_gas_used - (covered[at - 1]?.cumulative_gas_used ?? 0),
      ) &&
      (checks.some((check) => check.endsWith("receipts_root")) ||
        header.gas_used === (covered.at(-1)?.cumulative_gas_used ?? 0)),
    bloom: () => computedBloom() === header.logs_bloom,
    bloom_subset: () => (BigInt(computedBloom()) & ~BigInt(header.logs_bloom)) === 0n,
  };
  for (const check of checks) if (!passes[check]()) throw new ProofError(check);
}
