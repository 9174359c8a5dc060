import { type Dataset, SQL_TYPES } from "../../schemas/dataset.ts";
import { digest } from "../digest.ts";
import { memoized } from "../memoized.ts";
import { identifier } from "../sql.ts";

/** Every option here shapes the bytes. Row groups are small so that a writer holds little, and block ranges prune. */
export const PARQUET =
  "FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1, ROW_GROUP_SIZE 8192, WRITE_BLOOM_FILTER false";

/** How a table's lines become a Parquet file's columns. */
export interface Layout {
  name: string;
  /** SQL type of each value in a line. */
  spooled: Record<string, string>;
  /** Each column of the file, as SQL over the values of a line. */
  stored: Record<string, string>;
  /** Each file records it, and one that has another is written again by `varve build`. */
  fingerprint: string;
}

/** How one column of a file's type is read from a line. */
export function addColumn(layout: Pick<Layout, "spooled" | "stored">, name: string, type: string): void {
  // DuckDB parses text into this decimal a hundred times slower than into the integer.
  layout.spooled[name] = type === SQL_TYPES.wei ? "HUGEINT" : type;
  layout.stored[name] = type === SQL_TYPES.wei ? `${identifier(name)}::${type}` : identifier(name);
}

export const layoutOf = memoized((dataset: Dataset): Layout => {
  const layout: Layout = { name: dataset.name, spooled: {}, stored: {}, fingerprint: "" };
  for (const [column, { kind, twin, tail }] of Object.entries(dataset.columns)) {
    const quoted = identifier(column);
    addColumn(layout, column, kind === "timestamp" ? SQL_TYPES.int : SQL_TYPES[kind]);
    if (kind === "timestamp") layout.stored[column] = `make_timestamp(${quoted} * 1000000)`;
    if (twin) layout.stored[`${column}_f64`] = `${quoted}::DOUBLE`;
    if (tail) layout.stored[`${column}_tail`] = `('0x' || right(${quoted}, 8))::UINTEGER`;
  }
  layout.fingerprint = digest([PARQUET, layout.spooled, layout.stored]).slice(0, 8);
  return layout;
});

/** The twins and tails, as SQL over the other columns. A file in an older layout may lack them. */
export function computedColumns(dataset: Dataset): Record<string, string> {
  const { spooled, stored } = layoutOf(dataset);
  return Object.fromEntries(Object.entries(stored).filter(([name]) => !Object.hasOwn(spooled, name)));
}
