import { parseCursor } from "../../lib/consumer/cursor.ts";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { log, showProgress } from "../../lib/log.ts";
import type { Database } from "../../lib/manifest/database.ts";
import { readState, type TierState } from "../../lib/served/tier.ts";
import type { Broker } from "../../lib/topics/broker.ts";
import type { ChainTopics } from "../../lib/topics/chain-topics.ts";
import type { Membership, Tenure } from "../../lib/topics/membership.ts";
import { roomEvents } from "../../services/gate/room-events.ts";
import type { WaitingRoom } from "../../services/gate/waiting-room.ts";
import { selectionsFor } from "../../services/projector/batch.ts";
import type { Source } from "../../services/projector/feed.ts";
import { project } from "../../services/projector/project.ts";
import type { Context } from "../context.ts";
import { persist, whenAssigned } from "../supervise.ts";

export interface ProjectFlags {
  until?: number;
  rebuild?: boolean;
  window?: number;
}

/** The head comes from Kafka, or from the gate of this process, or not at all. */
export interface Head {
  broker?: Broker;
  membership?: Membership;
  room?: WaitingRoom;
}

export async function requireDatabase(context: Context): Promise<Database> {
  const database = await context.database();
  if (!database) throw new UsageError("The served tier lives in Postgres: give --db, or set DATABASE_URL.");
  return database;
}

async function sourceOf(
  lake: ChainLake,
  topics: ChainTopics | undefined,
  room: WaitingRoom | undefined,
  signal: AbortSignal,
): Promise<Source> {
  const history = () => ({ lake, selections: selectionsFor(lake) });
  if (!topics) return (after, onSkip) => roomEvents(history(), room, after, onSkip, signal);
  const { chainEvents } = await import("../../lib/consumer/events.ts");
  const source = { topic: topics.head, codec: topics.codec, isFinal: false, signal };
  return (after, onSkip) => chainEvents({ ...source, history: history(), onSkip }, after ? { after } : { block: 0 });
}

export async function runProjector(
  context: Context,
  flags: ProjectFlags,
  lake: ChainLake,
  { broker, membership, room }: Head,
  signal: AbortSignal,
): Promise<void> {
  const database = await requireDatabase(context);
  const { chainId } = lake;
  const { until } = flags;
  const topics = broker?.topicsOf(chainId);
  const stored = (): Promise<TierState | undefined> => database.transaction((session) => readState(session, chainId));

  async function run(tenure?: Tenure): Promise<void> {
    const start = flags.rebuild ? undefined : await stored();
    const where = start ? `resumes after block ${start.block_number}` : "starts";
    const withNoBroker = room ? "and then the follower, with no broker" : "alone, since there is no broker";
    const head = topics ? `and then ${topics.head.name} on Kafka` : withNoBroker;
    log.info({ chain: chainId }, `Chain ${chainId}: the projector ${where}, reading the lake ${head}.`);
    await project({
      database,
      lake,
      source: await sourceOf(lake, topics, room, tenure?.signal ?? signal),
      until,
      rebuilds: flags.rebuild,
      windowDays: flags.window ?? context.config?.served?.window_days,
      balances: context.config?.served?.balances,
      prunes: context.config?.served?.prune,
      onCommit({ block_number, cursor }) {
        const { offset } = parseCursor(cursor);
        if (offset) tenure?.commit(offset);
        showProgress(`projector ${chainId}`, `served to ${block_number}`);
      },
    });
  }

  await persist("projector", chainId, signal, async (isRetry) => {
    await database.migrate();
    if (broker && topics && (isRetry || !membership)) await broker.ensure(topics);
    if (!membership || !topics) return run();
    const isDoneByOther = async (): Promise<boolean> => {
      if (until === undefined || !membership.isJoined || membership.holds(topics.head.name)) return false;
      return ((await stored())?.safe_block ?? -1) >= until;
    };
    await whenAssigned(
      { stage: "projector", chainId, topic: topics.head, membership, signal, isDone: isDoneByOther },
      run,
    );
  });
}
