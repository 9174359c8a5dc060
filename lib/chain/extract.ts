import type { Block, TransactionRow } from "../../schemas/raw.ts";
import { FAMILIES, type Family } from "./families.ts";
import { extendHeader, fitted, unknownTransactions } from "./forks.ts";
import { IncompleteError } from "./incomplete.ts";
import { type Check, chosenChecks, presetOf, type Rules } from "./presets.ts";
import { ProofError, prove } from "./proofs.ts";
import { hex, int, type Json, list, provedHex, type Reply } from "./reply.ts";
import { headerRow, logRow, type Reading, transactionRow } from "./rows.ts";
import { traceRows } from "./traces.ts";

const TRANSACTION_CHECKS: Check[] = ["transactions_root", "transaction_hashes"];

export const familyOf = (rules: Rules): Family => FAMILIES[rules.family ?? presetOf(rules.chainId).family];

/** The configuration and the height decide which checks apply. What a node sends never does. */
export function checksOf(rules: Rules, number: number): readonly Check[] {
  const { early } = presetOf(rules.chainId);
  const own = early && !rules.family && number < early.before ? early.checks : familyOf(rules).checks;
  return chosenChecks(rules, number) ?? own;
}

/** The transactions whose proof needs their raw bytes. Only a receipts root can vouch that their type is what the node says. */
export function unknownOf({ block }: Reply, rules: Rules): Json[] {
  const checks = checksOf(rules, Number(block.number));
  const isVouched = checks.includes("receipts_root") && checks.some((check) => TRANSACTION_CHECKS.includes(check));
  return isVouched ? unknownTransactions(block, familyOf(rules)) : [];
}

function unknownRow(transaction: Json, receipt: Json, index: number, reading: Reading, raw: unknown): TransactionRow {
  const fit = fitted(transaction);
  const effectiveGasPrice = receipt.effectiveGasPrice ?? fit.gasPrice ?? 0;
  const row = transactionRow(fit, { ...receipt, effectiveGasPrice }, index, reading);
  if (row.is_unproved) throw new ProofError("receipts_root", `no root vouches for the type of transaction ${index}`);
  if (!raw) return row;
  if (Number(hex(raw).slice(0, 4)) !== row.type) throw new ProofError("transaction_hashes");
  return { ...row, is_unproved: true, extra: JSON.stringify({ ...JSON.parse(row.extra ?? "{}"), raw: hex(raw) }) };
}

function receiptsOf({ block, receipts }: Reply): Json[] {
  const transactions = list(block.transactions);
  if (transactions.length === 0) return [];
  if (receipts?.length !== transactions.length) {
    throw new IncompleteError(`it has ${transactions.length} transactions and ${receipts?.length ?? "no"} receipts`);
  }
  for (const [index, receipt] of list(receipts).entries()) {
    if (receipt?.transactionHash !== transactions[index].hash || (receipt.blockHash ?? block.hash) !== block.hash) {
      throw new IncompleteError(`receipt ${index} is missing or belongs to another fork`);
    }
  }
  return receipts;
}

/** Proves a node's reply and turns it into rows. Throws for a reply that must be fetched again. */
export function extract(reply: Reply, rules: Rules): Block {
  const family = familyOf(rules);
  let checks = checksOf(rules, int(reply.block.number));
  const header = headerRow(reply.block, family, checks.includes("header_hash") ? provedHex : hex);
  const receipts = receiptsOf(reply);
  // The receipts root covers each type byte, so a node cannot plant this type to escape the other root.
  if (family.opaqueType && reply.block.transactions.some((item: Json) => Number(item.type) === family.opaqueType)) {
    checks = checks.filter((check) => check !== "transactions_root");
  }
  const raw = reply.rawTransactions;
  const lacksBytes = raw !== undefined && ![...raw.values()].every(Boolean);
  if (lacksBytes) checks = checks.filter((check) => !TRANSACTION_CHECKS.includes(check));
  // Either way a root must match, so a node gains nothing by adding or dropping this field.
  if (family.settlesLater && reply.block.settledHeight != null)
    checks = checks.map((check) => (check === "receipts_root" ? "settled_receipts_root" : check));
  const isPlain = !family.isOutsideRoots && !family.layouts && !raw;
  const transactionHex = isPlain && checks.includes("transaction_hashes") ? provedHex : hex;
  const logHex = checks.includes("receipts_root") ? provedHex : hex;

  const block: Block = { header, transactions: [], logs: [], traces: [] };
  const reading = { family, header, transactionHex, chainId: rules.chainId };
  for (const [index, receipt] of receipts.entries()) {
    const transaction = reply.block.transactions[index];
    const row = raw?.has(transaction.hash)
      ? unknownRow(transaction, receipt, index, reading, raw.get(transaction.hash))
      : transactionRow(transaction, receipt, index, reading);
    row.is_unproved ||= lacksBytes;
    block.transactions.push(row);
    for (const log of list(receipt.logs)) {
      if ((log.blockHash ?? reply.block.hash) !== reply.block.hash) {
        throw new IncompleteError(`a log of transaction ${index} belongs to another fork`);
      }
      block.logs.push(logRow(log, row, block.logs.length, row.is_unproved ? hex : logHex));
    }
  }
  const blooms = receipts.map((receipt) => receipt.logsBloom);
  try {
    prove(block, family, checks, blooms);
  } catch (error) {
    if ((error as ProofError).check !== "header_hash" || !extendHeader(header, reply, family)) throw error;
    prove(block, family, checks, blooms);
  }
  header.log_count = block.logs.length;
  header.checks = JSON.stringify(checks);
  if (rules.traces) {
    block.traces = traceRows(reply, block, family);
    header.trace_count = block.traces.length;
  }
  return block;
}
