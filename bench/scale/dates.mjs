// Long histories of near-empty dates.
import { appendFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { addDays } from "../../dist/lib/dates.js";
import { scratch, varve } from "../support/measure.mjs";
import { startReplay } from "../support/replay.mjs";
import { figure } from "../support/table.mjs";
import { addressOf, TRANSFER, times, wordOf } from "../support/traffic.mjs";
import { ask, cellsOf, expectEqual, project, rawLake } from "./support.mjs";

const VAULT = "0x00000000000000000000000000000000000fa017";
const USUAL_DATES = 300;
const PUBLISHED = "SELECT count(*) AS dates FROM curated_daily_metrics";
const ABI = "event Transfer(address indexed from, address indexed to, uint256 value)";

const chainOf = (dates, blocksPerDay) =>
  startReplay(["--blocks", dates * blocksPerDay + 100, "--blocks-per-day", blocksPerDay, "--txs", 2]);

/** A writer that stays up. Its peak over ten times the dates says whether its memory is level. */
export async function stream(multiple) {
  const dates = USUAL_DATES * multiple;
  const [node, lake] = [await chainOf(dates, 4), scratch()];
  const run = await varve("run", "--rpc", node.url, "--lake", lake, "--from", 0, "--until", dates * 4);
  await node.stop();
  expectEqual("dates", (await ask(lake, PUBLISHED)).dates, dates);
  return {
    Dates: dates,
    ...cellsOf("`run`", run),
    ...cellsOf("`status`", await varve("status", "--lake", lake)),
    ...cellsOf("`verify`", await varve("verify", "--lake", lake)),
  };
}

/** One contract with a few logs a date, from a node with no latency. */
export async function sparse(multiple) {
  const dates = USUAL_DATES * multiple;
  const [node, lake] = [await chainOf(dates, 25), scratch()];
  const abi = join(dirname(project({ "vault.abi": ABI })), "vault.abi");
  const range = ["--blocks", `0:${dates * 25}`];
  const usage = await varve("backfill", "--rpc", node.url, "--lake", lake, ...range, "--contract", VAULT, "--abi", abi);
  await node.stop();
  expectEqual("dates", (await ask(lake, PUBLISHED)).dates, dates);
  const { filled } = await ask(lake, "SELECT count(DISTINCT dt) AS filled FROM raw_logs");
  const { empty } = await ask(
    lake,
    `SELECT count(*) AS empty FROM parquet_file_metadata('${lake}/[a-z]*/**/*.parquet') WHERE num_rows = 0`,
  );
  return {
    Dates: dates,
    "With a log": filled,
    "Empty files": empty,
    ...cellsOf("`backfill`", usage),
    "ms a date": (1000 * usage.seconds) / dates,
  };
}

const MODEL = `-- inputs: decoded_transfers, prices by dt
-- key: dt
SELECT count(*) * any_value(price) AS volume_f64 FROM decoded_transfers, prices`;

/** A price file that gains a row, in a lake that has one transfer a date. */
export async function changes(multiple, kept) {
  const dates = USUAL_DATES * multiple;
  const topics = [TRANSFER, wordOf(addressOf("from")), wordOf(addressOf("to"))];
  const callsOf = () => [{ from: addressOf("from"), to: VAULT, logs: [{ address: VAULT, topics, data: wordOf(1) }] }];
  const lake = await rawLake(`dates-${multiple}`, kept, { blocks: dates, blocksPerDay: 1, callsOf });
  const prices = times(dates, (at) => `${addDays("2024-01-01", at)},1.5\n`);
  const config = project({
    "varve.yaml": "models: models",
    "models/volume.sql": MODEL,
    "models/prices.csv": `dt,price\n${prices.slice(0, -1).join("")}`,
  });
  const build = () => varve("build", "--lake", lake, "--config", config);
  const first = await build();
  appendFileSync(join(dirname(config), "models/prices.csv"), prices.at(-1));
  const second = await build();
  const { rebuilt } = await ask(lake, "SELECT count(*) AS rebuilt FROM warehouse_manifest WHERE attempts > 1");
  return {
    Dates: figure(dates),
    "First `build`, ms a date": (1000 * first.seconds) / dates,
    ...cellsOf("After one more price", second),
    "Partitions rebuilt": rebuilt,
  };
}
