import { setMaxListeners } from "node:events";
import { FencedError, OutageError } from "../lib/errors.ts";
import { endProgress, isDue, log } from "../lib/log.ts";
import { Retries } from "../lib/retries.ts";
import { activityOf } from "../lib/status/activity.ts";
import type { Broker } from "../lib/topics/broker.ts";
import type { Membership, Tenure } from "../lib/topics/membership.ts";
import type { Topic } from "../lib/topics/topic.ts";
import { sleep } from "../lib/waiting.ts";
import type { Chain } from "./chains.ts";
import type { Context } from "./context.ts";
import { describeFailure } from "./failures.ts";

/** A fenced member that still has the chain waits this long, in case a rebalance is on its way. */
const FENCED_PAUSE_MS = 10_000;

/** Runs a stage, and runs it again from what is stored whenever a service has been away. */
export async function persist(
  stage: string,
  chainId: number,
  signal: AbortSignal,
  attempt: (isRetry: boolean) => Promise<void>,
): Promise<void> {
  const { stages } = activityOf(chainId);
  const retries = new Retries(stage, chainId);
  try {
    for (let isRetry = false; ; isRetry = true) {
      try {
        stages[stage] = "working";
        await attempt(isRetry);
        stages[stage] = "done";
        return;
      } catch (error) {
        if (signal.aborted) throw error;
        stages[stage] = "waiting";
        await retries.after(error, signal);
      }
    }
  } catch (error) {
    const isStop = error === signal.reason || (error as Error).name === "AbortError" || error instanceof OutageError;
    if (signal.aborted && isStop) return;
    stages[stage] = "failed";
    throw error;
  }
}

/** Runs stages side by side. When one fails the others stop, each after flushing. */
export async function together(signal: AbortSignal, stages: ((signal: AbortSignal) => Promise<void>)[]): Promise<void> {
  const failed = new AbortController();
  const stop = AbortSignal.any([signal, failed.signal]);
  setMaxListeners(0, stop);
  const failures: unknown[] = [];
  await Promise.all(
    stages.map((stage) =>
      stage(stop).catch((error) => {
        if (stop.aborted && (error as Error).name === "AbortError") return;
        failures.push(error);
        failed.abort();
      }),
    ),
  );
  if (failures.length > 0) throw failures[0];
}

/** One chain's trouble does not stall the rest: it is said at once, and decides the exit status at the end. */
export async function eachChain(
  context: Context,
  chains: readonly Chain[],
  work: (chain: Chain) => Promise<void>,
): Promise<void> {
  const failures: unknown[] = [];
  const attend = (chain: Chain): Promise<void> =>
    work(chain).catch((error) => {
      if (context.signal.aborted && (error as Error).name === "AbortError") return;
      // A chain may fail before any stage has begun, and /healthz must show that too.
      const stages = chain.entry.id === undefined ? {} : activityOf(chain.entry.id).stages;
      if (!Object.values(stages).includes("failed")) Object.assign(stages, { start: "failed" });
      if (chains.length > 1)
        log.error(
          { chain: chain.entry.id },
          `Chain ${chain.entry.id ?? chains.indexOf(chain) + 1} has stopped; the others go on. ${describeFailure(error).message}`,
        );
      failures.push(error);
    });
  await Promise.all(chains.map(attend)).finally(endProgress);
  if (failures.length > 0) throw failures[0];
}

/**
 * Joins a stage's consumer group for all these chains, and gives each chain's membership. It fails now, and not later,
 * if Kafka or the registry is wrong. A chain with no `id:` whose node is away joins by itself once that answers.
 */
export async function joinGroup(
  context: Context,
  broker: Broker,
  chains: readonly Chain[],
  group: string,
  kind: "head" | "final",
): Promise<(chain: Chain) => Promise<Membership>> {
  async function join(ids: readonly number[]): Promise<Membership> {
    const topics = ids.map((id) => broker.topicsOf(id));
    for (const each of topics) await broker.ensure(each);
    await broker.codec.check();
    const membership = broker.join(
      group,
      topics.map((each) => each[kind]),
    );
    context.defer(() => membership.leave());
    return membership;
  }
  const ids = await Promise.all(chains.map((chain) => (chains.length > 1 ? chain.idIfSoon() : chain.id())));
  const shared = await join(ids.filter((id) => id !== undefined));
  return async (chain) => (ids[chains.indexOf(chain)] === undefined ? join([await chain.idWhenKnown()]) : shared);
}

export interface Share {
  stage: string;
  chainId: number;
  topic: Topic;
  membership: Membership;
  signal: AbortSignal;
  /** Whether `--until` has been reached, by this member or another. */
  isDone(): Promise<boolean>;
}

/** Does a chain's work whenever the group gives it to this member. One that is fenced drops the chain and stays in the group. */
export async function whenAssigned(
  { stage, chainId, topic, membership, signal, isDone }: Share,
  work: (tenure: Tenure) => Promise<void>,
): Promise<void> {
  const { stages } = activityOf(chainId);
  while (!(await isDone())) {
    const tenure = await membership.tenure(topic.name, signal, 2000);
    stages[stage] = tenure ? "working" : "standby";
    if (!tenure && isDue(`${stage} ${chainId} standby`, 600_000))
      log.info(
        { chain: chainId, stage },
        `The ${stage} is on standby for chain ${chainId}, which its group has not given to it.`,
      );
    if (!tenure) continue;
    try {
      return await work(tenure);
    } catch (error) {
      const isLost = tenure.signal.aborted && !signal.aborted;
      if (!(error instanceof FencedError) && !(isLost && error === tenure.signal.reason)) throw error;
      log.info(
        { chain: chainId, stage },
        `The ${stage} drops chain ${chainId}, since it was fenced or the group has taken the chain back.`,
      );
      await sleep(FENCED_PAUSE_MS, tenure.signal).catch(() => {});
    }
  }
}
