import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { UsageError } from "../../lib/errors.ts";
import { startAnvil } from "../../lib/local/anvil.ts";
import { canRunKafka, startKafka } from "../../lib/local/kafka.ts";
import { startRegistry } from "../../lib/local/registry.ts";
import { log } from "../../lib/log.ts";
import { activityOf } from "../../lib/status/activity.ts";
import { sleep } from "../../lib/waiting.ts";
import { ANVIL_ARGS, deploy, playTraffic } from "../../services/demo/traffic.ts";
import { Context, type Flags } from "../context.ts";
import query from "./query.ts";
import run from "./run.ts";

const FOLDER = "varve-demo";
const LAKE = `${FOLDER}/warehouse`;
const MARK = `${FOLDER}/.made-by-varve-demo`;
const TRAFFIC = { days: 6, blocksPerDay: 20 };
const ANVIL_CHAIN_ID = 31337;

const QUESTIONS = {
  "The manifest: one row per table and whole date": `SELECT dataset, dt, from_block, to_block, row_count, left(checksum, 12) AS checksum, status
    FROM warehouse_manifest WHERE dataset IN ('raw_logs', 'curated_daily_active') ORDER BY dataset DESC, dt`,
  "The token's users by month: how many, how many new, and what they paid in fees": `SELECT month, active_addresses, new_addresses, returning_addresses, fees, is_complete
    FROM ez_monthly_activity WHERE contract = 'token' ORDER BY month`,
};

/** Starts a server, to be stopped at the end whatever happens. */
async function started<Server extends { stop(): Promise<void> }>(
  context: Context,
  starting: Promise<Server>,
): Promise<Server> {
  const server = await starting;
  context.defer(() => server.stop());
  return server;
}

async function kafkaFlags(context: Context, wanted: boolean): Promise<Flags> {
  if (wanted && context.kafkaOptions) return { prefix: `varve-demo-${Date.now()}` };
  if (wanted && canRunKafka()) {
    console.log("Starting Apache Kafka and a schema registry on loopback…");
    const [broker, schemas] = await Promise.all([started(context, startKafka()), started(context, startRegistry())]);
    return { kafka: broker.url, registry: schemas.url };
  }
  console.log(
    `There is no broker${wanted ? " (a local Kafka needs Java 17 and Maven)" : ""}, so the stages are piped directly.`,
  );
  return { kafka: "" };
}

export default async function (context: Context, { broker }: { broker: boolean }): Promise<void> {
  if (existsSync(FOLDER) && !existsSync(MARK))
    throw new UsageError(`./${FOLDER} exists and is not the demo's. Move it, or run the demo in another folder.`);
  rmSync(FOLDER, { recursive: true, force: true });
  mkdirSync(FOLDER);
  writeFileSync(MARK, "");
  const [anvil, kafka] = await Promise.all([started(context, startAnvil(ANVIL_ARGS)), kafkaFlags(context, broker)]);
  const { token } = await deploy(anvil.url);
  writeFileSync(
    `${FOLDER}/varve.yaml`,
    `lake: ./warehouse\nchains:\n  - contracts:\n      token: { address: "${token}", symbol: DEMO, decimals: 18 }\n`,
  );
  console.log(
    `A local chain (anvil) plays ${TRAFFIC.days} fast days of token traffic, with reorgs, while varve follows it.`,
  );

  // The demo's chain must never reach a database or a lake that the environment names.
  const flags = {
    ...context.flags,
    ...kafka,
    config: `${FOLDER}/varve.yaml`,
    rpc: [anvil.url],
    lake: LAKE,
    db: "",
    chain: undefined,
  };
  const stop = new AbortController();
  const following = await Context.load(flags, AbortSignal.any([context.signal, stop.signal]));
  context.defer(() => following.close());
  log.level = "warn";
  const streaming = run(following, { from: 0, poll: 50 }).finally(() => following.close());
  const onReorg = ({
    fromBlock,
    depth,
    droppedTransfers,
  }: {
    fromBlock: number;
    depth: number;
    droppedTransfers: number;
  }): void => console.log(`  reorg at block ${fromBlock}, ${depth} deep: ${droppedTransfers} transfers retracted`);
  const playing = whenFollowing(context).then(() => playTraffic(anvil.url, token, { ...TRAFFIC, onReorg }));
  const played = await Promise.race([playing, streaming]).finally(() => stop.abort());
  await streaming;
  context.signal.throwIfAborted();

  // The same command again resumes, and with --until it ends once the last final block is stored and built.
  const finishing = await Context.load({ ...flags, port: undefined }, context.signal);
  context.defer(() => finishing.close());
  await run(finishing, { from: 0, poll: 50, until: played!.lastBlock });
  for (const [title, sql] of Object.entries(QUESTIONS)) {
    console.log(`\n${title}\n`);
    await query(finishing, { format: "table" }, sql);
  }
  const varve = process.env.npm_lifecycle_event ? "npx varve" : "varve";
  console.log(`\nThe lake is in ./${LAKE}. Next:
  ${varve} query --lake ${LAKE} "FROM ez_token_transfers LIMIT 5"
  ${varve} verify --lake ${LAKE}
  ${varve} console --lake ${LAKE}
  ETH_RPC_URL=https://… ${varve} run`);
}

/** The traffic waits for the follower, so that it sees the blocks that the reorgs then drop. */
async function whenFollowing({ signal }: Context): Promise<void> {
  while (!activityOf(ANVIL_CHAIN_ID).head) await sleep(50, signal);
}
