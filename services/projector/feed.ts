import { type Cursor, type CursorEvent, parseCursor } from "../../lib/consumer/cursor.ts";
import type { ChainLake } from "../../lib/lake/chain-lake.ts";
import type { Session } from "../../lib/manifest/database.ts";
import { tierVersion } from "../../lib/served/tier.ts";
import type { Span } from "../../lib/spans.ts";
import { handled } from "../../lib/waiting.ts";
import { syncAggregates } from "./aggregates.ts";
import type { Projection } from "./projection.ts";

const CHORES_MS = 5000;

/** The events after a cursor, or from the chain's start. `undefined` says that they have caught up. */
export type Source = (after: Cursor | undefined, onSkip: (gap: Span) => void) => AsyncIterable<CursorEvent | undefined>;

/** Another projector, a rebuild or a rewind has written to the tier, or the lake's settings have changed. */
export class StartOver extends Error {}

export interface Feeding {
  lake: ChainLake;
  source: Source;
  /** Runs a write in a transaction. */
  commit(write: (session: Session) => Promise<void>): Promise<void>;
  isDone(isIdle: boolean): boolean;
}

/** Applies events until they end, or `isDone`. Each write waits for the one before it, and for no more. */
export async function feed(projection: Projection, { lake, source, commit, isDone }: Feeding): Promise<void> {
  const { cursor } = projection.state;
  let writing: Promise<void> = Promise.resolve();
  let written = projection.state;
  let choresAt = 0;

  async function chores(session: Session): Promise<void> {
    await syncAggregates(session, lake);
    await projection.prune(session);
  }

  async function write(isLast: boolean): Promise<void> {
    await writing;
    const hasChores = isLast || Date.now() - choresAt > CHORES_MS;
    if (!hasChores && projection.state === written) return;
    if (hasChores) {
      choresAt = Date.now();
      if (tierVersion(await lake.refresh(), projection.balances) !== projection.state.decoder_version)
        throw new StartOver();
    }
    written = projection.state;
    // The chores come second, so that a new block does not wait for them.
    writing = handled(commit(projection.take()).then(() => (hasChores ? commit(chores) : undefined)));
  }

  try {
    const events = isDone(false) ? [] : source(cursor ? parseCursor(cursor) : undefined, (gap) => projection.skip(gap));
    for await (const event of events) {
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
