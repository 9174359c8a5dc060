import type { Delimiter } from "../chain/presets.ts";
import { type Span, subtract } from "../spans.ts";
import { partName } from "./grid.ts";
import type { Day, Piece } from "./records.ts";

/** The blocks that are taken from one piece. */
export interface Segment extends Span {
  piece: Piece;
}

export const wholeOf = (piece: Piece): Segment => ({ from: piece.from, to: piece.to, piece });
export const isWhole = ({ from, to, piece }: Segment): boolean => from === piece.from && to === piece.to;

/** Takes each block from exactly one piece: the last in the list that has it. */
export function cover(pieces: readonly Piece[]): Segment[] {
  const segments: Segment[] = [];
  for (const piece of pieces.toReversed())
    segments.push(...subtract(piece, segments).map((span) => ({ ...span, piece })));
  return segments.sort((a, b) => a.from - b.from);
}

/** A published date's parts, each with its file from every partition that has one of its name. */
export function partsOf(day: Day, grid: readonly Delimiter[]): Piece[] {
  return day.parts.map((part) => {
    const name = partName(grid, part.from);
    const entries = Object.entries(day.partitions).filter(
      ([table, { files }]) => files[name] && /^(raw|decoded)_/.test(table),
    );
    return { ...part, files: Object.fromEntries(entries.map(([table, { files }]) => [table, files[name]!])) };
  });
}

/** What readers see of a date: its published parts, or else its slices. */
export const visible = (day: Day, grid: readonly Delimiter[]): Segment[] =>
  day.span ? partsOf(day, grid).map(wholeOf) : cover(day.slices);

/** Cuts a sorted list wherever `belongs` says that an item does not go with the one before it. */
export function runsOf<Item>(items: readonly Item[], belongs: (previous: Item, item: Item) => boolean): Item[][] {
  const runs: Item[][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run && belongs(run.at(-1)!, item)) run.push(item);
    else runs.push([item]);
  }
  return runs;
}
