// Each command that needs no broker, as a whole process, at one size and at ten times that.
import { randomInt } from "node:crypto";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { printTable, scratch, varve } from "./support/measure.mjs";
import { startReplay } from "./support/replay.mjs";

const text = { type: "string" };
const { values } = parseArgs({ options: { blocks: text, txs: text, seed: text, only: text } });
const [blocks, txs, seed] = [values.blocks ?? 500, values.txs ?? 150, values.seed ?? randomInt(2 ** 31)].map(Number);
console.log(`Replay node, \`--txs ${txs} --seed ${seed}\`, four dates at the smaller size.\n`);
const node = await startReplay(["--blocks", 10 * blocks, "--txs", txs, "--seed", seed, "--blocks-per-day", blocks / 4]);

const rows = new Map();
for (const size of [blocks, 10 * blocks]) {
  const [raw, built, streamed] = [scratch(), scratch(), scratch()];
  const fetching = (lake) => ["--rpc", node.url, "--lake", lake];
  const [hash] = (await node.call("eth_getBlockByNumber", "0x9", false)).transactions;
  const commands = {
    "backfill --raw-only": ["backfill", ...fetching(raw), "--blocks", `0:${size}`, "--raw-only"],
    build: ["build", "--lake", raw],
    backfill: ["backfill", ...fetching(built), "--blocks", `0:${size}`],
    "backfill, again": ["backfill", ...fetching(built), "--blocks", `0:${size}`],
    "run, no broker": ["run", ...fetching(streamed), "--from", 0, "--until", size - 1],
    verify: ["verify", "--lake", built],
    "verify --rebuild": ["verify", "--lake", built, "--rebuild"],
    "query, the top tokens": [
      "query",
      "--lake",
      built,
      "SELECT contract, sum(amount) FROM decoded_transfers GROUP BY 1 ORDER BY count(*) DESC LIMIT 9",
    ],
    "query, every log as CSV": [
      "query",
      "--lake",
      built,
      "FROM raw_logs",
      "--format",
      "csv",
      "--output",
      join(scratch(), "logs.csv"),
    ],
    "query, every transfer as JSON": [
      "query",
      "--lake",
      built,
      "FROM decoded_transfers",
      "--format",
      "json",
      "--output",
      join(scratch(), "transfers.json"),
    ],
    find: ["find", "--lake", built, hash],
    status: ["status", ...fetching(built)],
    catalog: ["catalog", "--lake", built, "--for", "duckdb"],
  };
  const logs = (await node.truth(0, size)).reduce((sum, date) => sum + date.logs, 0);
  for (const [name, args] of Object.entries(commands).filter(
    ([name]) => values.only?.split(";").includes(name) ?? true,
  )) {
    console.error(`${name}, ${size} blocks`);
    const { seconds, peakMb } = await varve(...args);
    rows.set(name, {
      Command: `\`${name}\``,
      ...rows.get(name),
      [`${size} blocks, s`]: seconds.toFixed(2),
      [`${size} blocks, MB`]: Math.round(peakMb),
    });
    if (name === "build") console.log(`\`build\` of ${logs} logs: ${Math.round(logs / seconds)} a second.\n`);
  }
}
printTable([...rows.values()]);
await node.stop();
