/** A number with separators and a fixed count of decimals; a dash where there is none. */
export const figure = (value, decimals = 0) =>
  Number.isFinite(value)
    ? value.toLocaleString("en-US", { minimumFractionDigits: decimals, maximumFractionDigits: decimals })
    : "–";

const cellOf = (value) =>
  typeof value === "number" ? figure(value, Number.isInteger(value) || value >= 100 ? 0 : 2) : `${value ?? ""}`;

/** Prints objects as a Markdown table whose headings are their keys. Columns of figures align right. */
export function printTable(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))].map((heading) => {
    const cells = rows.map((row) => cellOf(row[heading]));
    const width = Math.max(3, heading.length, ...cells.map((cell) => cell.length));
    const right = cells.every((cell) => /^(\d|–|$)/.test(cell));
    const pad = (cell) => (right ? cell.padStart(width) : cell.padEnd(width));
    return [pad(heading), (right ? ":" : "").padStart(width, "-"), ...cells.map(pad)];
  });
  for (const line of columns[0]?.keys() ?? []) console.log(`| ${columns.map((cells) => cells[line]).join(" | ")} |`);
  console.log();
}
