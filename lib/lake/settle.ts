import { isDeepStrictEqual } from "node:util";
import pMap from "p-map";
import { RAW_DATASETS, rawTraces } from "../../schemas/raw.ts";
import type { Catalog } from "../catalog/catalog.ts";
import { type ChainLake, discard } from "./chain-lake.ts";
import { isWhole, partsOf, wholeOf } from "./cover.ts";
import { hasOldLayout, hasSurplus } from "./freshness.ts";
import { merge } from "./merge.ts";
import { withParts } from "./partitions.ts";
import { place } from "./place.ts";
import type { DatePlan } from "./plan.ts";
import type { Day, Partition, Piece } from "./records.ts";

/** Makes the layers above raw. It lives in `services/builder`; a writer without one stores raw alone. */
export interface Builder {
  builds(table: string): boolean;
  /** The piece with its stale decoded files made anew. */
  decode(lake: ChainLake, catalog: Catalog, piece: Piece): Promise<Piece>;
  /** The date's partitions, with the stale curated ones made anew or marked as failed. */
  curate(lake: ChainLake, catalog: Catalog, day: Day, retries?: boolean): Promise<Record<string, Partition>>;
}

export interface SettleOptions {
  builder?: Builder;
  /** Whether a failed partition is tried again though its inputs are the same. */
  retries?: boolean;
  /** Whether the rows of removed contracts are dropped from pieces that need no other change. */
  narrows?: boolean;
}

const PIECES_AT_ONCE = { concurrency: 2 };

/** Whether `current` is still `base`, but for slices that were added. */
const extendsDay = (current: Day, base: Day): boolean =>
  current.epoch === base.epoch &&
  current.placing.length === 0 &&
  isDeepStrictEqual(current.partitions, base.partitions) &&
  base.slices.every(({ id }) => current.slices.some((slice) => slice.id === id));

async function withoutTraces(lake: ChainLake, piece: Piece): Promise<Piece> {
  const { [rawTraces.name]: traces, ...files } = piece.files;
  return traces
    ? merge(lake, [wholeOf({ ...piece, files })]).finally(() => discard(Object.values(piece.files)))
    : piece;
}

async function compact(lake: ChainLake, catalog: Catalog, task: DatePlan): Promise<Piece[]> {
  const { day, groups, publishes } = task;
  if (day.span && !publishes) return partsOf(day, lake.settings.batches);
  const pieces = await pMap(
    groups,
    (group) => (group.length > 1 || (publishes && !isWhole(group[0]!)) ? merge(lake, group, catalog) : group[0]!.piece),
    PIECES_AT_ONCE,
  );
  // A date has traces for all its blocks or for none.
  if (publishes && pieces.some(({ files }) => !files[rawTraces.name]))
    return pMap(pieces, (piece) => withoutTraces(lake, piece), PIECES_AT_ONCE);
  // Slices that overlap keep their order, which says who wins; a merged one holds only blocks that had won.
  return publishes ? pieces : [...new Set([...day.slices.filter((slice) => pieces.includes(slice)), ...pieces])];
}

/** A piece with its raw files in today's layout, so that nothing is built from files of two kinds. */
function rewritten(lake: ChainLake, catalog: Catalog, piece: Piece, narrows: boolean): Promise<Piece> | Piece {
  if (narrows && hasSurplus(piece, catalog)) return merge(lake, [wholeOf(piece)], catalog);
  const isOld = RAW_DATASETS.some(({ name }) => hasOldLayout(piece.files[name], name, catalog));
  return isOld ? merge(lake, [wholeOf(piece)]) : piece;
}

/**
 * Does all that `plan` has for one date, and commits it as one change. When another writer has changed the date in
 * the meantime, nothing is committed, and the next plan says what is left.
 */
export async function settle(lake: ChainLake, task: DatePlan, options: SettleOptions = {}): Promise<void> {
  const { builder, retries, narrows = false } = options;
  const { day, dt, publishes } = task;
  if (day.placing.length > 0) return place(lake, day);
  const { catalog } = lake;
  const span = publishes ? task.whole : day.span;
  let pieces = await compact(lake, catalog, task);
  let next = day;
  try {
    pieces = await pMap(pieces, (piece) => rewritten(lake, catalog, piece, narrows || publishes), PIECES_AT_ONCE);
    if (builder) pieces = await pMap(pieces, (piece) => builder.decode(lake, catalog, piece), PIECES_AT_ONCE);
    if (!span) next = { ...day, slices: pieces };
    else {
      const partitions = withParts(day.partitions, pieces, catalog, (table) => builder?.builds(table) ?? false);
      const parts = pieces.map(({ files: _, ...extent }) => extent);
      next = { ...day, span, parts, partitions, slices: publishes ? [] : day.slices };
      if (builder) next.partitions = await builder.curate(lake, catalog, next, retries);
      const isDefined = (name: string): boolean => !builder || catalog.tables.has(name) || name === rawTraces.name;
      next.partitions = Object.fromEntries(Object.entries(next.partitions).filter(([name]) => isDefined(name)));
      const names = new Set([...Object.keys(day.partitions), ...Object.keys(next.partitions)]);
      const hasFolder = (partition?: Partition): boolean =>
        Object.values(partition?.files ?? {}).some(({ key }) => key);
      next.placing = [...names].filter((name) => {
        const [before, after] = [day.partitions[name], next.partitions[name]];
        return before?.built !== after?.built && (hasFolder(before) || hasFolder(after));
      });
    }
    if (isDeepStrictEqual(next, day)) return;
    const isNew = ({ id }: Piece): boolean => !day.slices.some((slice) => slice.id === id);
    const committed = await lake.commit(dt, (current) =>
      extendsDay(current, day) ? { ...next, slices: [...next.slices, ...current.slices.filter(isNew)] } : undefined,
    );
    if (committed?.placing.length) await place(lake, committed);
  } finally {
    discard([...pieces, ...Object.values(next.partitions)].flatMap(({ files }) => Object.values(files)));
  }
}
