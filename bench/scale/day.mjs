// One full-sized date, with every table.
import { scratch, varve } from "../support/measure.mjs";
import { startReplay } from "../support/replay.mjs";
import { figure } from "../support/table.mjs";
import { tokenTraffic } from "../support/traffic.mjs";
import { ask, cellsOf, expectEqual, rawLake } from "./support.mjs";

const TRANSFERS = "SELECT transfer_count AS transfers FROM curated_daily_metrics";

async function buildAndVerify(name, kept, { blocks, batchSize, ...traffic }) {
  const lake = await rawLake(name, kept, { blocks, blocksPerDay: blocks, batchSize, callsOf: tokenTraffic(traffic) });
  const transfers = blocks * traffic.transactions * traffic.transfers;
  const build = await varve("build", "--lake", lake);
  expectEqual("transfers", (await ask(lake, TRANSFERS)).transfers, transfers);
  const verify = await varve("verify", "--lake", lake);
  return {
    "One date": `${figure(transfers)} transfers in ${figure(blocks)} blocks`,
    ...cellsOf("`build`", build),
    ...cellsOf("`verify`", verify),
    "Both, µs a transfer": (1e6 * (build.seconds + verify.seconds)) / transfers,
  };
}

/** As on Ethereum: 3 million transfers among 1.5 million users of 5,000 tokens. */
export const day = (times, kept) =>
  buildAndVerify(`day-${times}`, kept, {
    blocks: 7200 * times,
    transactions: 139,
    transfers: 3,
    users: 1_500_000 * times,
    tokens: 5000 * times,
  });

/** As on Arbitrum: four small blocks a second. */
export const blocks = (times, kept) =>
  buildAndVerify(`blocks-${times}`, kept, {
    blocks: 345_000 * times,
    batchSize: 20_000,
    transactions: 2,
    transfers: 1,
    users: 300_000 * times,
    tokens: 5000,
  });

/** From a node. It holds its whole chain in memory, so there is no tenfold size. */
export async function busy(times) {
  if (times > 1) return [];
  const last = 7200;
  const node = await startReplay(["--blocks", last + 100, "--blocks-per-day", last, "--txs", 20, "--busy", 400]);
  const [{ erc20Transfers }] = await node.truth(0, last);
  const rows = [];
  for (const args of [
    ["backfill", "--blocks", `0:${last}`],
    ["run", "--from", 0, "--until", last],
  ]) {
    const lake = scratch();
    const usage = await varve(...args, "--rpc", node.url, "--lake", lake);
    const erc20 = "SELECT count(*) AS n FROM decoded_transfers WHERE standard = 'erc20' AND block_number < 7200";
    expectEqual("ERC-20 transfers", (await ask(lake, erc20)).n, erc20Transfers);
    const { transfers } = await ask(lake, TRANSFERS);
    rows.push({ "From a node": `\`${args[0]}\`, ${figure(transfers)} transfers`, ...cellsOf("Date", usage) });
  }
  await node.stop();
  return rows;
}
