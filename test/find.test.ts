import { getAddress } from "ethers";
import { beforeAll, expect, test } from "vitest";
import { Chain, transferLog } from "./support/chain.ts";
import { attempt, folder, varve } from "./support/cli.ts";
import { serve } from "./support/node.ts";

const lake = folder();
const [TOKEN, OTHER] = [`0x${"a".repeat(40)}`, `0x${"d".repeat(40)}`];
/** They end alike, so the narrow column that a search scans first cannot tell them apart. */
const [RARE, BUSY] = [`0x${"b".repeat(32)}f2345678`, `0x${"c".repeat(32)}f2345678`];
const chain = new Chain({
  blocksPerDay: 80,
  transactions: 1,
  logsOf: (number) => [[transferLog(TOKEN, OTHER, number === 2 ? RARE : BUSY, number)]],
});
chain.mine(110).finalize();

beforeAll(async () => {
  const node = await serve(chain);
  await varve(["backfill", "--blocks", "0:111", "--rpc", node.url, "--lake", lake]).finally(node.close);
});

const find = async (text: string | number) =>
  JSON.parse((await varve(["find", text, "--json", "--lake", lake])).stdout);

test.concurrent("a transaction comes with its logs and transfers", async () => {
  const { transactionHash, from } = chain.blocks[90]!.receipts.at(-1);
  expect(await find(transactionHash)).toMatchObject({
    transaction: [{ transaction_hash: transactionHash, block_number: 90, from_addr: from }],
    logs: [{ address: TOKEN }],
    transfers: [{ to_addr: BUSY, amount: 90 }],
  });
});

test.concurrent("a block is found by hash and by number", async () => {
  const { block, receipts } = chain.blocks[7]!;
  expect(await find(block.hash)).toMatchObject({
    block: [{ block_number: 7, parent_hash: block.parentHash }],
    transactions: receipts.map(({ transactionHash }) => ({ transaction_hash: transactionHash })),
  });
  expect((await varve(["find", 7, "--lake", lake])).stdout).toMatch(new RegExp(`block_hash +${block.hash}`));
});

test.concurrent("an address gives its latest transfers, though a busy one ends like it", async () => {
  expect(await find(getAddress(RARE))).toMatchObject({ latest_transfers: [{ block_number: 2, to_addr: RARE }] });
  const latest = (await find(BUSY)).latest_transfers.map((row: { block_number: number }) => row.block_number);
  expect(latest).toEqual(Array.from({ length: 25 }, (_, at) => 110 - at));
  expect((await find(TOKEN)).logs_emitted).toMatchObject([{ logs: 110, first_block: 1, last_block: 110 }]);
});

test.concurrent.for([
  ["111", 1, /holds blocks 0 to 110 .*varve backfill/],
  [`0x${"1".repeat(64)}`, 1, /is not in the lake/],
  ["vitalik.eth", 2, /is not a hash/],
] as const)("%s is not found", async ([text, status, message]) => {
  const { code, stderr } = await attempt(["find", text, "--lake", lake]);
  expect([code, stderr]).toEqual([status, expect.stringMatching(message)]);
});
