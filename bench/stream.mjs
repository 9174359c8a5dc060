// The stream on a local Kafka. Markdown goes to stdout, progress to stderr.
import { spawn } from "node:child_process";
import { randomInt, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { InvalidArgumentError, Option, program } from "commander";
import kafkajs from "kafkajs";
import { startAnvil } from "../dist/lib/local/anvil.js";
import { startKafka } from "../dist/lib/local/kafka.js";
import { startRegistry } from "../dist/lib/local/registry.js";
// Before any client is made, so that this process's own consumers do not spin while they wait.
import "../dist/lib/topics/internals.js";
import { ETHEREUM_ETL_TOPICS, streamEthereumEtl } from "./peers/ethereum-etl.mjs";
import { owned } from "./support/cleanup.mjs";
import { printTable, scratch, varve } from "./support/measure.mjs";
import { startReplay } from "./support/replay.mjs";

const VARVE = fileURLToPath(new URL("../cli/varve.cjs", import.meta.url));
const CASES = { head, lake, latency, gate, idle };
const POLL_MS = 100;

function positive(text) {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError("Give a number above 0.");
}

const options = program
  .name("node bench/stream.mjs")
  .option("--only <names>", Object.keys(CASES).join(", "), (text) => text.split(","), Object.keys(CASES))
  .option("--scale <factor>", "multiplies every size and duration", positive, 1)
  .option("--seed <n>", "of the replay's chains (default: random)", positive)
  .addOption(new Option("--kafka <broker>", "instead of a local one; needs --registry").env("KAFKA_BROKERS"))
  .addOption(new Option("--registry <url>").env("SCHEMA_REGISTRY_URL"))
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();
if (!options.only.every((name) => Object.hasOwn(CASES, name)))
  program.error(`error: --only takes ${Object.keys(CASES).join(", ")}`);
if (!options.kafka !== !options.registry) program.error("error: --kafka and --registry go together");

// A made-up chain does not belong in the manifest of whoever runs this.
delete process.env.DATABASE_URL;
const seed = options.seed ?? randomInt(2 ** 31);
const scaled = (size) => Math.ceil(size * options.scale);
const local = options.kafka ? [] : await Promise.all([startKafka(), startRegistry()]);
const [broker, registry] = options.kafka ? [options.kafka, options.registry] : local.map(({ url }) => url);
const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });

/** The flags of a deployment with a new lake and new topics. */
function deployment(rpc) {
  const prefix = `bench-${randomUUID()}`;
  return {
    prefix,
    flags: ["--rpc", rpc, "--lake", scratch(), "--kafka", broker, "--registry", registry, "--prefix", prefix],
  };
}

/** Starts a stage that never exits, and resolves once it has said where it starts. */
async function launch(...args) {
  const child = owned(spawn(process.execPath, [VARVE, ...args.map(String)], { stdio: ["ignore", "ignore", "pipe"] }));
  const exited = once(child, "exit");
  const [said] = await once(child.stderr, "data");
  if (String(said).startsWith("varve: ")) throw new Error(String(said));
  return { pid: child.pid, stop: () => child.kill() && exited };
}

/** A stock consumer. `arrival(n)` resolves to the time at which block n's record came. */
async function watch(topic) {
  const arrivals = new Map();
  const consumer = kafka.consumer({ groupId: topic, maxWaitTimeInMs: 500 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    async eachBatch({ batch }) {
      for (const { key } of batch.messages) {
        const [kind, number] = String(key).split("/");
        if (kind === "block") arrivals.set(Number(number), performance.now());
      }
    },
  });
  async function arrival(number) {
    for (const deadline = Date.now() + 600_000; !arrivals.has(number); await sleep(20))
      if (Date.now() > deadline) throw new Error(`Block ${number} has not reached ${topic}.`);
    return arrivals.get(number);
  }
  return { arrival, stop: () => consumer.disconnect() };
}

const rowOf = (label, blocks, { seconds, cpuSeconds, peakMb }) => ({
  Process: label,
  Blocks: blocks,
  "Wall, s": seconds,
  "Blocks/s": blocks / seconds,
  "CPU, s": cpuSeconds,
  "Peak, MB": peakMb,
});

async function head() {
  const [blocks, fewer] = [scaled(2000), scaled(300)];
  const node = await startReplay(["--blocks", blocks, "--seed", seed]);
  const ours = await varve("follow", ...deployment(node.url).flags, "--from", 0, "--until", blocks - 1);
  const rows = [rowOf("varve follow", blocks, ours)];
  const admin = kafka.admin();
  await admin.connect();
  await admin.createTopics({ waitForLeaders: false, topics: ETHEREUM_ETL_TOPICS.map((topic) => ({ topic })) });
  await admin.disconnect();
  // The node indexes its transactions at the first such call, which no tool should pay for.
  await node.call("eth_getTransactionReceipt", "0x");
  for (const settings of ["defaults", "best"]) {
    const theirs = await streamEthereumEtl({ url: node.url, broker, from: 0, to: fewer, settings });
    rows.push(rowOf(`ethereumetl stream, ${settings}`, fewer, theirs));
  }
  await node.stop();
  return [
    "Node to head topic",
    rows.map((row) => ({ ...row, "varve's speed": rows[0]["Blocks/s"] / row["Blocks/s"] })),
  ];
}

