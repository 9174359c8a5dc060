import { rawBlocks } from "../../schemas/raw.ts";
import { type ChainLake, discard } from "./chain-lake.ts";
import { partsOf, wholeOf } from "./cover.ts";
import { merge } from "./merge.ts";
import { place } from "./place.ts";
import type { DatePlan } from "./plan.ts";
import { readBlocks } from "./read.ts";
import type { Piece } from "./records.ts";
import { headerOf } from "./runs.ts";

/** The dates that hold a block above `number`, or that are whole only because of one. */
export const datesAbove = (lake: ChainLake, number: number): DatePlan[] =>
  lake.plan.dates.filter(({ day, segments }) => {
    const last = segments.at(-1);
    if (last?.to === number) return Boolean(day.span ?? last.piece.dateAfter);
    return (last?.to ?? day.span?.to ?? -1) >= number;
  });

/** A piece's blocks through `number`, as a new slice. A scoped one ends at its last stored block, whose hash is known. */
async function cut(lake: ChainLake, piece: Piece, number: number): Promise<Piece[]> {
  const segment = wholeOf(piece);
  if (segment.to < number) return [await merge(lake, [segment])];
  let last = piece.to === number ? { number, hash: piece.hash, timestamp: piece.timestamp } : undefined;
  for await (const block of last ? [] : readBlocks(lake, { ...segment, to: number }, { blocks: rawBlocks }))
    last = headerOf(block);
  if (!last) return [];
  return [
    {
      ...(await merge(lake, [{ ...segment, to: last.number }])),
      hash: last.hash,
      timestamp: last.timestamp,
      dateAfter: undefined,
    },
  ];
}

/** Drops every block above `number`, newest date first, so that a rewind that is cut short can be run again. */
export async function rewindLake(lake: ChainLake, number: number, hadTopics = false): Promise<void> {
  for (const { day } of lake.plan.dates) if (day.placing.length > 0) await place(lake, day);
  for (const { dt, day, segments } of datesAbove(lake, number).toReversed()) {
    const slices: Piece[] = [];
    // Whole pieces, in the order that says who wins where they overlap, since hashes are known only at their ends.
    const used = new Set(segments.filter(({ from }) => from <= number).map(({ piece }) => piece.id));
    for (const piece of [...partsOf(day, lake.settings.batches), ...day.slices].filter(({ id }) => used.has(id)))
      slices.push(...(await cut(lake, piece, number)));
    const emptied = await lake.commit(dt, (day) => ({
      dt,
      epoch: day.epoch,
      slices,
      parts: [],
      partitions: {},
      placing: Object.keys(day.partitions),
    }));
    discard(slices.flatMap(({ files }) => Object.values(files)));
    await place(lake, emptied!);
  }
  await lake.children.dropAbove(lake.documents, number);
  // With its topics gone, a stream has only this to say where it goes on, however far the chain has moved since.
  const last = lake.plan.held.at(-1)?.to ?? number;
  const from = Math.min(lake.stream.from ?? Number.POSITIVE_INFINITY, last + 1);
  if (hadTopics || lake.stream.from !== undefined) await lake.updateStream((stream) => ({ ...stream, from }));
}
