import { type Cursor, type CursorEvent, DroppedBlockError, parseCursor } from "../../lib/consumer/cursor.ts";
import { DAY_SECONDS } from "../../lib/dates.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { log } from "../../lib/log.ts";
import type { Database, Session } from "../../lib/manifest/database.ts";
import { clear, isOutdated, lockOf, readState, type TierState, tierVersion } from "../../lib/served/tier.ts";
import type { Span } from "../../lib/spans.ts";
import { handled } from "../../lib/waiting.ts";
import { syncAggregates } from "./aggregates.ts";
import { Projection } from "./projection.ts";

const CHORES_MS = 5000;

/** The events after a cursor, or from the chain's start. `undefined` says that they have caught up. */
export type Source = (after: Cursor | undefined, onSkip: (gap: Span) => void) => AsyncIterable<CursorEvent | undefined>;

export interface ProjectOptions {
  until?: number;
  /** Derives the tier again, and then ends unless there is an `until` to reach. */
  rebuilds?: boolean;
  windowDays?: number;
  prunes?: boolean;
  onCommit?(state: TierState): void;
}

/** Another projector, a rebuild or a rewind has moved the cursor, or the lake's settings have changed. */
class StartOver extends Error {}

type Run = (write: (session: Session) => Promise<void>) => Promise<void>;

async function projectionOf(
  session: Session,
  lake: ChainLake,
  state: TierState | undefined,
  windowDays?: number,
): Promise<Projection> {
  const children = await session.query(
    "SELECT factory, address, block_number::float8 AS block FROM served_children WHERE chain_id = $1",
    [lake.chainId],
  );
  const newest = lake.plan.dates.flatMap(({ segments }) => segments).at(-1)?.piece.timestamp ?? 0;
  return new Projection(lake, state, children.rows, windowDays ? newest - windowDays * DAY_SECONDS : 0);
}

/** Applies events until they end, or `isDone`. Each write waits for the one before it, and for no more. */
async function feed(
  projection: Projection,
  lake: ChainLake,
  source: Source,
  run: Run,
  options: ProjectOptions,
  isDone: (isIdle: boolean) => boolean,
): Promise<void> {
  const { cursor } = projection.state;
  let writing: Promise<void> = Promise.resolve();
  let [written, choresAt] = [projection.state, 0];

  async function write(isLast: boolean): Promise<void> {
    await writing;
    const hasChores = isLast || Date.now() - choresAt > CHORES_MS;
    if (hasChores) choresAt = Date.now();
    else if (projection.state === written) return;
    if (hasChores && tierVersion(await lake.refresh()) !== projection.state.decoder_version) throw new StartOver();
    const rows = projection.take();
    written = projection.state;
    const chores = async (session: Session): Promise<void> => {
      await syncAggregates(session, lake);
      if (options.prunes && options.windowDays) await projection.prune(session, options.windowDays * DAY_SECONDS);
    };
    // The chores come second, so that a new block never waits for them.
    writing = handled(run(rows).then(() => (hasChores ? run(chores) : undefined)));
  }

  try {
    for await (const event of isDone(false)
      ? []
      : source(cursor ? parseCursor(cursor) : undefined, (gap) => projection.skip(gap))) {
      if (event) projection.apply(event);
      if (isDone(!event)) break;
      if (!event || projection.isFull) await write(false);
    }
    await write(true);
    await writing;
  } finally {
    await writing.catch(() => {});
  }
}

/** In one transaction, so that applications read the old tier until the new one has caught up. */
function rebuild(database: Database, lake: ChainLake, source: Source, options: ProjectOptions): Promise<void> {
  return database.transaction(async (session) => {
    await clear(session, lake.chainId);
    const projection = await projectionOf(session, lake, undefined, options.windowDays);
    await feed(
      projection,
      lake,
      source,
      (write) => write(session),
      options,
      (isIdle) => isIdle,
    );
  }, lockOf(lake.chainId));
}

/** Keeps the served tier at the head. The rows of each write commit together with the cursor that follows them. */
export async function project(
  database: Database,
  lake: ChainLake,
  source: Source,
  options: ProjectOptions,
): Promise<void> {
  const { chainId } = lake;
  const { until = Number.POSITIVE_INFINITY } = options;
  let [rebuilds, isDropped] = [options.rebuilds, false];
  for (;;) {
    try {
      await lake.refresh();
      const stored = await database.transaction((session) => readState(session, chainId), lockOf(chainId));
      if (rebuilds || (stored && (isOutdated(lake, stored) || (isDropped && !stored.safe_hash)))) {
        if (!rebuilds)
          log.info(
            { chain: chainId },
            "The lake has other contracts or more history than the served tier, which is being rebuilt.",
          );
        await rebuild(database, lake, source, options);
        if (options.rebuilds && options.until === undefined) return;
        [rebuilds, isDropped] = [false, false];
        continue;
      }
      const projection = await database.transaction((session) =>
        projectionOf(session, lake, stored, options.windowDays),
      );
      if (isDropped) projection.retractAbove({ number: stored!.safe_block!, hash: stored!.safe_hash! });
      rebuilds = isDropped;
      let expected = stored?.cursor;
      const run: Run = async (write) => {
        const state = await database.transaction(async (session) => {
          if ((await readState(session, chainId))?.cursor !== expected) throw new StartOver();
          await write(session);
          return readState(session, chainId);
        }, lockOf(chainId));
        [expected, rebuilds, isDropped] = [state?.cursor, false, false];
        if (state) options.onCommit?.(state);
      };
      return await feed(projection, lake, source, run, options, () => (projection.state.safe_block ?? -1) >= until);
    } catch (error) {
      // The block under the cursor is gone. Going back to the safe block mends that; if that fails too, a rebuild does.
      if (error instanceof DroppedBlockError) isDropped = true;
      else if (!(error instanceof StartOver)) throw error;
    }
  }
}
