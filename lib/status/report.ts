import { identify } from "../chain/connect.ts";
import type { ChainNode, Finality, Header } from "../chain/node.ts";
import { presetOf } from "../chain/presets.ts";
import { messageOf, OutageError, type Service } from "../errors.ts";
import { count, duration, some } from "../format.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import { lastPiece } from "../lake/plan.ts";
import type { Database } from "../manifest/database.ts";
import { negativeTokens } from "../served/balances.ts";
import { completeness, isOutdated, readState, type TierState } from "../served/tier.ts";
import type { Broker } from "../topics/broker.ts";
import type { ChainTopics } from "../topics/chain-topics.ts";
import { activityOf } from "./activity.ts";
import { isCaughtUp, isLakeComplete, isStreaming } from "./completeness.ts";
import { type Finding, lakeReport } from "./lake-report.ts";
import type { GroupLag } from "./topic-report.ts";

const LEAST_HEADROOM_SECONDS = 86_400;
const PROBE_SECONDS = 9;
const SERVICES = { node: "The node (--rpc)", kafka: "Kafka (--kafka)", database: "Postgres (--db)" };

/** Whatever is configured. A part that cannot be reached becomes a finding. */
export interface Probes {
  lake: ChainLake;
  node?(): Promise<ChainNode>;
  finality(): Finality;
  kafka?: { broker: Broker; topics: ChainTopics };
  database?: Database;
  /** What `varve.yaml` and the models say otherwise than the lake. */
  unapplied(): string[];
}

export type Report = Awaited<ReturnType<typeof report>>;

