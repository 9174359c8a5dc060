// The speed targets of a deployment, on real local servers. Markdown goes to stdout, progress to stderr.
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { S3 } from "@aws-sdk/client-s3";
import { program } from "commander";
import { startAnvil } from "../dist/lib/local/anvil.js";
import { startKafka } from "../dist/lib/local/kafka.js";
import { BUCKET, startMinio } from "../dist/lib/local/minio.js";
import { startRegistry } from "../dist/lib/local/registry.js";
import { owned } from "./support/cleanup.mjs";
import { measure, median, printTable, scratch } from "./support/measure.mjs";
import { startReplay } from "./support/replay.mjs";

const VARVE = fileURLToPath(new URL("../cli/varve.cjs", import.meta.url));
const TARGETS = { s3: backfillToS3, status: warmStatus, failover: failOver, memory: quietChains };

function positive(text) {
  return /^[1-9]\d*$/.test(text) ? Number(text) : program.error(`error: ${text} is not a whole number from 1 up`);
}

const options = program
  .name("node bench/production.mjs")
  .option("--only <names>", Object.keys(TARGETS).join(", "), (text) => text.split(","), Object.keys(TARGETS))
  .option("--blocks <n>", "s3: mainnet-shaped blocks to backfill", positive, 1000)
  .option("--days <n>", "status: dates in the lake", positive, 730)
  .option("--chains <n>", "memory: chains in the process", positive, 10)
  .option("--runs <n>", "s3 and status: the median is reported", positive, 3)
  .option("--seed <n>", "of the replay's chains (default: random)", positive)
  .exitOverride(({ exitCode }) => process.exit(exitCode && 2))
  .parse()
  .opts();
if (!options.only.every((name) => Object.hasOwn(TARGETS, name))) program.error("error: --only has an unknown name");
const seed = options.seed ?? randomInt(1, 2 ** 31);

// A benchmark writes only to the servers that it starts.
for (const name of Object.keys(process.env)) {
  if (/^(AWS_|KAFKA_|VARVE_|DATABASE_URL|ETH_RPC_URL)/.test(name)) delete process.env[name];
}
const varve = (args, { cwd = scratch(), env } = {}) => measure(process.execPath, [VARVE, ...args], { cwd, env });
const row = (what, measured, unit, most) => ({
  Measure: what,
  Result: measured,
  Unit: unit,
  Target: most && `under ${most}`,
  Met: most && (measured < most ? "yes" : "no"),
});

/** `own` takes a server that is starting, and stops it when the target has been measured. */
async function s3Env(own) {
  return { ...(await own(startMinio({ directory: scratch() }))).env, XDG_CACHE_HOME: scratch() };
}

async function kafkaFlags(own) {
  const [kafka, registry] = await Promise.all(
    [startKafka, startRegistry].map((start) => own(start({ directory: scratch() }))),
  );
  return ["--kafka", kafka.url, "--registry", registry.url];
}

/** Chains of empty blocks, in a folder's varve.yaml. `mine` adds blocks to each, an hour apart. */
async function anvils(own, count) {
  const chains = [];
  for (let id = 7001; id <= 7000 + count; id++) {
    const args = ["--chain-id", String(id), "--slots-in-an-epoch", "1", "--timestamp", "1704067200"];
    chains.push({ id, rpc: (await own(startAnvil(args, { directory: scratch() }))).url });
  }
  const cwd = scratch();
  writeFileSync(join(cwd, "varve.yaml"), JSON.stringify({ chains }));
  async function mine(blocks) {
    const body = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "anvil_mine", params: [blocks, 3600] });
    const request = { method: "POST", headers: { "content-type": "application/json" }, body };
    for (const { rpc } of chains) await (await fetch(rpc, request)).text();
  }
  return { cwd, mine, ids: chains.map(({ id }) => id) };
}

async function backfillToS3(own) {
  const { blocks, runs } = options;
  const node = await own(startReplay(["--seed", seed, "--blocks", blocks, "--blocks-per-day", 500]));
  const env = await s3Env(own);
  const backfill = async (lake) =>
    (await varve(["backfill", "--rpc", node.url, "--blocks", `0:${blocks}`, "--lake", lake], { env })).seconds;
  const [disk, s3] = [[], []];
  for (let run = 0; run < runs; run++) {
    disk.push(await backfill(scratch()));
    s3.push(await backfill(`s3://${BUCKET}/${run}`));
  }
  return [
    row(`Backfill of ${blocks} blocks, all layers, to disk`, median(disk), "s"),
    row("The same to MinIO", median(s3), "s"),
    row("MinIO's time over the disk's", median(s3) / median(disk), "times", 1.25),
  ];
}

