// One protocol's 24 months: a scoped backfill beside the whole chain and Ponder, then the questions on those lakes.
import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { runPonder } from "./peers/ponder.mjs";
import { median, printTable, scratch, varve } from "./support/measure.mjs";
import { startReplays } from "./support/replay.mjs";

const VAULT = "0x00000000000000000000000000000000000fa017";
const EVENTS = [
  "event Transfer(address indexed from, address indexed to, uint256 value)",
  "event Deposit(address indexed user, uint256 amount)",
  "event Deposit(address indexed user, uint256 amount, uint256 fee)",
];
/** Ponder leaves this many blocks at the head until after it says that it is ready. */
const UNFINALISED = 64;

const text = { type: "string" };
const { values } = parseArgs({
  options: { blocks: text, days: text, txs: text, seed: text, "no-peer": { type: "boolean" } },
});
const [blocks, days, txs, seed] = [
  values.blocks ?? 100_000,
  values.days ?? 730,
  values.txs ?? 2,
  values.seed ?? randomInt(2 ** 31),
].map(Number);
const chain = { blocks: blocks + UNFINALISED, blocksPerDay: blocks / days, txs, seed };
console.log(`${blocks} blocks over ${days} days, \`--txs ${txs} --seed ${seed} --max-logs 10000 --latency 50\`.\n`);
const [far, near] = await startReplays(chain, [{ latency: 50, maxLogs: 10_000 }, { maxLogs: 10_000 }]);

const abi = join(scratch(), "vault.abi");
writeFileSync(abi, EVENTS.join("\n"));
const scope = ["--contract", VAULT, "--abi", abi];
const calls = async () => Object.values((await far.stats()).calls).reduce((sum, count) => sum + count, 0);
const ask = async (lake, sql) => JSON.parse((await varve("query", "--lake", lake, "--format", "json", sql)).stdout)[0];

const rows = [];
async function time(tool, run) {
  console.error(tool);
  const before = await calls();
  const { seconds, cpuSeconds, peakMb, logs } = await run();
  rows.push({
    Tool: tool,
    "Wall, s": seconds.toFixed(1),
    "CPU, s": cpuSeconds.toFixed(1),
    "Peak, MB": Math.round(peakMb),
    Calls: (await calls()) - before,
    "Vault logs": logs,
  });
}
async function backfill(node, lake, ...more) {
  const measured = await varve("backfill", "--rpc", node.url, "--lake", lake, "--blocks", `0:${blocks}`, ...more);
  return { ...measured, ...(await ask(lake, `SELECT count(*) AS logs FROM raw_logs WHERE address = '${VAULT}'`)) };
}

const [scoped, whole] = [scratch(), scratch()];
await time("varve, `--contract`", () => backfill(far, scoped, ...scope));
await time("varve, `--contract --raw-only`", () => backfill(far, scratch(), ...scope, "--raw-only"));
await time("varve, whole chain", () => backfill(far, whole));
if (!values["no-peer"]) {
  const job = { url: far.url, chainId: 31338, address: VAULT, events: EVENTS, fromBlock: 0, toBlock: blocks - 1 };
  await time("Ponder", () => runPonder(job).then((measured) => ({ ...measured, logs: measured.events })));
}
printTable(rows);
const { hits } = await ask(scoped, "SELECT count(*) AS hits FROM raw_blocks");
console.log(
  `${hits} blocks hold a hit: ${((rows[0].Calls - 2 * hits) / days).toFixed(1)} calls a date beyond two for each.`,
);
const local = await backfill(near, scratch(), ...scope);
console.log(
  `With no latency the scoped backfill takes ${((1000 * local.seconds) / days).toFixed(1)} ms a date, fetching and all tables included.\n`,
);
await far.stop();

const monthly = (columns) =>
  `SELECT month, ${columns} FROM ez_monthly_activity WHERE contract = '${VAULT}' ORDER BY month`;
const COMMANDS = {
  "`SELECT 1`": ["query", "SELECT 1"],
  "Active addresses and fees by month": ["query", monthly("active_addresses, fees")],
  "New and returning by month": ["query", monthly("new_addresses, returning_addresses")],
  "Are all 24 months there": ["query", monthly("is_complete, history_from")],
  "`status`": ["status"],
};
const answers = [];
for (const [command, args] of Object.entries(COMMANDS)) {
  const row = { Command: command };
  for (const [name, lake] of Object.entries({ Scoped: scoped, "Whole chain": whole })) {
    const runs = [];
    while (runs.length < 5) runs.push(await varve(...args, "--lake", lake));
    row[`${name}, s`] = median(runs.map(({ seconds }) => seconds)).toFixed(2);
    row[`${name}, MB`] = Math.round(median(runs.map(({ peakMb }) => peakMb)));
  }
  answers.push(row);
}
printTable(answers);
