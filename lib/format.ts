/** `count(1200, "block")` gives `1,200 blocks`. */
export const count = (amount: number, noun: string): string =>
  `${String(amount).replace(/\B(?=(\d{3})+$)/g, ",")} ${noun}${amount === 1 ? "" : /(ch|s)$/.test(noun) ? "es" : "s"}`;

export function duration(seconds: number): string {
  if (seconds < 120) return `${seconds < 10 ? seconds.toFixed(1) : Math.round(seconds)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** The first few of a list, and how many more there are. */
export const some = (items: readonly string[], most = 5): string =>
  items.slice(0, most).join(", ") + (items.length > most ? ` and ${items.length - most} more` : "");