async function warmStatus(own) {
  const { days, runs } = options;
  const node = await own(startReplay(["--seed", seed, "--blocks", days + 1, "--blocks-per-day", 1, "--txs", 2]));
  const env = await s3Env(own);
  const [disk, s3] = [scratch(), `s3://${BUCKET}/lake`];
  await varve(["backfill", "--rpc", node.url, "--blocks", `0:${days}`, "--lake", disk]);
  await copyRecords(disk, "lake", env);
  async function status(lake) {
    const { seconds, stdout } = await varve(["status", "--json", "--lake", lake], { env });
    const found = JSON.parse(stdout).chains[0].published_dates;
    if (found !== days) throw new Error(`status found ${found} of ${days} dates.`);
    return seconds;
  }
  const cold = await status(s3);
  const times = { [disk]: [], [s3]: [] };
  for (let run = 0; run < runs; run++) for (const lake of [disk, s3]) times[lake].push(await status(lake));
  return [
    row(`status on ${days} dates, on disk`, median(times[disk]), "s", 1),
    row("The same on MinIO, cold", cold, "s"),
    row("The same on MinIO, warm", median(times[s3]), "s", 1),
  ];
}

/** `status` reads nothing else, and a second backfill would double the benchmark's time. */
async function copyRecords(disk, prefix, env) {
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";
  const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
  const s3 = new S3({ credentials, region: env.AWS_REGION, endpoint: env.AWS_ENDPOINT_URL, forcePathStyle: true });
  for (const name of readdirSync(join(disk, "_meta"), { recursive: true }).filter((name) => name.endsWith(".json"))) {
    await s3.putObject({
      Bucket: BUCKET,
      Key: `${prefix}/_meta/${name}`,
      Body: readFileSync(join(disk, "_meta", name)),
    });
  }
  s3.destroy();
}

/** From the kill of a gate and a sink until every chain's next date is published by the other pair. */
async function failOver(own) {
  const flags = await kafkaFlags(own);
  const { cwd, mine, ids } = await anvils(own, 3);
  function stage(...args) {
    const child = owned(
      spawn(process.execPath, [VARVE, ...args, ...flags], { cwd, stdio: ["ignore", "ignore", "pipe"] }),
    );
    const running = { log: "", stop: () => child.kill("SIGKILL") };
    child.stderr.on("data", (text) => {
      running.log += text;
    });
    own(running);
    return running;
  }
  const pairs = [0, 1].map(() => [stage("gate"), stage("sink")]);
  stage("follow", "--from", "0");
  const hasDate = (dt) => ids.every((id) => existsSync(join(cwd, `warehouse/raw_blocks/chain_id=${id}/dt=${dt}`)));
  await until(() => pairs.flat().every(({ log }) => log.includes("standby")), "the groups to share the chains");
  await mine(30);
  await until(() => hasDate("2024-01-01"), "the first date");
  const killedAt = performance.now();
  for (const member of pairs[0]) member.stop();
  await mine(24);
  await until(() => hasDate("2024-01-02"), "the second date");
  return [
    row(
      "Fail-over of a gate and a sink, until the next date is published",
      (performance.now() - killedAt) / 1000,
      "s",
      30,
    ),
  ];
}

async function until(isDone, what) {
  for (const end = Date.now() + 120_000; !isDone(); await sleep(50)) {
    if (Date.now() > end) throw new Error(`Waited two minutes for ${what}.`);
  }
}

/** Each chain gives a block every 100 ms, and publishes and builds two dates. */
async function quietChains(own) {
  const rows = [];
  for (const [how, flags] of Object.entries({ "no broker": [], Kafka: await kafkaFlags(own) })) {
    const { cwd, mine } = await anvils(own, options.chains);
    const running = varve(["run", "--from", 0, "--until", 60, ...flags], { cwd });
    const mining = async () => {
      for (let block = 0; block < 64; block++) await Promise.all([mine(1), sleep(100)]);
    };
    const [{ peakMb }] = await Promise.all([running, mining()]);
    rows.push(row(`Peak memory of ${options.chains} quiet chains in one process, ${how}`, peakMb, "MB", 600));
  }
  return rows;
}

console.log(
  `${availableParallelism()} cores (${cpus()[0]?.model}), Node ${process.versions.node}, \`--seed ${seed}\`.\n`,
);
const rows = [];
for (const name of options.only) {
  console.error(`Measuring ${name}`);
  const servers = [];
  const own = (starting) => {
    servers.push(starting);
    return starting;
  };
  try {
    rows.push(...(await TARGETS[name](own)));
  } catch (error) {
    console.error(error.message);
    process.exitCode = 1;
  }
  for (const { value } of await Promise.allSettled(servers.reverse())) await value?.stop();
}
printTable(rows);
