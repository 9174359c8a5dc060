import { messageOf } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Reorg } from "../../lib/lake/records.ts";
import { type Activity, activityOf, REMEMBERED_REORGS, stagesOf } from "../../lib/status/activity.ts";
import { type Probes, type Report, report } from "../../lib/status/report.ts";
import { type Trouble, troublesOf } from "../../lib/trouble.ts";
import { sleep } from "../../lib/waiting.ts";
import { TopicReorgs } from "./topic-reorgs.ts";

const FRESH_MS = 3000;
const LONGEST_WAIT_MS = 1500;

export interface View {
  /** Null until a node has said which chain it serves. */
  chain_id: number | null;
  /** Absent until the first one is made, and when the latest attempt gave `error`. */
  report?: Report;
  reported_at?: number;
  error?: string;
  stages: Activity["stages"];
  reorgs: Reorg[];
}

type Latest = Pick<View, "report" | "reported_at" | "error">;

/** Laid over the report as it is shown, since a service in trouble may be holding up the next one. */
function withTroubles(latest: Latest, troubles: readonly Trouble[]): Latest {
  const { report } = latest;
  if (!report) return { ...latest, error: troubles[0]?.text ?? latest.error };
  const byService = new Map(troubles.map((trouble) => [trouble.service, trouble]));
  const findings = [
    ...[...byService].map(([service, { text }]) => ({ level: "problem" as const, text, service })),
    ...report.findings.filter(({ service }) => !service || !byService.has(service)),
  ];
  const asked = [...byService].map(([service, { isReachable = false }]) => [service, isReachable]);
  return {
    ...latest,
    report: { ...report, findings, reachable: { ...report.reachable, ...Object.fromEntries(asked) } },
  };
}

/** One chain's latest report. However many ask, one is made at a time, and at most one in a few seconds. */
export class Monitor {
  chainId?: number;
  readonly #open: () => Promise<Probes>;
  readonly #topicReorgs = new TopicReorgs();
  #probes?: Promise<Probes>;
  #lake?: ChainLake;
  #latest: Latest = {};
  /** Settles when the report under way is made, or has taken too long to wait for. */
  #ready?: Promise<unknown>;
  #staleAt = 0;

  constructor(open: () => Promise<Probes>, chainId?: number) {
    this.#open = open;
    this.chainId = chainId;
  }

  async #connect(): Promise<Probes> {
    this.#probes ??= this.#open();
    try {
      const probes = await this.#probes;
      this.#lake = probes.lake;
      this.chainId = probes.lake.chainId;
      return probes;
    } catch (error) {
      this.#probes = undefined;
      throw error;
    }
  }

  async #refresh(): Promise<void> {
    this.#staleAt = Number.POSITIVE_INFINITY;
    try {
      const probes = await this.#connect();
      const made = await report(probes);
      this.#latest = { report: made, reported_at: Date.now() / 1000 };
      const followsHere = activityOf(made.chain_id).head !== undefined;
      // A broker that has just gone away is the next report's finding.
      if (made.topics && !followsHere) await this.#topicReorgs.read(probes.kafka!.topics).catch(() => {});
    } catch (error) {
      this.#latest = { error: messageOf(error) };
    }
    this.#staleAt = performance.now() + FRESH_MS;
  }

  async lake(): Promise<ChainLake> {
    return (await this.#connect()).lake.refresh(FRESH_MS);
  }

  /** Gives the previous report when the next is slow, so that one chain's outage holds up no page and no scrape. */
  async view(): Promise<View> {
    if (performance.now() >= this.#staleAt) this.#ready = Promise.race([this.#refresh(), sleep(LONGEST_WAIT_MS)]);
    await this.#ready;
    const activity = this.chainId === undefined ? undefined : activityOf(this.chainId);
    const seen = [...(activity?.reorgs ?? []), ...(this.#lake?.stream.reorgs ?? []), ...this.#topicReorgs.found];
    // The sources time the same reorg a little differently.
    const isSame = (a: Reorg, b: Reorg): boolean =>
      a.hash === b.hash && a.depth === b.depth && Math.abs(Date.parse(a.at) - Date.parse(b.at)) < 60_000;
    const reorgs = seen
      .filter((reorg, at) => seen.findIndex((other) => isSame(reorg, other)) === at)
      .sort((a, b) => b.at.localeCompare(a.at))
      .slice(0, REMEMBERED_REORGS);
    const stages = this.chainId === undefined ? {} : stagesOf(this.chainId);
    return {
      chain_id: this.chainId ?? null,
      ...withTroubles(this.#latest, troublesOf(this.chainId ?? null)),
      stages,
      reorgs,
    };
  }
}
