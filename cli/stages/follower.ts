import { requireSafe } from "../../lib/chain/connect.ts";
import type { Position } from "../../lib/chain/events.ts";
import type { ChainNode, Header } from "../../lib/chain/node.ts";
import { UsageError } from "../../lib/errors.ts";
import { count } from "../../lib/format.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Reorg } from "../../lib/lake/records.ts";
import { checkSource } from "../../lib/lake/source-check.ts";
import { log, showProgress } from "../../lib/log.ts";
import { contains } from "../../lib/spans.ts";
import { activityOf, REMEMBERED_REORGS } from "../../lib/status/activity.ts";
import type { Broker } from "../../lib/topics/broker.ts";
import type { FollowerEvent } from "../../services/follower/emitted-chain.ts";
import { follow, headWaiter } from "../../services/follower/follow.ts";
import { firstBlock, positionAt } from "../../services/follower/start.ts";
import { type Chain, DEFAULT_CONCURRENCY } from "../chains.ts";
import type { Context } from "../context.ts";
import { persist } from "../supervise.ts";

export interface FollowFlags {
  from?: number;
  until?: number;
  poll: number;
}

/** A chain's node, checked against the lake, and ready to be followed. */
export class Following {
  readonly lake: ChainLake;
  readonly node: ChainNode;
  readonly safe: Header;
  /** Awaited before the first block goes to the head topic. */
  beforeStart?: (first: number) => Promise<void>;
  onReorg?: (reorg: Reorg) => void;
  readonly #context: Context;
  readonly #flags: FollowFlags;
  readonly #chain: Chain;

  constructor(context: Context, flags: FollowFlags, chain: Chain, node: ChainNode, lake: ChainLake, safe: Header) {
    this.#context = context;
    this.#flags = flags;
    this.#chain = chain;
    this.node = node;
    this.lake = lake;
    this.safe = safe;
  }

  static async open(
    context: Context,
    flags: FollowFlags,
    chain: Chain,
    access: "read" | "write",
    signal: AbortSignal,
  ): Promise<Following> {
    if (flags.until !== undefined && (flags.from ?? 0) > flags.until)
      throw new UsageError(`--from ${flags.from} is after --until ${flags.until}.`);
    const rpc = await chain.rpc({ patienceMs: Number.POSITIVE_INFINITY }, signal);
    const lake = await chain.lake(access);
    const node = await chain.node(rpc, lake.settings);
    const safe = await requireSafe(node, chain.finality);
    await checkSource(lake, node, safe.number);
    activityOf(lake.chainId).rpc = rpc;
    return new Following(context, flags, chain, node, lake, safe);
  }

  /** Refuses an `--until` that a stream from `first` would never reach. */
  checkUntil(first: number): void {
    const { until } = this.#flags;
    if (until !== undefined && until < first && !this.lake.plan.held.some((span) => contains(span, until))) {
      throw new UsageError(
        `The stream starts at block ${first}, after --until ${until}. Add --from on a first start, or use varve backfill.`,
      );
    }
  }

  /** `how` ends the sentence that says where it starts. */
  async *events(position: Position, how: string): AsyncGenerator<FollowerEvent | undefined> {
    const { chainId } = this.lake;
    const activity = activityOf(chainId);
    const { until, poll } = this.#flags;
    let tip = position.first + position.unsafe.length - 1;
    const head = (await this.node.headers(["latest"]))[0]!;
    log.info(
      { chain: chainId },
      `Chain ${chainId}: following from block ${tip + 1}, ${count(Math.max(0, head.number - tip), "block")} behind the head, ${how}.`,
    );
    if (until !== undefined && until < position.first) return;
    const options = {
      finality: this.#chain.finality,
      until,
      concurrency: this.#context.flags.concurrency ?? DEFAULT_CONCURRENCY,
      wait: headWaiter(this.node, poll),
      onHead: (latest: Header, safe?: Header) => Object.assign(activity, { head: latest, safe: safe ?? activity.safe }),
    };
    for await (const event of follow(this.node, position, options)) {
      if (event?.kind === "block") {
        tip = event.block.header.block_number;
        log.debug({ chain: chainId }, `Emitted block ${tip}.`);
      }
      if (event?.kind === "reorg")
        this.#noteReorg({
          at: new Date().toISOString(),
          number: event.ancestor.number + 1,
          hash: event.orphans.at(-1)!.hash,
          depth: event.orphans.length,
        });
      if (event)
        showProgress(
          `follower ${chainId}`,
          `chain ${chainId}: block ${tip} of ${activity.head?.number}, safe ${activity.safe?.number ?? "unknown"}`,
        );
      yield event;
    }
  }

  #noteReorg(reorg: Reorg): void {
    const { chainId } = this.lake;
    const activity = activityOf(chainId);
    activity.reorgCount++;
    activity.retractedBlocks += reorg.depth;
    activity.reorgs = [reorg, ...activity.reorgs].slice(0, REMEMBERED_REORGS);
    log.info(
      { chain: chainId, ...reorg },
      `Reorg: ${count(reorg.depth, "block")} retracted from block ${reorg.number} on.`,
    );
    this.onReorg?.(reorg);
  }

  /** Runs the follower on the head topic. */
  async publish(broker: Broker, signal: AbortSignal): Promise<void> {
    const { lake } = this;
    const topics = broker.topicsOf(lake.chainId);
    const publisher = new (await import("../../services/follower/publish.ts")).Publisher(topics);
    await broker.ensure(topics);
    await broker.codec.check();
    const start = async function* (this: Following, tail?: Position): AsyncGenerator<FollowerEvent | undefined> {
      const position = tail ?? positionAt(lake, firstBlock(await lake.refresh(), this.safe, this.#flags.from));
      if (!tail) this.checkUntil(position.first);
      await this.beforeStart?.(position.first);
      yield* this.events(position, `${tail ? "resuming" : "starting"} ${topics.head.name} on Kafka`);
    };
    await persist("follower", lake.chainId, signal, async (isRetry) => {
      if (isRetry) await broker.ensure(topics);
      await publisher.publish(start.bind(this));
    });
  }
}
