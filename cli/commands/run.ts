import { UsageError } from "../../lib/errors.ts";
import { store } from "../../lib/lake/store.ts";
import { contains } from "../../lib/spans.ts";
import { REMEMBERED_REORGS } from "../../lib/status/activity.ts";
import type { Membership } from "../../lib/topics/membership.ts";
import { untilAborted, withTicks } from "../../lib/waiting.ts";
import { firstBlock, positionAfter, rememberedStart } from "../../services/follower/start.ts";
import { WaitingRoom } from "../../services/gate/waiting-room.ts";
import { keep } from "../../services/sink/keep.ts";
import { type Chain, chainsOf } from "../chains.ts";
import type { Context } from "../context.ts";
import { servePage } from "../serving.ts";
import { type FollowFlags, Following } from "../stages/follower.ts";
import { Storing } from "../stages/sink.ts";
import { eachChain, joinGroup, persist, together } from "../supervise.ts";

export interface RunFlags extends FollowFlags {
  serve?: boolean;
}

type Groups = Partial<Record<"gate" | "sink" | "projector", (chain: Chain) => Promise<Membership>>>;

/** A stream sees only the children that are born under its eyes. */
async function findEarlierChildren({ lake, node }: Following, first: number): Promise<void> {
  if (lake.catalog.contracts.factories.length === 0) return;
  await (await import("../../services/backfill/factories.ts")).scanFactories(lake, node, first - 1);
}

/** The same functions as on Kafka, piped. */
async function pipe(
  following: Following,
  storing: Storing,
  room: WaitingRoom,
  flags: RunFlags,
  serves: boolean,
  signal: AbortSignal,
): Promise<void> {
  const { lake } = storing;
  const remembered = rememberedStart(lake, following.safe, flags.from);
  const isResuming = remembered !== undefined;
  const from = remembered ?? firstBlock(lake, following.safe, flags.from);
  const position = positionAfter(lake, from);
  following.checkUntil(position.first);
  if (!isResuming) await lake.updateStream((stream) => ({ ...stream, from }));
  await findEarlierChildren(following, position.first);
  const events = following.events(
    position,
    `${isResuming ? "resuming" : "starting"} ${lake.storage.location} with no broker: the stages are piped directly`,
  );
  const isNeeded = (number: number): boolean => serves && !lake.plan.held.some((span) => contains(span, number));
  // A node that is away must not keep what has come from being flushed.
  const blocks = withTicks(untilAborted(room.gate(events, flags.until, isNeeded), signal), 1000);
  await storing.stream((writer) => store(keep(blocks, writer), writer));
}

async function runChain(
  context: Context,
  flags: RunFlags,
  chain: Chain,
  groups: Groups,
  serves: boolean,
): Promise<void> {
  const broker = await context.broker();
  const stop = new AbortController();
  const signal = AbortSignal.any([context.signal, stop.signal]);
  const following = await Following.open(context, flags, chain, "write", signal);
  const storing = await Storing.open(context, chain, chain.finality);
  const { lake } = storing;
  const [gate, sink, projector] = [
    await groups.gate?.(chain),
    await groups.sink?.(chain),
    await groups.projector?.(chain),
  ];
  following.onReorg = (reorg) =>
    void lake
      .updateStream((stream) => ({ ...stream, reorgs: [reorg, ...stream.reorgs].slice(0, REMEMBERED_REORGS) }))
      .catch(() => {});

  const project = async (room: WaitingRoom | undefined, halt: AbortSignal): Promise<void> => {
    if (!serves) return;
    const { runProjector } = await import("../stages/projector.ts");
    await runProjector(context, flags, lake, { broker, membership: projector, room }, halt);
  };
  /** The node's client was opened before the stages, and has to stop when one of them fails. */
  function relay(halt: AbortSignal): AbortSignal {
    halt.addEventListener("abort", () => stop.abort());
    return halt;
  }
  if (broker) {
    following.beforeStart = (first) => findEarlierChildren(following, first);
    const { runGate } = await import("../stages/gate.ts");
    await together(signal, [
      (halt) => following.publish(broker, relay(halt)),
      (halt) => runGate(broker, gate!, chain, flags.until, halt),
      (halt) => storing.sink(broker, sink!, flags.until, halt),
      (halt) => project(undefined, halt),
    ]);
  } else {
    const room = new WaitingRoom(lake.workshop.scratch);
    await together(signal, [
      (halt) =>
        persist("stream", lake.chainId, halt, () => pipe(following, storing, room, flags, serves, relay(halt))).finally(
          () => room.end(),
        ),
      (halt) => project(room, halt),
    ]);
  }
  // The last dates were built after their blocks were served, so their aggregates are still to be copied.
  if (flags.until !== undefined && !signal.aborted) await project(undefined, signal);
}

export default async function (context: Context, flags: RunFlags): Promise<void> {
  const { served } = context.config ?? {};
  const serves = flags.serve || (served !== undefined && served.enabled !== false);
  const [broker, database, chains] = [await context.broker(), await context.database(), await chainsOf(context)];
  if (serves && !database) throw new UsageError("The served tier lives in Postgres: give --db, or set DATABASE_URL.");
  // A missing URL is better found before any topic is made.
  for (const chain of chains) chain.requireNode();
  await servePage(context, chains);
  const groups: Groups = {};
  if (broker) {
    groups.gate = await joinGroup(context, broker, chains, "gate", "head");
    groups.sink = await joinGroup(context, broker, chains, "sink", "final");
    if (serves) groups.projector = await joinGroup(context, broker, chains, "projector", "head");
  }
  await eachChain(context, chains, (chain) => runChain(context, flags, chain, groups, serves));
}
