import type { Catalog } from "../catalog/catalog.ts";
import { datesBetween } from "../dates.ts";
import { partitionPoint } from "../search.ts";
import { contains, type Span, union } from "../spans.ts";
import { cover, isWhole, partsOf, runsOf, type Segment } from "./cover.ts";
import { isCurrent } from "./freshness.ts";
import { batchOf } from "./grid.ts";
import { type Day, emptyDay, type Piece } from "./records.ts";
import { Statuses } from "./statuses.ts";

/** This many small slices are merged before their part is complete, so that a record and a query stay small. */
const MOST_SMALL_SLICES = 32;
const GENESIS_DATE = "1970-01-01";

/** What follows from one date's record alone. */
interface Holding {
  day: Day;
  segments: Segment[];
  /** The spans of `segments`, and those among them that have the lake's present scope and traces. */
  held: Span[];
  current: Span[];
  /** Replaced whenever the date's record or the settings are, or a child is found. */
  statuses: Statuses;
}

export interface DatePlan extends Holding {
  dt: string;
  /** Set when the date's first and last blocks are known and everything between them is held. */
  whole?: Span;
  /** A block here that does not name the lake's block before it as its parent. */
  brokenAt?: number;
  /** The segments, grouped into the pieces that they should become. */
  groups: Segment[][];
  publishes: boolean;
  /** Whether there is anything to merge, publish or finish. */
  needsStoring: boolean;
}

export interface Plan {
  /** In order: every date that holds blocks, or is known to have none. */
  dates: DatePlan[];
  /** Those that hold blocks. */
  filled: DatePlan[];
  held: Span[];
  current: Span[];
}

const holdings = new WeakMap<Day, { catalog: Catalog; childState: string; holding: Holding }>();

function holdingOf(day: Day, catalog: Catalog, below = Number.POSITIVE_INFINITY): Holding {
  const known = holdings.get(day);
  const { from = -1, to = day.span?.to ?? -1 } = known?.holding.segments.at(-1) ?? {};
  if (known?.catalog === catalog && from < below && known.childState === catalog.coverage.childState(to))
    return known.holding;
  // A writer that starts where time has stepped back over midnight dates its first blocks too early. They then lie
  // beyond a later date's first block, and count as missing, so that they are stored again under their parent's date.
  const parts = partsOf(day, catalog.settings.batches);
  const pieces = [...parts, ...day.slices].filter(({ from }) => from < below);
  const segments = cover(pieces.toSorted((a, b) => Number(isCurrent(a, catalog)) - Number(isCurrent(b, catalog))));
  const holding = {
    day,
    segments,
    held: union(segments),
    current: union(segments.filter(({ piece }) => isCurrent(piece, catalog))),
    statuses: new Statuses(day, catalog, day.span ? parts : segments.map(({ piece }) => piece)),
  };
  const childState = catalog.coverage.childState(segments.at(-1)?.to ?? day.span?.to ?? -1);
  if (pieces.length === day.parts.length + day.slices.length) holdings.set(day, { catalog, childState, holding });
  return holding;
}

const breaks = (before: Segment | undefined, after: Segment | undefined): boolean =>
  before !== undefined && before.piece.to + 1 === after?.piece.from && before.piece.hash !== after.piece.parentHash;

/** A complete part is merged; so is a long run of small slices. Every other piece stays as it is. */
function groupsOf({ segments }: Holding, catalog: Catalog, opens: boolean, closes: boolean): Segment[][] {
  const { batches } = catalog.settings;
  const joins = (a: Segment, b: Segment): boolean =>
    a.to + 1 === b.from &&
    batchOf(batches, a.from).to >= b.from &&
    isCurrent(a.piece, catalog) &&
    isCurrent(b.piece, catalog);
  return runsOf(segments, joins).flatMap((run) => {
    const batch = batchOf(batches, run[0]!.from);
    const starts = run[0]!.from === batch.from || (opens && run[0] === segments[0]);
    const ends = run.at(-1)!.to === batch.to || (closes && run.at(-1) === segments.at(-1));
    if (starts && ends) return [run];
    const isSmall = (segment: Segment): boolean => !segment.piece.isMerged && isWhole(segment);
    return runsOf(run, (a, b) => isSmall(a) && isSmall(b)).flatMap((small) =>
      small.length >= MOST_SMALL_SLICES ? [small] : small.map((segment) => [segment]),
    );
  });
}

function planDate(
  holding: Holding,
  catalog: Catalog,
  bounds: { opens: boolean; closes: boolean; whole?: Span; brokenAt?: number },
): DatePlan {
  const { day, segments } = holding;
  const { whole, brokenAt } = bounds;
  const isSettled = day.slices.length === 0 && day.span?.from === whole?.from && day.span?.to === whole?.to;
  const groups = isSettled
    ? segments.map((segment) => [segment])
    : groupsOf(holding, catalog, bounds.opens, bounds.closes);
  const isAllCurrent = segments.every(({ piece }) => isCurrent(piece, catalog));
  const publishes = whole !== undefined && !isSettled && isAllCurrent && brokenAt === undefined;
  const used = new Set(segments.map(({ piece }) => piece));
  const tidies =
    !day.span && brokenAt === undefined && (groups.some((group) => group.length > 1) || used.size < day.slices.length);
  return {
    ...holding,
    dt: day.dt,
    whole,
    brokenAt,
    groups,
    publishes,
    needsStoring: publishes || tidies || day.placing.length > 0,
  };
}