/** A service that takes a connection and then says nothing must not keep the report from being made. */
function inTime<Value>(service: keyof typeof SERVICES, work: Promise<Value>): Promise<Value> {
  return new Promise((resolve, reject) => {
    const giveUp = (): void =>
      reject(new OutageError(service, `${SERVICES[service]} has not answered in ${PROBE_SECONDS} s.`));
    const timer = setTimeout(giveUp, PROBE_SECONDS * 1000);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

async function askNode({ lake, node, finality }: Probes): Promise<{ head?: Header; safe?: Header }> {
  const asked = await node!();
  await identify(asked.rpc, lake.chainId);
  const [head] = await asked.headers(["latest"]);
  return { head, safe: await asked.safe(finality(), head) };
}

async function askTopics({ broker, topics }: NonNullable<Probes["kafka"]>) {
  return (await import("./topic-report.ts")).topicReport(broker, topics);
}

const askTier = (database: Database, chainId: number): Promise<(TierState & { negative: string[] }) | undefined> =>
  database.transaction(async (session) => {
    const { rows } = await session.query(
      "SELECT to_regclass('served_status') AS tier, to_regclass('served_tokens') AS tokens",
    );
    const state = rows[0].tier ? await readState(session, chainId) : undefined;
    return state && { ...state, negative: rows[0].tokens ? await negativeTokens(session, chainId) : [] };
  });

/** The command for the stage nearest to the lake that has blocks waiting for it. */
function stoppedStage(topics: { head?: Header; final?: Header } | undefined, height: number, safe: number): string {
  if (!topics) return "varve run";
  if (topics.final && topics.final.number > height) return "varve sink";
  return topics.head && topics.head.number >= safe ? "varve gate" : "varve follow";
}

function lagFinding(lake: ChainLake, height: number, behind: number, command: string): Finding {
  const lag = `The lake is ${count(behind, "block")} behind safeHeight`;
  // A sink that is alive is either catching up, or waiting for a stage before it.
  if (isStreaming(lake)) return { level: "problem", text: `${lag}, though a stream is storing.` };
  const text = `${lag}, and no stream is running.`;
  // A lake that only backfills have filled is not expected to keep up.
  if (!lake.documents.known.has("stream"))
    return { level: "note", text, command: `varve backfill --blocks ${height + 1}:` };
  return { level: "problem", text, command };
}

/** One backend of a provider may trail another by a few blocks, also where all are final at once. */
function nodeLagOf({ plan }: ChainLake, head: Header): Finding | undefined {
  const last = lastPiece(plan);
  if (!last || (last.to - head.number <= 64 && last.timestamp - head.timestamp <= 60)) return undefined;
  const text = `The node is at block ${head.number}, ${count(last.to - head.number, "block")} behind the lake. Wait until it has synced, or use another with --rpc.`;
  return { level: "problem", text, service: "node" };
}

function retentionFindings({ group, headroom_seconds }: GroupLag): Finding[] {
  if (headroom_seconds === null || headroom_seconds >= LEAST_HEADROOM_SECONDS) return [];
  const text = `Retention reaches the ${group}'s next record in ${duration(Math.max(0, headroom_seconds))}.`;
  return [{ level: "problem", text, command: `varve ${group === "projector" ? "project" : group}` }];
}

function tierFindings(lake: ChainLake, tier: TierState, lakeHeight: number | null): Finding[] {
  if (isOutdated(lake, tier)) {
    const text = "The served tier lacks history, contracts or decoders that the lake has.";
    return [{ level: "problem", text, command: "varve project --rebuild" }];
  }
  if (lakeHeight !== null && tier.block_number < lakeHeight) {
    const text = `The served tier is at block ${tier.block_number}, behind the lake.`;
    return [{ level: "problem", text, command: "varve project" }];
  }
  if (completeness(lake, tier).balances_complete) return [];
  const skipped = tier.skipped.map(({ from, to }) => `${from} to ${to}`).join(", ");
  return [{ level: "note", text: `Balances lack the transfers of blocks ${skipped}.` }];
}

export async function report(probes: Probes) {
  const { lake, node, kafka, database } = probes;
  await lake.refresh();
  const stored = lakeReport(lake);
  const { findings, lake_height } = stored;
  const reachable: Partial<Record<Service, boolean>> = {};
  async function probe<Value>(service: keyof typeof SERVICES, work: Promise<Value>): Promise<Value | undefined> {
    try {
      const value = await inTime(service, work);
      reachable[service] = true;
      return value;
    } catch (error) {
      reachable[service] = false;
      findings.push({ level: "problem", text: messageOf(error), service });
      return undefined;
    }
  }
  // A follower in this process asks the node often enough for both.
  const seen = activityOf(lake.chainId);
  const [heights, topics, tier] = await Promise.all([
    node && !seen.head ? probe("node", askNode(probes)) : seen,
    kafka && probe("kafka", askTopics(kafka)),
    database && probe("database", askTier(database, lake.chainId)),
  ]);
  const [head, safe] = [heights?.head ?? topics?.head, heights?.safe ?? topics?.final];

  const nodeLag = heights?.head && nodeLagOf(lake, heights.head);
  if (nodeLag) findings.push(nodeLag);
  const behind = safe && lake_height !== null && !nodeLag ? Math.max(0, safe.number - lake_height) : null;
  if (safe && lake_height !== null && behind && !isCaughtUp(lake, safe))
    findings.push(lagFinding(lake, lake_height, behind, stoppedStage(topics, lake_height, safe.number)));
  findings.push(...(topics?.groups ?? []).flatMap(retentionFindings));
  if (tier) findings.push(...tierFindings(lake, tier, lake_height));
  if (tier?.negative.length) {
    const text = `Balances of ${some(tier.negative, 3)} are null, since a holder went below zero: they change with no Transfer. A wrapped coin needs wrapper: true.`;
    findings.push({ level: "note", text });
  }
  const unapplied = probes.unapplied();
  if (unapplied.length > 0) {
    const text = `The lake was not built with this project's ${some(unapplied)}.`;
    findings.unshift({ level: "problem", text, command: "varve build" });
  }
  const vouched = tier && completeness(lake, tier, safe);

  const lake_complete = isLakeComplete(lake, safe) && unapplied.length === 0;
  return {
    chain_id: lake.chainId,
    name: presetOf(lake.chainId).name,
    head_height: head?.number ?? null,
    head_timestamp: head?.timestamp ?? null,
    safe_height: safe?.number ?? null,
    safe_timestamp: safe?.timestamp ?? null,
    finality_lag: head && safe ? head.number - safe.number : null,
    lake_lag: behind,
    /** Has a key for each service that was asked. */
    reachable,
    is_streaming: isStreaming(lake),
    lake_complete,
    /** Null where there is no served tier. */
    complete: vouched ? vouched.complete && unapplied.length === 0 : null,
    topics: topics
      ? { head_height: topics.head?.number ?? null, final_height: topics.final?.number ?? null, groups: topics.groups }
      : null,
    served: tier
      ? {
          height: tier.block_number,
          safe_height: tier.safe_block,
          rows_from_block: tier.rows_from_block,
          balances_complete: vouched!.balances_complete,
        }
      : null,
    ...stored,
  };
}
