// A large lake of plain transfers, made without a node: its blocks go straight to the lake's own writer.
import { createHash, randomBytes } from "node:crypto";
import { Lake } from "../../dist/lib/lake/lake.js";
import { recordSettings } from "../../dist/lib/lake/settings.js";
import { store } from "../../dist/lib/lake/store.js";
import { Writer } from "../../dist/lib/lake/writer.js";
import { rawBlocks, rawTransactions } from "../../dist/schemas/raw.js";
import { keep } from "../../dist/services/sink/keep.js";

const PER_BLOCK = 200;
const BLANKS = { int: 0, timestamp: 0, bool: false, hex: "0x", json: "[]" };
const blankRow = ({ columns }) =>
  Object.fromEntries(
    Object.entries(columns).map(([name, { kind, nullable }]) => [name, nullable ? null : (BLANKS[kind] ?? "0")]),
  );
const blockHash = (number) => `0x${createHash("sha256").update(`${number}`).digest("hex")}`;

/** Gives a transaction in the middle, to look for. */
export async function makePlainLake(location, transactionCount) {
  const [blankHeader, blankTransaction] = [blankRow(rawBlocks), blankRow(rawTransactions)];
  const users = Array.from({ length: 200_000 }, () => `0x${randomBytes(20).toString("hex")}`);
  const anyone = () => users[Math.floor(Math.random() * users.length)];
  const count = Math.ceil(transactionCount / PER_BLOCK);
  let sample;
  async function* blocks() {
    for (let number = 0; number < count; number++) {
      const place = {
        block_number: number,
        block_hash: blockHash(number),
        block_timestamp: 1_704_067_200 + 12 * number,
      };
      const hashes = randomBytes(32 * PER_BLOCK).toString("hex");
      const transactions = Array.from({ length: PER_BLOCK }, (_, at) => ({
        ...blankTransaction,
        ...place,
        transaction_index: at,
        transaction_hash: `0x${hashes.slice(64 * at, 64 * at + 64)}`,
        from_addr: anyone(),
        to_addr: anyone(),
      }));
      const header = { ...blankHeader, ...place, parent_hash: blockHash(number - 1), transaction_count: PER_BLOCK };
      if (number === count >> 1) sample = transactions[0];
      yield { header, transactions, logs: [], traces: [] };
    }
  }
  const lake = await Lake.open(location, "write");
  const chain = await lake.chain(1337);
  await recordSettings(chain, { batches: [{ from: 0, size: 2000 }] });
  const writer = await new Writer(chain).start();
  await store(keep(blocks(), writer), writer);
  await writer.finish();
  await lake.close();
  return sample;
}
