import type { Block } from "../../schemas/raw.ts";
import { FAMILIES, type Family } from "./families.ts";
import { IncompleteError } from "./incomplete.ts";
import { type Check, presetOf, type Rules } from "./presets.ts";
import { prove } from "./proofs.ts";
import { hex, int, type Json, list, provedHex, type Reply } from "./reply.ts";
import { headerRow, logRow, transactionRow } from "./rows.ts";
import { traceRows } from "./traces.ts";

export const familyOf = (rules: Rules): Family => FAMILIES[rules.family ?? presetOf(rules.chainId).family];

/** The configuration and the height decide which checks apply. What a node sends never does. */
function checksOf(rules: Rules, number: number): readonly Check[] {
  const { early } = presetOf(rules.chainId);
  return rules.checks ?? (early && !rules.family && number < early.before ? early.checks : familyOf(rules).checks);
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
  const isPlain = !family.isUnproved && !family.layouts;
  const transactionHex = isPlain && checks.includes("transaction_hashes") ? provedHex : hex;
  const logHex = checks.includes("receipts_root") ? provedHex : hex;

  const block: Block = { header, transactions: [], logs: [], traces: [] };
  const reading = { family, header, transactionHex };
  for (const [index, receipt] of receipts.entries()) {
    const row = transactionRow(reply.block.transactions[index], receipt, index, reading);
    block.transactions.push(row);
    for (const log of list(receipt.logs)) {
      if ((log.blockHash ?? reply.block.hash) !== reply.block.hash) {
        throw new IncompleteError(`a log of transaction ${index} belongs to another fork`);
      }
      block.logs.push(logRow(log, row, block.logs.length, row.is_unproved ? hex : logHex));
    }
  }
  prove(
    block,
    family,
    checks,
    receipts.map((receipt) => receipt.logsBloom),
  );
  header.log_count = block.logs.length;
  header.checks = JSON.stringify(checks);
  if (rules.traces) {
    block.traces = traceRows(reply, block);
    header.trace_count = block.traces.length;
  }
  return block;
}
