import type { ChainLake } from "../lake/chain-lake.ts";
import { objectsOf } from "./output.ts";
import { query, queryEngine } from "./query.ts";

export type Sought = { hash: string } | { address: string } | { number: number };
type Rows = Record<string, unknown>[];

const MOST_ROWS = 25;
const MOST_BLOCKS = 100;
const latest = (position: string): string => `ORDER BY block_number DESC, ${position} DESC LIMIT ${MOST_ROWS}`;
const TRANSACTION = "chain_id, block_number, transaction_hash, from_addr, to_addr, value, status";
const TRANSFER =
  "chain_id, block_number, transaction_hash, log_index, standard, contract, from_addr, to_addr, amount, token_id";

const tailOf = (hex: string): number => Number.parseInt(hex.slice(-8), 16);

/** Exact look-ups, by the title of each part of the answer. */
export async function find(
  lakes: readonly ChainLake[],
  sought: Sought,
  signal: AbortSignal,
): Promise<Record<string, Rows>> {
  const ask = async (sql: string): Promise<Rows> =>
    (await query(lakes, () => queryEngine(lakes[0]!.workshop.scratch, undefined, signal), sql, objectsOf<Rows[number]>))
      .result;
  /** The narrow `_tail` columns say which blocks to read, and only those are. */
  async function search(table: string, select: string, columns: string[], hex: string, order = ""): Promise<Rows> {
    const isTail = columns.map((column) => `${column}_tail = ${tailOf(hex)}`).join(" OR ");
    const isExact = columns.map((column) => `${column} = '${hex}'`).join(" OR ");
    const blocks = await ask(
      `SELECT DISTINCT block_number FROM ${table} WHERE ${isTail} ORDER BY 1 DESC LIMIT ${MOST_BLOCKS}`,
    );
    if (blocks.length === 0) return [];
    const within = `block_number IN (${blocks.map(({ block_number }) => block_number)})`;
    const rows = await ask(`SELECT ${select} FROM ${table} WHERE ${within} AND (${isExact}) ${order}`);
    // A busy address may share the tail, and hide the sought one's blocks behind its own.
    const mayBeHidden = blocks.length === MOST_BLOCKS && rows.length < MOST_ROWS;
    return mayBeHidden ? ask(`SELECT ${select} FROM ${table} WHERE ${isExact} ${order}`) : rows;
  }
  const whereIs = ([row]: Rows): string => `chain_id = ${row!.chain_id} AND block_number = ${row!.block_number}`;

  if ("address" in sought) {
    const { address } = sought;
    const sides = ["from_addr", "to_addr"];
    return {
      latest_transactions: await search("raw_transactions", TRANSACTION, sides, address, latest("transaction_index")),
      latest_transfers: await search("decoded_transfers", TRANSFER, sides, address, latest("log_index")),
      logs_emitted: await ask(
        `SELECT chain_id, count(*) AS logs, min(block_number) AS first_block, max(block_number) AS last_block FROM raw_logs WHERE address = '${address}' GROUP BY ALL`,
      ),
      creation: await ask(
        `SELECT chain_id, block_number, transaction_hash, creator FROM decoded_contract_creations WHERE contract = '${address}'`,
      ),
    };
  }
  const transaction = "hash" in sought ? await search("raw_transactions", "*", ["transaction_hash"], sought.hash) : [];
  if (transaction.length > 0) {
    const where = `${whereIs(transaction)} AND transaction_index = ${transaction[0]!.transaction_index} ORDER BY log_index`;
    return {
      transaction,
      logs: await ask(`SELECT log_index, address, topic0, topic1, topic2, topic3, data FROM raw_logs WHERE ${where}`),
      transfers: await ask(`SELECT ${TRANSFER} FROM decoded_transfers WHERE ${where}`),
    };
  }
  const block = await ask(
    `FROM raw_blocks WHERE ${"hash" in sought ? `block_hash = '${sought.hash}'` : `block_number = ${sought.number}`}`,
  );
  return {
    block,
    transactions:
      block.length === 1
        ? await ask(`SELECT ${TRANSACTION} FROM raw_transactions WHERE ${whereIs(block)} ORDER BY transaction_index`)
        : [],
  };
}
