export const DAY_SECONDS = 86_400;

/** The UTC date of a time in seconds, as `2024-03-01`. Dates in this form sort as text. */
export const dateOf = (seconds: number): string => new Date(seconds * 1000).toISOString().slice(0, 10);
export const midnightOf = (date: string): number => Date.parse(date) / 1000;
export const addDays = (date: string, days: number): string => dateOf(midnightOf(date) + days * DAY_SECONDS);
export const laterOf = (a: string, b: string | undefined): string => (b !== undefined && b > a ? b : a);

/** The dates after `first` and before `last`. */
export function datesBetween(first: string, last: string): string[] {
  const dates = [];
  for (let date = addDays(first, 1); date < last; date = addDays(date, 1)) dates.push(date);
  return dates;
}
