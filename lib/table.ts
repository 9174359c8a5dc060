const escaped = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Control characters and direction marks from the chain must not reach a terminal. They are escaped as JSON would. */
export const printable = (text: string): string =>
  text.replace(/[\p{Cc}\p{Cf}\u2028\u2029]/gu, (character) => character.split("").map(escaped).join(""));

export const printableLines = (text: string): string => text.split("\n").map(printable).join("\n");

function cellOf(value: unknown): string {
  if (value === null || value === undefined) return "NULL";
  return printable(typeof value === "object" ? JSON.stringify(value) : String(value));
}

/** Columns under their names, with numbers to the right. */
export function tableText(names: readonly string[], rows: readonly (readonly unknown[])[]): string {
  const cells = rows.map((row) => row.map(cellOf));
  const widths = names.map((name, at) => cells.reduce((most, row) => Math.max(most, row[at]!.length), name.length));
  const isNumeric = names.map((_, at) => cells.every((row) => /^(-?\d[\d.]*(e[+-]\d+)?|NULL)$/.test(row[at]!)));
  const lineOf = (row: readonly string[]): string =>
    `${row
      .map((cell, at) => (isNumeric[at] ? cell.padStart(widths[at]!) : cell.padEnd(widths[at]!)))
      .join("  ")
      .trimEnd()}\n`;
  return [names.map(printable), widths.map((width) => "─".repeat(width)), ...cells].map(lineOf).join("");
}
