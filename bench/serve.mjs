// What serves applications: the library, replay, the projector and find. Markdown goes to stdout, progress to stderr.
import { randomBytes } from "node:crypto";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { program } from "commander";
import pg from "pg";
import { startKafka } from "../dist/lib/local/kafka.js";
import { startPostgres } from "../dist/lib/local/postgres.js";
import { startRegistry } from "../dist/lib/local/registry.js";
import { measure, measureUntil, median, printTable, scratch, varve } from "./support/measure.mjs";
import { makePlainLake } from "./support/plain-lake.mjs";
import { startReplay } from "./support/replay.mjs";
import { figure } from "./support/table.mjs";
import { addressOf, times } from "./support/traffic.mjs";

const CHAIN_ID = 31338;
const HEAD_BLOCKS = 40;
const HEAD_STEP_MS = 300;
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const unique = () => `bench_${randomBytes(4).toString("hex")}`;
const cleanups = [];

function once(make) {
  let made;
  return () => {
    made ??= make();
    return made;
  };
}

/** The server that the variable names, or else one started here. The commands get it by flag alone. */
function server(variable, start) {
  const given = process.env[variable];
  delete process.env[variable];
  return once(async () => {
    if (given) return given;
    const started = await start();
    cleanups.push(started.stop);
    return started.url;
  });
}
const kafka = server("KAFKA_BROKERS", startKafka);
const registry = server("SCHEMA_REGISTRY_URL", startRegistry);
const postgres = server("DATABASE_URL", startPostgres);

async function newTopics() {
  const [brokers, registryUrl, prefix] = await Promise.all([kafka(), registry(), unique()]);
  const flags = ["--kafka", brokers, "--registry", registryUrl, "--prefix", prefix, "--chain", CHAIN_ID];
  return { flags, settings: { brokers, registry: registryUrl, prefix, chainId: CHAIN_ID } };
}

async function newDatabase() {
  const [admin, url, name] = [new pg.Pool({ connectionString: await postgres() }), new URL(await postgres()), unique()];
  await admin.query(`CREATE DATABASE ${name}`);
  url.pathname = name;
  const client = new pg.Client(url.href);
  await client.connect();
  cleanups.push(async () => {
    await client.end();
    await admin.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await admin.end();
  });
  return { url: url.href, first: async (sql) => (await client.query(sql)).rows[0] };
}

/** Both topics, filled with mainnet-shaped blocks. */
const filled = once(async () => {
  const [node, topics] = await Promise.all([startReplay(["--blocks", options.blocks]), newTopics()]);
  const flags = [...topics.flags, "--lake", scratch(), "--until", options.blocks - 1];
  await varve("follow", "--rpc", node.url, "--from", 0, ...flags);
  await node.stop();
  await varve("gate", ...flags);
  return topics;
});

const replayed = once(async () => {
  const lake = join(scratch(), "lake");
  return {
    lake,
    usage: await varve("replay", "--from-offset", 0, "--raw-only", "--lake", lake, ...(await filled()).flags),
  };
});

const row = (what, result, target, { cpuSeconds, peakMb }) => ({
  Measure: what,
  Result: result,
  Target: target,
  "CPU, s": figure(cpuSeconds, 2),
  "Peak, MB": figure(peakMb),
});

async function catchUp(what, flags) {
  const database = await newDatabase();
  const usage = await varve("project", "--db", database.url, "--until", options.blocks - 1, ...flags);
  const { count } = await database.first("SELECT count(*) FROM served_transfers");
  return row(what, `${figure(count / usage.seconds)} transfers/s`, "50,000", usage);
}

