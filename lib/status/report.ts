import type { ChainNode, Header } from "../chain/node.ts";
import { presetOf } from "../chain/presets.ts";
import { messageOf, VarveError } from "../errors.ts";
import { count, duration } from "../format.ts";
import type { ChainLake } from "../lake/chain-lake.ts";
import type { Database } from "../manifest/database.ts";
import { completeness, isOutdated, readState } from "../served/tier.ts";
import type { Broker } from "../topics/broker.ts";
import type { ChainTopics } from "../topics/chain-topics.ts";
import { activityOf } from "./activity.ts";
import { isCaughtUp, isLakeComplete, isStreaming } from "./completeness.ts";
import { lakeReport } from "./lake-report.ts";

const LEAST_HEADROOM_SECONDS = 86_400;

/** Whatever is configured. A part that cannot be reached becomes a finding. */
export interface Probes {
  lake: ChainLake;
  node?(): Promise<ChainNode>;
  kafka?: { broker: Broker; topics: ChainTopics };
  database?: Database;
}

export type Report = Awaited<ReturnType<typeof report>>;

export async function report({ lake, node, kafka, database }: Probes) {
  await lake.refresh();
  const stored = lakeReport(lake);
  const { findings } = stored;
  const probe = <Value>(work: Promise<Value> | undefined): Promise<Value | undefined> | undefined =>
    work?.catch((error) => {
      if (!(error instanceof VarveError)) throw error;
      findings.push({ level: "problem", text: messageOf(error) });
      return undefined;
    });
  async function askNode(): Promise<{ head?: Header; safe?: Header }> {
    const seen = activityOf(lake.chainId);
    const asked = seen.head ? undefined : await node?.();
    const [head] = (await asked?.headers(["latest"])) ?? [];
    return asked ? { head, safe: await asked.safe(lake.settings.finality, head) } : seen;
  }
  const [heights, topics, tier] = await Promise.all([
    probe(askNode()),
    probe(kafka && import("./topic-report.ts").then(({ topicReport }) => topicReport(kafka.broker, kafka.topics))),
    probe(
      database?.transaction(async (session) =>
        (await session.query("SELECT to_regclass('served_status') AS found")).rows[0].found
          ? readState(session, lake.chainId)
          : undefined,
      ),
    ),
  ]);
  const [head, safe] = [heights?.head ?? topics?.head, heights?.safe ?? topics?.final];

  const behind = safe && stored.lake_height !== null ? Math.max(0, safe.number - stored.lake_height) : null;
  if (behind && !isCaughtUp(lake, safe!)) {
    const hasStreamed = lake.documents.known.has("stream");
    const command = isStreaming(lake)
      ? undefined
      : hasStreamed
        ? kafka
          ? "varve sink"
          : "varve run"
        : `varve backfill --blocks ${stored.lake_height! + 1}:`;
    const text = `The lake is ${count(behind, "block")} behind safeHeight, and ${isStreaming(lake) ? "catching up" : "no stream is running"}.`;
    findings.push({ level: hasStreamed ? "problem" : "note", text, command });
  }
  for (const { group, headroom_seconds } of topics?.groups ?? []) {
    if (headroom_seconds === null || headroom_seconds >= LEAST_HEADROOM_SECONDS) continue;
    const command = `varve ${group === "projector" ? "project" : group}`;
    findings.push({
      level: "problem",
      text: `Retention reaches the ${group}'s next record in ${duration(Math.max(0, headroom_seconds))}.`,
      command,
    });
  }
  const vouched = tier && completeness(lake, tier, safe);
  if (tier && isOutdated(lake, tier)) {
    findings.push({
      level: "problem",
      text: "The served tier lacks history or contracts that the lake has.",
      command: "varve project --rebuild",
    });
  } else if (tier && tier.block_number < stored.lake_height!) {
    findings.push({
      level: "problem",
      text: `The served tier is at block ${tier.block_number}, behind the lake.`,
      command: "varve project",
    });
  } else if (vouched && !vouched.balances_complete) {
    findings.push({
      level: "note",
      text: `Balances lack the transfers of blocks ${tier.skipped.map(({ from, to }) => `${from} to ${to}`).join(", ")}.`,
    });
  }

  const lake_complete = isLakeComplete(lake, safe);
  return {
    chain_id: lake.chainId,
    name: presetOf(lake.chainId).name,
    head_height: head?.number ?? null,
    head_timestamp: head?.timestamp ?? null,
    safe_height: safe?.number ?? null,
    safe_timestamp: safe?.timestamp ?? null,
    finality_lag: head && safe ? head.number - safe.number : null,
    lake_lag: behind,
    is_streaming: isStreaming(lake),
    lake_complete,
    /** Null where there is no served tier. */
    complete: vouched?.complete ?? null,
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
