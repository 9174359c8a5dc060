import { UsageError } from "../lib/errors.ts";

// Values as people write them, on the command line and in varve.yaml alike.

const MAGNITUDES: Record<string, number> = { "": 0, k: 3, m: 6, b: 9 };

/** `18000000`, `18_000_000`, `18,000,000`, `18.5M` or `0x112a880`. */
export function parseCount(text: string): number {
  const [, whole, fraction = "", unit] =
    /^(\d+(?:_\d+)*|\d{1,3}(?:,\d{3})+)(?:\.(\d+))?([kmb]?)$/i.exec(text.trim()) ?? [];
  const digits = MAGNITUDES[unit?.toLowerCase() ?? ""]!;
  const plain =
    whole && fraction.length <= digits ? whole.replace(/\D/g, "") + fraction.padEnd(digits, "0") : undefined;
  const number = Number(/^0x[0-9a-f]+$/i.test(text) ? text : plain);
  if (!Number.isSafeInteger(number))
    throw new UsageError(`"${text}" is not a whole number. Write it as 18000000, 18_000_000 or 18M.`);
  return number;
}

export function parsePositive(text: string): number {
  const number = parseCount(text);
  if (number === 0) throw new UsageError("0 is too few. Give at least 1.");
  return number;
}

/** Megabytes, from `2000`, `2000MB`, `2GB` or `2Gi`. */
export function parseMemory(text: string): number {
  const [, amount, unit = "m"] = /^(\d+(?:\.\d+)?)\s*(?:(mi?|gi?)b?)?$/i.exec(text.trim()) ?? [];
  const megabytes = Math.round(
    Number(amount) * { m: 1, mi: 2 ** 20 / 1e6, g: 1000, gi: 2 ** 30 / 1e6 }[unit.toLowerCase()]!,
  );
  if (!(megabytes >= 50 && megabytes <= 1e7))
    throw new UsageError(`"${text}" is not an amount of memory of 50 MB or more. Write it as 500MB or 2GB.`);
  return megabytes;
}

/** Year first, since 01/02/2024 is two different dates. A month stands for its first day. */
export function parseDate(text: string): string {
  const [, year, month, day = "1"] =
    /^(\d{4})[-/.](\d{1,2})(?:[-/.](\d{1,2}))?$/.exec(text.trim()) ?? /^(\d{4})(\d\d)(\d\d)$/.exec(text.trim()) ?? [];
  if (!year) throw new UsageError(`"${text}" is not a date. Write it as 2024-03-01.`);
  const date = `${year}-${month!.padStart(2, "0")}-${day.padStart(2, "0")}`;
  if (new Date(date).toJSON()?.slice(0, 10) !== date) throw new UsageError(`The date ${text} does not exist.`);
  return date;
}

/** `A:B` with the end excluded, `A:+N`, `A:`, `:B`, or one value alone. */
function parseRange<End extends number | string>(
  text: string,
  parse: (end: string) => End,
  add: (start: End, count: number) => End,
): { start?: End; end?: End } {
  const [first = "", second = "+1", ...rest] = text.split(":").map((part) => part.trim());
  if (rest.length > 0 || (!first && second.startsWith("+")))
    throw new UsageError(`"${text}" is not a range. Write START:END, START:+COUNT, START: or :END.`);
  const start = first ? parse(first) : undefined;
  const end = second.startsWith("+") ? add(start!, parseCount(second.slice(1))) : second ? parse(second) : undefined;
  if (end === (start ?? 0)) throw new UsageError(`The range ${text} is empty: its end is excluded.`);
  if (start !== undefined && end !== undefined && end < start)
    throw new UsageError(`The range ${text} is reversed. Put the earlier end first.`);
  return { start, end };
}

export const parseBlocks = (text: string): { start?: number; end?: number } =>
  parseRange(text, parseCount, (start, count) => start + count);

export const parseDates = (text: string): { start?: string; end?: string } =>
  parseRange(text, parseDate, (start, count) =>
    parseDate(new Date(Date.parse(start) + count * 86_400_000).toJSON()?.slice(0, 10) ?? text),
  );

export function parseShard(text: string): { index: number; count: number } {
  const [, index, count] = /^(\d{1,9})\/(\d{1,9})$/.exec(text.trim())?.map(Number) ?? [];
  if (!(index! < count!)) throw new UsageError(`"${text}" is not a shard. Write I/N with I from 0 to N-1, as in 0/4.`);
  return { index: index!, count: count! };
}

export function parseFinality(text: string): "finalized" | "safe" | number {
  const tag = text.trim().toLowerCase().replace("finalised", "finalized");
  if (tag === "finalized" || tag === "safe") return tag;
  if (!/^\d/.test(tag))
    throw new UsageError(`"${text}" is not a finality. Write finalized, safe or a number of confirmations.`);
  return parseCount(tag);
}

export function parseBoolean(text: string): boolean {
  if (!/^(true|yes|on|1|false|no|off|0)$/i.test(text)) throw new UsageError(`"${text}" is neither true nor false.`);
  return /^(true|yes|on|1)$/i.test(text);
}

/** A contract's name becomes part of its tables' names. */
export function parseName(text: string): string {
  if (!/^[a-z][\w-]{0,39}$/i.test(text))
    throw new UsageError(
      `"${text}" cannot name a contract. Use up to 40 letters, digits, - and _, starting with a letter.`,
    );
  return text;
}

/** The value is a secret, so the message does not quote it. */
export function parseHeader(name: string, value: string): string {
  if (/^[ -~]*$/.test(value.trim())) return value.trim();
  throw new UsageError(`headers: the value of ${name} must be one line of ASCII.`);
}
