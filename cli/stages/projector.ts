import { parseCursor } from "../../lib/consumer/cursor.ts";
import { UsageError } from "../../lib/errors.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { log, showProgress } from "../../lib/log.ts";
import type { Database } from "../../lib/manifest/database.ts";
import { readState, type TierState } from "../../lib/served/tier.ts";
import type { Broker } from "../../lib/topics/broker.ts";
import type { Membership, Tenure } from "../../lib/topics/membership.ts";
import { rawBlocks, rawLogs } from "../../schemas/raw.ts";
import { roomEvents } from "../../services/gate/room-events.ts";
import type { WaitingRoom } from "../../services/gate/waiting-room.ts";
import { project, type Source } from "../../services/projector/project.ts";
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
  await database.migrate();
  return database;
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
  const history = { lake, selections: { blocks: rawBlocks, logs: rawLogs } };
  const topics = broker?.topicsOf(chainId);
  const stored = (): Promise<TierState | undefined> => database.transaction((session) => readState(session, chainId));
  const start = await stored();
  const from = topics
    ? `${topics.head.name} on Kafka`
    : room
      ? "the follower, with no broker"
      : "nothing else, since there is no broker";
  log.info(
    { chain: chainId },
    `Chain ${chainId}: the projector ${start && !flags.rebuild ? `resumes after block ${start.block_number}` : "starts"}, reading the lake and then ${from}.`,
  );

  async function run(tenure?: Tenure): Promise<void> {
    const chainEvents = topics && (await import("../../lib/consumer/events.ts")).chainEvents;
    const source: Source = (after, onSkip) =>
      chainEvents
        ? chainEvents(
            {
              topic: topics.head,
              codec: topics.codec,
              isFinal: false,
              history,
              onSkip,
              signal: tenure?.signal ?? signal,
            },
            after ? { after } : { block: 0 },
          )
        : roomEvents(history, room, after, onSkip, signal);
    const onCommit = ({ block_number, cursor }: TierState): void => {
      const { offset } = parseCursor(cursor);
      if (offset) tenure?.commit(offset);
      showProgress(`projector ${chainId}`, `served to ${block_number}`);
    };
    const served = context.config?.served;
    await project(database, lake, source, {
      until,
      rebuilds: flags.rebuild,
      windowDays: flags.window ?? served?.window_days,
      prunes: served?.prune,
      onCommit,
    });
  }

  await persist("projector", chainId, signal, async (isRetry) => {
    if (topics && (isRetry || !membership)) await broker!.ensure(topics);
    if (!membership) return run();
    const isDone = async (): Promise<boolean> =>
      until !== undefined &&
      membership.isJoined &&
      !membership.holds(topics!.head.name) &&
      (await stored())?.safe_block! >= until;
    await whenAssigned({ stage: "projector", chainId, topic: topics!.head, membership, signal, isDone }, run);
  });
}