const MEASURES = {
  async library() {
    const settings = { ...(await filled()).settings, group: unique(), until: options.blocks - 1 };
    const usage = await measure(process.execPath, [pathOf("support/consume.mjs"), JSON.stringify(settings)]);
    const { records, seconds } = JSON.parse(usage.stdout);
    return row("Library, from its first event on", `${figure(records / seconds)} records/s`, "300,000", usage);
  },

  async replay() {
    const { usage } = await replayed();
    return row("`replay --raw-only`", `${figure(options.blocks / usage.seconds)} blocks/s`, "250", usage);
  },

  projector: async () => [
    await catchUp("Projector, from the lake", ["--lake", (await replayed()).lake]),
    await catchUp("Projector, from the head topic", ["--lake", scratch(), ...(await filled()).flags]),
  ],

  /** A cursor ends with the time at which its record was written, so the status row says how late it is. */
  async head() {
    const [topics, database] = [await newTopics(), await newDatabase()];
    const node = await startReplay(["--blocks", HEAD_BLOCKS, "--live", HEAD_STEP_MS, "--reorg-rate", 0]);
    const flags = [...topics.flags, "--lake", scratch()];
    const delays = new Map();
    let following;
    async function look() {
      const state = await database.first("SELECT block_number::int, cursor FROM served_status").catch(() => "no table");
      if (state === "no table") return false;
      following ??= varve("follow", "--rpc", node.url, "--from", 0, "--until", HEAD_BLOCKS - 1, "--poll", 20, ...flags);
      if (state && !delays.has(state.block_number))
        delays.set(state.block_number, Date.now() - state.cursor.split("/")[3]);
      return state?.block_number === HEAD_BLOCKS - 1;
    }
    // The harness looks too seldom for a figure in milliseconds.
    async function done() {
      for (let looks = 0; looks < 1000; looks++, await sleep(4)) if (await look()) return true;
      return false;
    }
    const command = [pathOf("../cli/varve.cjs"), "project", "--db", database.url, ...flags];
    const usage = await measureUntil(process.execPath, command, { done, timeoutSeconds: 120 });
    await following;
    await node.stop();
    // The first blocks also wait for the projector to join its group.
    const settled = [...delays].filter(([number]) => number >= HEAD_BLOCKS / 4).map(([, delay]) => delay);
    return row(
      "Head topic to committed row",
      `${figure(median(settled))} ms, at worst ${figure(Math.max(...settled))}`,
      "200",
      usage,
    );
  },

  async find() {
    const lake = join(scratch(), "lake");
    const anyone = () => addressOf(Math.floor(Math.random() * 200_000));
    const callsOf = () => times(200, () => ({ from: anyone(), to: anyone() }));
    const [sample] = (await makePlainLake(lake, { blocks: Math.ceil(options.transactions / 200), callsOf }))
      .transactions;
    const rows = [];
    for (const column of ["transaction_hash", "block_hash", "block_number", "from_addr"]) {
      const usage = await varve("find", sample[column], "--lake", lake);
      rows.push(
        row(
          `\`find\` by ${column}, ${figure(options.transactions)} transactions`,
          `${figure(usage.seconds, 2)} s`,
          "1",
          usage,
        ),
      );
    }
    return rows;
  },
};

function count(text) {
  if (!/^[1-9]\d*$/.test(text)) program.error(`error: ${text} is not a whole number from 1 up`);
  return Number(text);
}

const options = program
  .name("node bench/serve.mjs")
  .option("--only <names>", Object.keys(MEASURES).join(", "), (text) => text.split(","))
  .option("--blocks <n>", "mainnet-shaped blocks in the topics", count, 1500)
  .option("--transactions <n>", "in the lake that find searches", count, 10_000_000)
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();
const names = options.only ?? Object.keys(MEASURES);
if (!names.every((name) => Object.hasOwn(MEASURES, name)))
  program.error(`error: choose from ${Object.keys(MEASURES).join(", ")}`);

console.log(
  `${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}. Start-up is included, and each peak should stay under 500 MB.\n`,
);
try {
  const rows = [];
  for (const name of names) {
    console.error(`Measuring ${name}`);
    rows.push(await MEASURES[name]());
  }
  printTable(rows.flat());
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
for (const cleanup of cleanups.reverse()) await cleanup();
process.exit();
