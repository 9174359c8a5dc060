// Raw lakes larger than a replaying node can hold, made without one: their blocks go straight to the lake's own writer.
import { randomBytes } from "node:crypto";
import { FAMILIES } from "../../dist/lib/chain/families.js";
import { prove } from "../../dist/lib/chain/proofs.js";
import { keccak, RlpWriter } from "../../dist/lib/chain/rlp.js";
import { Lake } from "../../dist/lib/lake/lake.js";
import { pack } from "../../dist/lib/lake/runs.js";
import { recordSettings } from "../../dist/lib/lake/settings.js";
import { store } from "../../dist/lib/lake/store.js";
import { Writer } from "../../dist/lib/lake/writer.js";
import { rawBlocks, rawTransactions } from "../../dist/schemas/raw.js";

export const CHAIN_ID = 1337;
const MIDNIGHT = 1_704_067_200;
const GAS = 50_000;
const CHECKS = ["header_hash", "transactions_root", "transaction_hashes", "receipts_root", "gas_used"];
const BLANKS = { int: 0, timestamp: 0, bool: false, hex: "0x", json: "[]" };
const blankRow = ({ columns }) =>
  Object.fromEntries(
    Object.entries(columns).map(([name, { kind, nullable }]) => [name, nullable ? null : (BLANKS[kind] ?? "0")]),
  );
const [blankHeader, blankTransaction] = [blankRow(rawBlocks), blankRow(rawTransactions)];

export const randomHex = (bytes) => `0x${randomBytes(bytes).toString("hex")}`;

// The prover is made to tell the hashes that it expects, so that `varve verify` has real proofs to repeat.
const expected = [];
RlpWriter.prototype.hashesTo = function (position) {
  return expected.push(`0x${Buffer.from(keccak(this.since(position))).toString("hex")}`);
};
function hashesFor(block, check) {
  prove(block, FAMILIES.ethereum, [check]);
  return expected.splice(0);
}

function blockOf(block_number, block_timestamp, parent_hash, calls) {
  const place = { block_number, block_timestamp, block_hash: "" };
  const logs = [];
  const transactions = calls.map(({ from, to, logs: own = [] }, transaction_index) => {
    for (const { address, topics, data } of own) {
      const [topic0 = null, topic1 = null, topic2 = null, topic3 = null] = topics;
      const log_index = logs.length;
      logs.push({ ...place, transaction_index, log_index, address, topic0, topic1, topic2, topic3, data });
    }
    return {
      ...blankTransaction,
      ...place,
      transaction_index,
      from_addr: from,
      to_addr: to,
      nonce: `${block_number * 10_000 + transaction_index}`,
      status: 1,
      gas_used: GAS,
      cumulative_gas_used: GAS * (transaction_index + 1),
      gas_price: "1000000000",
      signed_gas_price: "1000000000",
      r: "0x01",
      s: "0x01",
    };
  });
  const counts = { transaction_count: transactions.length, log_count: logs.length, gas_used: GAS * calls.length };
  const header = { ...blankHeader, ...place, ...counts, parent_hash, checks: JSON.stringify(CHECKS) };
  const block = { header, transactions, logs, traces: [] };
  for (const [at, hash] of hashesFor(block, "transaction_hashes").entries()) transactions[at].transaction_hash = hash;
  [header.transactions_root] = hashesFor(block, "transactions_root");
  [header.receipts_root] = hashesFor(block, "receipts_root");
  const [hash] = hashesFor(block, "header_hash");
  for (const row of [header, ...transactions, ...logs]) row.block_hash = hash;
  for (const log of logs) log.transaction_hash = transactions[log.transaction_index].transaction_hash;
  return block;
}

/**
 * Stores `blocks` blocks, and one more that closes the last date. `callsOf(number)` gives a block's transactions, each
 * as `{ from, to, logs: [{ address, topics, data }] }`. Resolves to the middle block.
 */
export async function makePlainLake(location, { blocks, blocksPerDay = 7200, batchSize = 2000, callsOf }) {
  const batches = [{ from: 0, size: batchSize }];
  let middle;
  async function* runs() {
    let parent = `0x${"0".repeat(64)}`;
    for (let number = 0; number <= blocks; number++) {
      const time = MIDNIGHT + Math.floor((number * 86_400) / blocksPerDay);
      const block = blockOf(number, time, parent, number < blocks ? callsOf(number) : []);
      parent = block.header.block_hash;
      if (number === blocks >> 1) middle = block;
      yield* pack([block], batches, false);
      // Slices are sealed in the background, which a loop with no I/O would starve.
      if (number % 100 === 0) await new Promise(setImmediate);
    }
  }
  const lake = await Lake.open(location, "write");
  const chain = await lake.chain(CHAIN_ID);
  await recordSettings(chain, { batches });
  const writer = await new Writer(chain).start();
  await store(runs(), writer);
  await writer.finish();
  await lake.close();
  return middle;
}
