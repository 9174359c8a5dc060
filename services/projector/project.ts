import { cursorText, DroppedBlockError } from "../../lib/consumer/cursor.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import { locate } from "../../lib/lake/plan.ts";
import { log } from "../../lib/log.ts";
import { type Database, MissingTableError } from "../../lib/manifest/database.ts";
import {
  clear,
  isOutdated,
  lockOf,
  readState,
  rollBack,
  type TierState,
  tierVersion,
  writeState,
} from "../../lib/served/tier.ts";
import { type Feeding, feed, type Source, StartOver } from "./feed.ts";
import { Projection, type Window } from "./projection.ts";

export interface ProjectOptions extends Window {
  database: Database;
  lake: ChainLake;
  source: Source;
  until?: number;
  /** Derives the tier again, and then ends unless there is an `until` to reach. */
  rebuilds?: boolean;
  onCommit?(state: TierState): void;
}

/** In one transaction, so that applications read the old tier until the new one has caught up. */
function rebuild(options: ProjectOptions): Promise<void> {
  const { database, lake, source } = options;
  return database.transaction(async (session) => {
    await clear(session, lake.chainId);
    const projection = await Projection.open(session, await lake.refresh(), undefined, options);
    await feed(projection, { lake, source, commit: (write) => write(session), isDone: (isIdle) => isIdle });
  }, lockOf(lake.chainId));
}

/** Goes on from `stored`, for as long as nobody else writes to the tier. Gives the state in which it ends. */
async function follow(options: ProjectOptions, stored: TierState | undefined): Promise<TierState> {
  const { database, lake, source, until = Number.POSITIVE_INFINITY } = options;
  const projection = await database.transaction((session) => Projection.open(session, lake, stored, options));
  let expected = stored;
  const commit: Feeding["commit"] = async (write) => {
    expected = await database.transaction(async (session) => {
      const found = await readState(session, lake.chainId);
      // A rebuild may end on the very same cursor.
      if (found?.cursor !== expected?.cursor || found?.updated_at !== expected?.updated_at) throw new StartOver();
      await write(session);
      return readState(session, lake.chainId);
    }, lockOf(lake.chainId));
    if (expected) options.onCommit?.(expected);
  };
  await feed(projection, { lake, source, commit, isDone: () => (projection.state.safe_block ?? -1) >= until });
  return projection.state;
}

/** Undoes the blocks that are not final, and says whether there were any, and a final one to go on from. */
function backToSafe({ database, lake }: ProjectOptions): Promise<boolean> {
  return database.transaction(async (session) => {
    const state = await readState(session, lake.chainId);
    if (!state?.safe_hash || state.block_number === state.safe_block) return false;
    const safe = { number: state.safe_block!, hash: state.safe_hash };
    await rollBack(session, lake.chainId, safe.number);
    await writeState(session, lake, { ...state, block_number: safe.number, cursor: cursorText(safe) });
    return true;
  }, lockOf(lake.chainId));
}

/** Keeps the served tier at the head. The rows of each write commit together with the cursor that follows them. */
export async function project(options: ProjectOptions): Promise<void> {
  const { database, lake, until } = options;
  const { chainId } = lake;
  let { rebuilds } = options;
  // A backfill adds history all the while, so that is looked for only at the start.
  for (let isFirst = true; ; isFirst = false) {
    try {
      const stored = await database.transaction((session) => readState(session, chainId), lockOf(chainId));
      await lake.refresh();
      if (
        !rebuilds &&
        stored &&
        (stored.decoder_version !== tierVersion(lake, options.balances) || (isFirst && isOutdated(lake, stored)))
      ) {
        log.info(
          { chain: chainId },
          "The lake has other contracts, other decoders or more history than the served tier, which is being rebuilt.",
        );
        rebuilds = true;
      }
      if (rebuilds) {
        await rebuild(options);
        if (options.rebuilds && until === undefined) return;
        rebuilds = false;
        continue;
      }
      const { safe_block, block_number } = await follow(options, stored);
      // An earlier run went past `until`, on blocks for which a source that ends there cannot vouch.
      const isPast = until !== undefined && (safe_block ?? -1) < until && block_number > until;
      if (!isPast || !locate(lake.plan, until)) return;
      rebuilds = !(await backToSafe(options));
    } catch (error) {
      if (error instanceof DroppedBlockError && !rebuilds) rebuilds = !(await backToSafe(options));
      else if (error instanceof MissingTableError) await database.migrate();
      else if (!(error instanceof StartOver)) throw error;
    }
  }
}
