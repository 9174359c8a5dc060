/** Block numbers `from` to `to`, both included. It is empty when `to` is `from - 1`. */
export interface Span {
  from: number;
  to: number;
}

export const sizeOf = (spans: readonly Span[]): number => spans.reduce((sum, span) => sum + span.to - span.from + 1, 0);
export const contains = (span: Span, number: number): boolean => span.from <= number && number <= span.to;
export const overlap = (a: Span, b: Span): boolean => a.from <= b.to && b.from <= a.to;
export const intersect = (a: Span, b: Span): Span => ({ from: Math.max(a.from, b.from), to: Math.min(a.to, b.to) });

/** The form that `--blocks` takes, whose end is excluded. */
export const rangeText = (span: Span): string => `${span.from}:${span.to + 1}`;

/** Sorted, with spans that touch joined. */
export function union(spans: readonly Span[]): Span[] {
  const joined: Span[] = [];
  for (const { from, to } of spans.toSorted((a, b) => a.from - b.from)) {
    const last = joined.at(-1);
    if (last && from <= last.to + 1) last.to = Math.max(last.to, to);
    else if (from <= to) joined.push({ from, to });
  }
  return joined;
}

/** What `held` leaves of `span`. */
export function subtract(span: Span, held: readonly Span[]): Span[] {
  const left: Span[] = [];
  let from = span.from;
  for (const taken of union(held.filter((other) => overlap(span, other)))) {
    if (taken.from > from) left.push({ from, to: taken.from - 1 });
    from = taken.to + 1;
  }
  return from <= span.to ? [...left, { from, to: span.to }] : left;
}

export function* numbersIn(spans: Iterable<Span>): Generator<number> {
  for (const span of spans) for (let number = span.from; number <= span.to; number++) yield number;
}