/** The dates between two neighbouring blocks have no block, and are whole as they are. */
const emptyBetween = (after: string, before: string, nextBlock: number): [string, Span][] =>
  after < before && !(after === GENESIS_DATE && nextBlock === 1)
    ? datesBetween(after, before).map((dt) => [dt, { from: nextBlock, to: nextBlock - 1 }])
    : [];

interface Placed {
  earlier?: Holding;
  later?: Holding;
  date: DatePlan;
  empties: [string, Span][];
}

/** A plan is made after each commit, so a date is looked at again only when it or a neighbour has changed. */
const placings = new WeakMap<Holding, Placed>();

/** A date that holds blocks, in the light of the nearest such dates on either side. */
function placeBetween(
  holding: Holding,
  earlier: Holding | undefined,
  later: Holding | undefined,
  catalog: Catalog,
): Placed {
  const known = placings.get(holding);
  if (known && known.earlier === earlier && known.later === later) return known;
  const { segments, held, day } = holding;
  const [first, last] = [segments[0]!, segments.at(-1)!];
  const [previous, next] = [earlier?.segments.at(-1), later?.segments[0]];
  const dateBefore = (previous?.to === first.from - 1 ? earlier!.day.dt : first.piece.dateBefore) ?? day.dt;
  const dateAfter = (next?.from === last.to + 1 ? later!.day.dt : last.piece.dateAfter) ?? day.dt;
  const [opens, closes] = [first.from === 0 || dateBefore < day.dt, dateAfter > day.dt];
  const seams = [previous, ...segments, next];
  const brokenAt = seams.find((segment, index) => breaks(seams[index - 1], segment))?.from;
  const whole = opens && closes && held.length === 1 ? held[0] : undefined;
  const empties = [...emptyBetween(dateBefore, day.dt, first.from), ...emptyBetween(day.dt, dateAfter, last.to + 1)];
  const placed = { earlier, later, date: planDate(holding, catalog, { opens, closes, whole, brokenAt }), empties };
  placings.set(holding, placed);
  return placed;
}

const emptyDates = new WeakMap<Holding, DatePlan>();

/** A date that lies between two neighbouring blocks. */
function planEmpty(holding: Holding, catalog: Catalog, whole: Span): DatePlan {
  if (emptyDates.get(holding)?.whole?.from !== whole.from)
    emptyDates.set(holding, planDate(holding, catalog, { opens: true, closes: true, whole }));
  return emptyDates.get(holding)!;
}

/** What is missing or stale among `days`, which are in order. Resuming, publishing, building, `status` and repair all go by it. */
export function plan(days: readonly Day[], catalog: Catalog): Plan {
  const filled: Holding[] = [];
  const unfilled = new Map<string, Holding>();
  for (const day of days.toReversed()) {
    const holding = holdingOf(day, catalog, filled.at(-1)?.segments[0]?.from);
    if (holding.segments.length > 0) filled.push(holding);
    else unfilled.set(day.dt, holding);
  }
  filled.reverse();

  const placed = filled.map((holding, at) => placeBetween(holding, filled[at - 1], filled[at + 1], catalog));
  const dates = placed.map(({ date }) => date);
  const [empties, held, current]: [Map<string, Span>, Span[], Span[]] = [new Map(), [], []];
  for (const { date, empties: beside } of placed) {
    for (const [dt, whole] of beside) empties.set(dt, whole);
    for (const span of date.held) held.push(span);
    for (const span of date.current) current.push(span);
  }
  for (const [dt, whole] of empties) {
    dates.push(planEmpty(unfilled.get(dt) ?? holdingOf(emptyDay(dt), catalog), catalog, whole));
    unfilled.delete(dt);
  }
  // A rewind that was cut short leaves a date with no blocks and with folders still to be emptied.
  for (const holding of unfilled.values()) {
    if (holding.day.placing.length > 0) dates.push(planDate(holding, catalog, { opens: false, closes: false }));
  }
  return {
    filled: dates.slice(0, filled.length),
    dates: dates.length > filled.length ? dates.sort((a, b) => (a.dt < b.dt ? -1 : 1)) : dates,
    held: union(held),
    current: union(current),
  };
}

export const piecesOf = ({ segments }: DatePlan): Piece[] => segments.map(({ piece }) => piece);

export const lastPiece = ({ filled }: Plan): Piece | undefined => filled.at(-1)?.segments.at(-1)?.piece;

export function planOfDate({ dates }: Plan, dt: string): DatePlan | undefined {
  const date = dates[partitionPoint(dates, (other) => other.dt < dt)];
  return date?.dt === dt ? date : undefined;
}

/** The segment that holds a block, with its date. */
export function locate({ filled }: Plan, number: number): { dt: string; segment: Segment } | undefined {
  const date = filled[partitionPoint(filled, ({ segments }) => segments[0]!.from <= number) - 1];
  const segment = date?.segments.find((candidate) => contains(candidate, number));
  return segment && { dt: date!.dt, segment };
}

/** A block's hash, where a record has it: at either end of a piece. */
export function recordedHash(plan: Plan, number: number): string | undefined {
  const [own, next] = [locate(plan, number)?.segment.piece, locate(plan, number + 1)?.segment.piece];
  return own?.to === number ? own.hash : next?.from === number + 1 ? next.parentHash : undefined;
}
