import type { Catalog } from "../catalog/catalog.ts";
import { partitionPoint } from "../search.ts";
import { intersect, type Span, union } from "../spans.ts";
import { type DatePlan, type Plan, plan, planOfDate } from "./plan.ts";
import { type Day, emptyDay } from "./records.ts";

/** A date's plan depends on its neighbours, so one more on each side shows that a change has gone no further. */
const MARGIN = 2;

const from = (dated: readonly { dt: string }[], dt: string): number => partitionPoint(dated, (each) => each.dt < dt);
const after = (dated: readonly { dt: string }[], dt: string): number => partitionPoint(dated, (each) => each.dt <= dt);

/** `before`, with the dates around `dt` planned again. Nothing, if the change reaches further than that. */
function around(before: Plan, days: readonly Day[], catalog: Catalog, dt: string): Plan | undefined {
  const { filled } = before;
  const [first, end] = [from(filled, dt), after(filled, dt)];
  const [low, high] = [filled[first - MARGIN], filled[end + MARGIN - 1]];
  const [lowDate, highDate] = [low?.dt ?? "", high?.dt ?? "z"];
  const inner = plan(days.slice(from(days, lowDate), after(days, highDate)), catalog);
  const margins = [
    ...(low ? filled.slice(first - MARGIN, first) : []),
    ...(high ? filled.slice(end, end + MARGIN) : []),
  ];
  if (margins.some(({ dt, statuses }) => planOfDate(inner, dt)?.statuses !== statuses)) return undefined;

  const dates = (old: DatePlan[], fresh: DatePlan[]): DatePlan[] =>
    old
      .slice(0, after(old, lowDate))
      .concat(fresh.slice(after(fresh, lowDate), from(fresh, highDate)), old.slice(from(old, highDate)));
  const outside = [
    { from: 0, to: low?.segments.at(-1)?.to ?? -1 },
    { from: high?.segments[0]?.from ?? Number.MAX_SAFE_INTEGER, to: Number.MAX_SAFE_INTEGER },
  ];
  const spans = (old: Span[], fresh: Span[]): Span[] =>
    union([...fresh, ...outside.flatMap((side) => old.map((span) => intersect(span, side)))]);
  return {
    dates: dates(before.dates, inner.dates),
    filled: dates(filled, inner.filled),
    held: spans(before.held, inner.held),
    current: spans(before.current, inner.current),
  };
}

/** The same as `plan(days, catalog)`. One is needed after each commit, so it must not take a look at every date. */
export function replan(before: Plan, days: readonly Day[], catalog: Catalog, changed: ReadonlySet<string>): Plan {
  if (changed.size > days.length / (2 * MARGIN + 1)) return plan(days, catalog);
  // The changes are taken one at a time, so the others must not show yet.
  const staged = days.slice();
  for (const dt of changed) staged[from(staged, dt)] = planOfDate(before, dt)?.day ?? emptyDay(dt);
  let next: Plan | undefined = before;
  for (const dt of changed) {
    staged[from(staged, dt)] = days[from(days, dt)]!;
    next &&= around(next, staged, catalog, dt);
  }
  return next ?? plan(days, catalog);
}
