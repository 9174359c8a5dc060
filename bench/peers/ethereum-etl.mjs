// ethereum-etl, as its export to CSV and as its stream to Kafka. Ranges here exclude their end; its own include it.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { JsonRpcProvider } from "ethers";
import { measure, measureUntil, scratch } from "../support/measure.mjs";
import { countRows } from "../support/output.mjs";
import { findPython, pipInstalled } from "./install.mjs";

// Its web3 5 imports pkg_resources, which setuptools 81 drops, and does not run on Python 3.11.
const PACKAGES = ["ethereum-etl==2.4.2", "kafka-python>=2.2", "setuptools<81"];
const program = () =>
  join(
    pipInstalled("ethereum-etl", PACKAGES, () => findPython(["3.10", "3.9", "3.8"])),
    "ethereumetl",
  );

// One interpreter does all the work, so fewer threads and larger batches help. Nothing beat the defaults for blocks.
const SETTINGS = {
  defaults: { blocks: [], receipts: [], stream: [] },
  best: { blocks: [], receipts: ["-b", 500, "-w", 2], stream: ["-B", 50, "-w", 2] },
};

/** Measures the three commands that export blocks, transactions and logs. `settings` is "defaults" or "best". */
export async function runEthereumEtl({ url, from, to, folder, settings = "defaults" }) {
  const { blocks, receipts } = SETTINGS[settings];
  const hashes = join(scratch(), "hashes.txt");
  const outputs = (...names) => names.flatMap((name) => [`--${name}-output`, `${name}.csv`]);
  const commands = [
    [
      "export_blocks_and_transactions",
      "-p",
      url,
      "-s",
      from,
      "-e",
      to - 1,
      ...outputs("blocks", "transactions"),
      ...blocks,
    ],
    ["extract_csv_column", "--input", "transactions.csv", "--column", "hash", "--output", hashes],
    ["export_receipts_and_logs", "-p", url, "-t", hashes, ...outputs("receipts", "logs"), ...receipts],
  ];
  const total = { seconds: 0, cpuSeconds: 0, peakMb: 0 };
  for (const args of commands) {
    const step = await measure(program(), args, { cwd: folder });
    total.seconds += step.seconds;
    total.cpuSeconds += step.cpuSeconds;
    total.peakMb = Math.max(total.peakMb, step.peakMb);
  }
  return total;
}

export const countEthereumEtl = (folder) => countRows(folder, (dataset) => `${dataset}.csv`);

/** The topics that the stream writes to. They must exist. */
export const ETHEREUM_ETL_TOPICS = ["blocks", "transactions", "logs"];

/** Measures `ethereumetl stream` to `broker` ("HOST:PORT"), from a node whose head stands still at or past `to - 1`. */
export async function streamEthereumEtl({ url, broker, from, to, settings = "defaults" }) {
  const provider = new JsonRpcProvider(url);
  const head = await provider.getBlockNumber().finally(() => provider.destroy());
  if (head < to - 1) throw new Error(`The range ends at block ${to - 1}, but the node's head is ${head}.`);
  const cursor = join(scratch(), "last-synced-block.txt");
  const source = ["-p", url, "-e", "block,transaction,log", "-l", cursor];
  // The command takes no end block, but a lag holds it at one.
  const range = ["--start-block", from, "--lag", head - (to - 1)];
  return measureUntil(
    program(),
    ["stream", ...source, ...range, "--output", `kafka/${broker}`, ...SETTINGS[settings].stream],
    {
      done: () => existsSync(cursor) && Number.parseInt(readFileSync(cursor, "utf8"), 10) >= to - 1,
      // It moves its cursor without flushing its producer, so the last records leave after the clock has stopped.
      settle: () => sleep(3000),
    },
  );
}