async function lake() {
  const blocks = scaled(2000);
  const node = await startReplay(["--blocks", blocks, "--blocks-per-day", scaled(500), "--seed", seed]);
  const logs = (await node.truth()).reduce((sum, day) => sum + day.logs, 0);
  const rows = [];
  for (const commands of [
    [["run", "--raw-only", "--from", 0]],
    [["run", "--from", 0]],
    [["follow", "--from", 0], ["gate"], ["sink", "--raw-only"]],
  ]) {
    const { flags } = deployment(node.url);
    const usages = await Promise.all(commands.map((command) => varve(...command, ...flags, "--until", blocks - 1)));
    const { stdout } = await varve("query", ...flags, "--format", "json", "SELECT count(*) AS logs FROM raw_logs");
    if (JSON.parse(stdout)[0].logs !== logs) throw new Error(`The lake has ${stdout}, and the chain ${logs} logs.`);
    rows.push(...commands.map((command, at) => rowOf(`varve ${command.join(" ")}`, blocks, usages[at])));
  }
  await node.stop();
  return ["Node to Kafka to lake; the last three run side by side", rows];
}

async function latency() {
  const rows = [];
  for (const scheme of ["http", "ws"]) {
    const anvil = await startAnvil();
    const { prefix, flags } = deployment(anvil.url.replace("http", scheme));
    const follower = await launch("follow", ...flags, "--from", 0, "--poll", POLL_MS);
    const consumer = await watch(`${prefix}.31337.head`);
    await consumer.arrival(0);
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "evm_mine", params: [] });
    const delays = [];
    for (let number = 1; number <= scaled(300); number++) {
      // Blocks come at every phase of the poll. The clock starts before the mining, so it errs on the long side.
      await sleep(randomInt(2 * POLL_MS));
      const asked = performance.now();
      await fetch(anvil.url, { method: "POST", headers: { "content-type": "application/json" }, body });
      delays.push((await consumer.arrival(number)) - asked);
    }
    await Promise.all([follower.stop(), consumer.stop()]);
    await anvil.stop();
    delays.sort((a, b) => a - b);
    const percentile = (share) => delays[Math.ceil(share * delays.length) - 1];
    rows.push({ Node: scheme, Blocks: delays.length, "Median, ms": percentile(0.5), "p99, ms": percentile(0.99) });
  }
  return [`New head to a consumer, on anvil with --poll ${POLL_MS}`, rows];
}

async function gate() {
  const blocks = scaled(100_000);
  const node = await startReplay(["--blocks", blocks, "--txs", 2, "--seed", seed]);
  const { prefix, flags } = deployment(node.url);
  // No block is safe while they are emitted. Then one record makes them all safe.
  const follower = await launch("follow", ...flags, "--from", 0, "--finality", 2 * blocks);
  const consumer = await watch(`${prefix}.31338.head`);
  await consumer.arrival(blocks - 1);
  await Promise.all([follower.stop(), consumer.stop()]);
  await varve("follow", ...flags, "--finality", 0, "--until", blocks - 1);
  const usage = await varve("gate", ...flags, "--until", blocks - 1);
  await node.stop();
  return ["A gate that holds every block unfinalised, then forwards them", [rowOf("varve gate", blocks, usage)]];
}

/** User and system time, which Linux counts in hundredths of a second. */
function cpuSecondsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return (Number(fields[11]) + Number(fields[12])) / 100;
}

async function idle() {
  const node = await startReplay(["--blocks", 20, "--seed", seed]);
  const [one, three] = [deployment(node.url).flags, deployment(node.url).flags];
  const commands = [["run", ...one], ...["follow", "gate", "sink"].map((stage) => [stage, ...three])];
  const stages = await Promise.all(commands.map((command) => launch(...command)));
  // Long enough for the first slice to be flushed and built.
  await sleep(20_000);
  const seconds = scaled(120);
  const before = stages.map(({ pid }) => cpuSecondsOf(pid));
  await sleep(seconds * 1000);
  const rows = stages.map(({ pid }, at) => ({
    Process: `varve ${commands[at][0]}`,
    "% of a core": (100 * (cpuSecondsOf(pid) - before[at])) / seconds,
  }));
  await Promise.all(stages.map((stage) => stage.stop()));
  await node.stop();
  return [`Idle for ${seconds} s`, rows];
}

console.log(
  `${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}, \`--seed ${seed}\`.\n`,
);
for (const name of options.only) {
  console.error(`Measuring ${name}`);
  try {
    const [title, rows] = await CASES[name]();
    console.log(`### ${title}\n`);
    printTable(rows);
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
}
await Promise.all(local.map((server) => server.stop()));
process.exit();
