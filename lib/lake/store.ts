import { rmSync } from "node:fs";
import { RAW_DATASETS } from "../../schemas/raw.ts";
import { ConflictError } from "../chain/events.ts";
import type { Header } from "../chain/node.ts";
import { dateOf, laterOf } from "../dates.ts";
import { VarveError } from "../errors.ts";
import { handled } from "../waiting.ts";
import { type ChainLake, newId } from "./chain-lake.ts";
import { batchOf } from "./grid.ts";
import { layoutOf } from "./layout.ts";
import { locate, recordedHash } from "./plan.ts";
import type { Extent, Piece } from "./records.ts";
import { commonChecks, type Run } from "./runs.ts";
import { seal } from "./seal.ts";
import { Spool } from "./tsv.ts";
import type { Writer } from "./writer.ts";

/** A slice is flushed at this age, which is also the most work that a crash can cost. */
const SLICE_AGE_MS = 10_000;
const SLICES_IN_FLIGHT = 4;

/** A header is a block beside the runs that is not to be stored. `undefined` says only that time has passed. */
export type Storable = Run | Header | undefined;

/** Two neighbouring blocks from one source do not link. */
export class BrokenLinkError extends VarveError {}

interface OpenSlice {
  dt: string;
  extent: Omit<Extent, "checks"> & Pick<Run, "checks">;
  spools: Map<string, Spool>;
  openedAt: number;
}

async function sealSlice(lake: ChainLake, { extent, spools }: OpenSlice): Promise<Piece> {
  const sealing = RAW_DATASETS.filter(({ name }) => spools.has(name)).map(
    async (table) => [table.name, await seal(lake.workshop, layoutOf(table), spools.get(table.name)!.close())] as const,
  );
  return { ...extent, checks: extent.checks ?? [], files: Object.fromEntries(await Promise.all(sealing)) };
}

function continues({ extent, spools, openedAt }: OpenSlice, run: Run, lake: ChainLake): boolean {
  return (
    run.from <= batchOf(lake.settings.batches, extent.from).to &&
    extent.holds?.join() === run.scope?.before.join() &&
    spools.size === Object.keys(run.tables).length &&
    performance.now() - openedAt < SLICE_AGE_MS
  );
}

/**
 * Cuts final blocks into slices and commits them in order. Sink, replay and backfill are three sources for it. What
 * was taken is flushed also when the source fails.
 * To `replace` is to store blocks though the lake holds them; to `repair` is to do so though its hashes differ.
 */
export async function store(
  source: AsyncIterable<Storable>,
  writer: Writer,
  mode?: "replace" | "repair",
): Promise<void> {
  const { lake } = writer;
  const flushing: Promise<void>[] = [];
  let open: OpenSlice | undefined;
  let previous: { number: number; hash: string; dt: string } | undefined;

  function checkAgainstLake(number: number, hash: string): void {
    const stored = recordedHash(lake.plan, number);
    if (stored && stored !== hash && mode !== "repair")
      throw new ConflictError({ number, hash: stored }, hash, lake.storage.location);
  }

  async function flush(): Promise<void> {
    const slice = open;
    open = undefined;
    if (!slice) return;
    const earlier = flushing.at(-1);
    const commit = async (): Promise<void> => {
      const piece = await sealSlice(lake, slice);
      checkAgainstLake(piece.from - 1, piece.parentHash);
      checkAgainstLake(piece.to, piece.hash);
      await writer.add(slice.dt, piece, { replaces: mode !== undefined, after: earlier });
    };
    flushing.push(handled(commit()));
    if (flushing.length >= SLICES_IN_FLIGHT) await flushing.shift();
  }

  async function take(item: Run | Header): Promise<void> {
    const run = "tables" in item ? item : undefined;
    const [from, to] = run ? [run.from, run.to] : [(item as Header).number, (item as Header).number];
    const isNext = previous?.number === from - 1;
    if (isNext && previous!.hash !== item.parentHash) {
      throw new BrokenLinkError(
        `Block ${from} names ${item.parentHash} as its parent, but block ${from - 1} is ${previous!.hash}.`,
      );
    }
    const dateBefore = isNext ? previous!.dt : locate(lake.plan, from - 1)?.dt;
    const dt = laterOf(laterOf(dateOf(item.timestamp), run?.dt), dateBefore);
    previous = { number: to, hash: item.hash, dt };
    if (open && isNext) open.extent.dateAfter = dt;
    if (open && !(run && isNext && dt === open.dt && continues(open, run, lake))) await flush();
    if (!run) return checkAgainstLake(to, item.hash);

    const { parentHash, hash, timestamp, scope } = run;
    open ??= {
      dt,
      extent: { id: newId(), from, to, parentHash, hash, timestamp, dateBefore, storedAt: "" },
      spools: new Map(Object.keys(run.tables).map((name) => [name, new Spool(lake.workshop.scratch.path("tsv"))])),
      openedAt: performance.now(),
    };
    const slice = open;
    // A slice that a failed write has left with half a run must not be flushed.
    open = undefined;
    for (const [name, { bytes, rows }] of Object.entries(run.tables)) slice.spools.get(name)!.append(bytes, rows);
    const checks = commonChecks(slice.extent.checks, run.checks);
    const isSearched = slice.extent.isSearched || scope?.isSearched;
    open = {
      ...slice,
      extent: { ...slice.extent, to, hash, timestamp, checks, holds: scope?.holds, isSearched, dateAfter: undefined },
    };
  }

  try {
    for await (const item of source) {
      writer.throwIfFailed();
      if (item) await take(item);
      else if (open && performance.now() - open.openedAt >= SLICE_AGE_MS) await flush();
      // A commit that has failed shows itself here, and not only when the next slice is due.
      if (!item && flushing.length > 0) await flushing.shift();
    }
  } catch (error) {
    if (error instanceof BrokenLinkError) {
      for (const spool of open?.spools.values() ?? []) rmSync(spool.close().path, { force: true });
      open = undefined;
    }
    await flush().catch(() => {});
    await Promise.allSettled(flushing);
    throw error;
  }
  try {
    await flush();
    await Promise.all(flushing);
  } finally {
    await Promise.allSettled(flushing);
  }
}
